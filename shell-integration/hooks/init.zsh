# cleat's .zshenv. docs/shells.md describes the exchange with the daemon.
#
# It gives ZDOTDIR back at once, so zsh goes on to load the user's own files. The functions are
# defined before those, so their aliases do not reach them. `builtin` gets past their functions.
#
# State lives in an associative array, which zsh never exports.

if [[ -n ${CLEAT_ZDOTDIR+set} ]]; then
    ZDOTDIR=$CLEAT_ZDOTDIR
else
    unset ZDOTDIR
fi

typeset -gA __cleat
__cleat[channel]=$CLEAT_CHANNEL
unset CLEAT_CHANNEL CLEAT_ZDOTDIR

() {
    local secret exports
    IFS= read -r secret
    IFS= read -r -d '' exports
    __cleat+=(secret "$secret" exports "$exports" open '' options '' status 0 text '' eol '')
} <"$__cleat[channel].reply"

# An array too. `always` sends the end mark after Ctrl-C or an error, ahead of the user's hooks.
typeset -ga __cleat_run
__cleat_run=('{ { __cleat_begin && \builtin : } 2>/dev/null; \builtin eval -- "${__cleat[text]}" } always { { __cleat_end $? } 2>/dev/null }')

# Sends mark $1 with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    builtin local text=${3-}
    if [[ $text == *[%[:cntrl:]]* ]]; then
        text=${${${${text//\%/%25}//$'\a'/%07}//$'\n'/%0A}//$'\e'/%1B}
    fi
    builtin print -rn -- $'\e]133;'"$1;cleat=${__cleat[secret]};$2$text"$'\a' >|/dev/tty
}

__cleat_pagers_off() {
    if [[ ${PAGER-}${GIT_PAGER-}${MANPAGER-} != catcatcat ]]; then
        builtin export @PAGERS@
    fi
}

# Takes the command from the daemon and sends the start mark. Returns the status before it.
__cleat_begin() {
    __cleat[options]="${options[unset]} ${options[pipefail]} ${options[errreturn]}"
    __cleat_take
    builtin return "${__cleat[status]}"
}

__cleat_take() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local offer=$(<$__cleat[channel].command) text
    offer=${offer[1,${offer[(ib:1:)$'\0']}-1]}
    __cleat[status]=${offer[1,${offer[(i)$'\n']}-1]}
    text=${offer[${#__cleat[status]}+2,-1]}

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete. Assigning to $functions parses without running.
    if builtin eval 'functions[__cleat_parsed]="{ :
$text
}"'; then
        builtin unfunction __cleat_parsed
        text+=$'\n\n{ __cleat_end $? "${pipestatus[@]}" } 2>/dev/null'
    fi
    __cleat[text]=$text
    __cleat[open]=agent
    __cleat_pagers_off
    __cleat_mark C ''
}

# Sends the end mark for status $1 and pipeline statuses $2..., then waits until the daemon has
# thrown away input that the command left unread.
__cleat_end() {
    if [[ -z ${__cleat[open]} ]]; then
        builtin return 0
    fi
    builtin unsetopt errexit
    __cleat_report "$@"
    if [[ -n ${__cleat[options]} ]]; then
        options[unset]=${${(s: :)__cleat[options]}[1]}
        options[pipefail]=${${(s: :)__cleat[options]}[2]}
        options[errreturn]=${${(s: :)__cleat[options]}[3]}
        __cleat[options]=
    fi
}

__cleat_report() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local released
    __cleat+=(open '' text '' status ${__cleat[failure]:-$1} failure '')
    __cleat_mark D "$__cleat[status];${(j: :)@[2,-1]};${jobstates:+jobs};" $PWD
    __cleat_report_exports
    builtin read -r released <$__cleat[channel].reply
    builtin return 0
}

__cleat_report_exports() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    ((ZSH_SUBSHELL == 0)) || builtin return 0
    {
        builtin export -p
        builtin print -n '\0'
    } >|$__cleat[channel].exports
}

# Ends the typed line, and gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_install
    builtin return "${__cleat[status]}"
}

# Part of the error trap. Under `set -e` it has zsh abandon the command instead of exiting.
__cleat_unwind() {
    if [[ -o errexit ]] && ((ZSH_SUBSHELL == 0)); then
        builtin unsetopt errexit
        builtin setopt errreturn
        builtin return 0
    fi
}

# Sends the start mark of a typed command.
__cleat_preexec() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    [[ $1 != *__cleat_run* ]] || builtin return 0
    __cleat[open]=typed
    # zsh pads an unfinished last line before any hook runs. This mark ends the output first.
    if [[ $PROMPT_EOL_MARK != *'133;E'* ]]; then
        builtin typeset -g +x PROMPT_EOL_MARK=$'%{\e]133;E;cleat='$__cleat[secret]$';\a%}'${PROMPT_EOL_MARK-%B%S%#%s%b}
    fi
    __cleat_mark T 'new;' "${1:-$3}"
}

# The first prompt hook. It ends a command that was typed.
__cleat_first() {
    { __cleat_end $? } 2>/dev/null
}

# The last prompt hook.
__cleat_prompt() {
    builtin unsetopt errexit
    __cleat_install
    { __cleat_mark A '' "$PWD" } 2>/dev/null
}

__cleat_keep_out_of_history() {
    [[ $1 != *__cleat_run* ]]
}

__cleat_load() {
    BUFFER='@LINE@'
    builtin zle .accept-line
}

# Puts back whatever a start-up file or a command has overwritten.
__cleat_install() {
    # With CHECK_JOBS, `exit` would be refused while jobs run.
    builtin setopt zle no_check_jobs
    () {
        builtin emulate -L zsh
        builtin setopt no_xtrace
        builtin typeset -ga precmd_functions preexec_functions zshaddhistory_functions zshexit_functions
        if [[ $precmd_functions[1] != __cleat_first || $precmd_functions[-1] != __cleat_prompt ]]; then
            precmd_functions=(__cleat_first ${precmd_functions:#__cleat_*} __cleat_prompt)
        fi
        preexec_functions=(${preexec_functions:#__cleat_*} __cleat_preexec)
        zshaddhistory_functions=(__cleat_keep_out_of_history ${zshaddhistory_functions:#__cleat_*})
        zshexit_functions=(__cleat_report_exports ${zshexit_functions:#__cleat_*})
        builtin zle -N __cleat_load
        builtin bindkey -M main '\e[24;8~' __cleat_load
        builtin bindkey -M vicmd '\e[24;8~' __cleat_load
    }
}

# Adds to the user's error trap, whichever of its two forms that has.
__cleat_trap_errors() {
    builtin emulate -L zsh
    builtin setopt no_xtrace no_local_traps
    builtin local unwind='{ __cleat_unwind } 2>/dev/null' name action
    for name in TRAPZERR TRAPERR; do
        if ((${+functions[$name]})); then
            functions[$name]="{ $functions[$name]"$'\n'"} always { $unwind }"
            builtin return
        fi
    done
    # The command file is free until the first prompt, and using it saves a fork.
    builtin trap >|$__cleat[channel].command
    builtin local -a words=(${(z)"$(<$__cleat[channel].command)"})
    builtin local at=${words[(I)(Z|)ERR]}
    ((at == 0)) || action=${(Q)words[at-1]}
    builtin trap "$action"$'\n'"$unwind" ZERR
}

# Replaces the exported variables with those that the previous shell reported.
__cleat_restore_exports() {
    builtin emulate -L zsh
    builtin local name directory=$PWD
    for name in ${(k)parameters[(R)*export*]}; do
        builtin typeset -g +x $name
        [[ $parameters[$name] == *(special|readonly)* ]] || builtin unset $name
    done
    for name in ${(f)__cleat[exports]}; do
        builtin eval "${name/#typeset /typeset -g }"
    done
    PWD=$directory
    __cleat[exports]=
}

__cleat_start() {
    {
        [[ -z ${__cleat[exports]} ]] || __cleat_restore_exports
        __cleat_pagers_off
        __cleat_trap_errors
    } 2>/dev/null
    __cleat_prompt
}

# This runs just before the first prompt, and unlike a hook no start-up file overwrites it.
sched +0 __cleat_start

if [[ -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv"
fi
