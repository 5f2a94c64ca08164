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
__cleat[directory]=$PWD
if [[ ${CLEAT_STARTUP-} == bare ]]; then
    unsetopt rcs
fi
unset CLEAT_CHANNEL CLEAT_ZDOTDIR CLEAT_STARTUP

() {
    local secret exports
    IFS= read -r secret
    IFS= read -r -d '' exports
    __cleat+=(secret "$secret" exports "$exports" open '' status 0 failure '' text '' aside '')
} <"$__cleat[channel].reply"

# What the typed line evaluates. `always` sends the end mark after Ctrl-C or an error, ahead of
# the user's hooks. zsh undoes a function's change to xtrace, so that is set here.
typeset -ga __cleat_run
__cleat_run=(
    '{ { __cleat[xtrace]=${options[xtrace]}; \builtin unsetopt xtrace; __cleat_begin && \builtin :; } 2>/dev/null;'
    '\builtin eval -- "${__cleat[text]}"; } always {'
    '{ __cleat_end $((TRY_BLOCK_ERROR > 0 && TRY_BLOCK_INTERRUPT < 1 ? 1 : $?));'
    'options[xtrace]=${__cleat[xtrace]}; } 2>/dev/null; }'
)

# Sends mark $1 with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    builtin local text="${3-}"
    if [[ $text == *[%[:cntrl:]]* ]]; then
        text=${${${${text//\%/%25}//$'\a'/%07}//$'\n'/%0A}//$'\e'/%1B}
    fi
    builtin print -rn -- $'\e]133;'"$1;cleat=${__cleat[secret]};$2$text"$'\a' >|/dev/tty
}

__cleat_pagers_off() {
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@
    fi
}

# Takes the command from the daemon and sends the start mark. Returns the status before it.
__cleat_begin() {
    builtin local option
    for option in unset pipefail errreturn verbose; do
        __cleat[$option]=${options[$option]}
    done
    __cleat_take
    builtin return "${__cleat[status]}"
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    builtin local released
    builtin read -r released <$__cleat[channel].reply || builtin exit
}

__cleat_take() {
    builtin emulate -L zsh
    builtin setopt no_xtrace extended_glob
    builtin local previous text newline=$'\n'
    until text=$(<$__cleat[channel].command) && [[ -n $text ]]; do
        __cleat_await_daemon
    done 2>/dev/null
    previous=${${text[1, 12]}%%$newline*}
    text=${text[$#previous + 2, -2]}
    __cleat[status]=$previous

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete. Assigning to $functions parses without running.
    builtin eval 'functions[__cleat_parsed]="{ :$newline$text$newline}"'
    if ((${+functions[__cleat_parsed]})); then
        builtin unfunction __cleat_parsed
        text+=$'\n\n{ __cleat_end $? "${pipestatus[@]}"; } 2>/dev/null'
    elif [[ $text == *'|'[[:space:]]# ]]; then
        # `eval` fails without a word when the text ends in a pipe.
        text+=$'\n;'
    fi
    if [[ $__cleat[xtrace] == on ]]; then
        text="{ \\builtin setopt xtrace; __cleat_return $previous && \\builtin :; } 2>/dev/null; $text"
    fi
    # The command's own error trap must not take the place of ours.
    if [[ $text == *trap*ERR* && $text != *DEBUG* ]] && ((!${+functions[trap]})); then
        functions[trap]='__cleat_trap "$@"'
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
    if [[ ${__cleat[open]} == agent ]]; then
        builtin local option
        for option in unset pipefail errreturn verbose; do
            options[$option]=${__cleat[$option]}
        done
    fi
    __cleat_report "$@"
}

__cleat_report() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local released
    [[ $functions[trap] != *__cleat_trap* ]] || builtin unfunction trap
    __cleat+=(open '' text '' status ${__cleat[failure]:-$1} failure '')
    __cleat_mark D "$__cleat[status];${(j: :)@[2,-1]};${jobstates:+jobs};" $PWD
    __cleat_report_exports
    builtin read -r released <$__cleat[channel].reply
    builtin return 0
}

__cleat_report_exports() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    # Keeps the variables from landing in a new file, once the daemon has removed the pipe.
    [[ -p $__cleat[channel].exports ]] || builtin return 0
    {
        builtin export -p
        builtin print -n '\0'
    } >|$__cleat[channel].exports
}

# The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_exiting() {
    if ((ZSH_SUBSHELL == 0)); then
        { __cleat_mark X '' "$PWD" && __cleat_report_exports } 2>/dev/null
    fi
}

# Ends the typed line, and gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_install
    builtin return "${__cleat[status]}"
}

# Part of the error trap, for status $1. Under `set -e` it has zsh abandon the command instead of
# exiting. ERR_RETURN leaves only the innermost function, and is for when SIGINT is trapped.
__cleat_unwind() {
    if [[ -o errexit ]] && ((ZSH_SUBSHELL == 0)); then
        builtin unsetopt errexit
        builtin setopt errreturn
        __cleat[failure]=$1
        builtin kill -INT $$
    fi
}

# Sends the start mark of a typed command.
__cleat_preexec() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    [[ $3 != *__cleat_run* ]] || builtin return 0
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
    [[ $1 == *__cleat_run* ]] || builtin return 0
    # A line that is only refused lingers for the Up key. This one goes to a list that zsh drops.
    builtin fc -p
    builtin return 1
}

__cleat_load() {
    if [[ $CONTEXT != start ]]; then
        # The line would continue somebody's unfinished command. The daemon presses the key again.
        builtin zle .send-break
        builtin return
    fi
    BUFFER='@LINE@'
    builtin zle .accept-line
}

__cleat_set_aside() {
    __cleat[point]=$((${#__cleat[aside]} + ${#PREBUFFER} + CURSOR))
    __cleat[aside]+=$PREBUFFER$BUFFER
    BUFFER=
    __cleat_mark P kept
}

__cleat_give_back() {
    BUFFER=${__cleat[aside]}$BUFFER
    CURSOR=${__cleat[point]}
    __cleat[aside]=
}

# Puts back whatever a start-up file or a command has overwritten.
__cleat_install() {
    # As in bash, jobs neither hold `exit` up nor end with it.
    builtin setopt zle no_check_jobs no_hup
    () {
        builtin emulate -L zsh
        builtin setopt no_xtrace
        builtin typeset -ga precmd_functions preexec_functions zshaddhistory_functions zshexit_functions
        if [[ $precmd_functions[1] != __cleat_first || $precmd_functions[-1] != __cleat_prompt ]]; then
            precmd_functions=(__cleat_first ${precmd_functions:#__cleat_*} __cleat_prompt)
        fi
        preexec_functions=(${preexec_functions:#__cleat_*} __cleat_preexec)
        zshaddhistory_functions=(__cleat_keep_out_of_history ${zshaddhistory_functions:#__cleat_*})
        zshexit_functions=(__cleat_exiting ${zshexit_functions:#__cleat_*})
        builtin local number widget
        for number widget in 8 __cleat_load 7 __cleat_set_aside 6 __cleat_give_back; do
            builtin zle -N $widget
            builtin bindkey -M main "\e[24;$number~" $widget
            builtin bindkey -M vicmd "\e[24;$number~" $widget
        done
    }
}

# Sets $REPLY to trap text that runs the user's text $1, except for the hooks' own commands.
__cleat_guard() {
    REPLY='{ __cleat[error]=$?; } 2>/dev/null
        if [[ "${funcstack[*]-} ${ZSH_DEBUG_CMD-}" != *__cleat* ]]; then
            { __cleat_return ${__cleat[error]} && \builtin :; } 2>/dev/null
            '$1'
        fi'
}

__cleat_return() {
    builtin return $1
}

# Stands in for `trap` during one command. POSIX_TRAPS keeps an EXIT trap from running on return.
__cleat_trap() {
    builtin emulate -L zsh
    builtin setopt no_xtrace no_local_traps posix_traps
    builtin trap "$@" || builtin return
    [[ $1 != -- ]] || builtin shift
    if ((ZSH_SUBSHELL == 0 && ${@[(I)(Z|)ERR]})); then
        [[ $1 != (-|ERR|ZERR) ]] || builtin set -- ''
        __cleat_trap_errors "$1"
    fi
}

# Sets the error trap, which runs the user's text $1 first.
__cleat_trap_errors() {
    builtin local REPLY='{ __cleat[error]=$?; } 2>/dev/null'
    [[ -z $1 ]] || __cleat_guard "$1"
    builtin trap "$REPLY"'; { __cleat_unwind ${__cleat[error]}; } 2>/dev/null' ZERR
}

# Wraps the user's error and debug traps, whichever of their two forms they have.
__cleat_wrap_traps() {
    builtin emulate -L zsh
    builtin setopt no_xtrace no_local_traps
    builtin local REPLY words at name unwind='{ __cleat_unwind ${__cleat[error]}; } 2>/dev/null'
    [[ -e $__cleat[channel].command ]] || __cleat_await_daemon
    # The command file is free until the first prompt, and using it saves a fork.
    builtin trap >|$__cleat[channel].command
    words=(${(z)"$(<$__cleat[channel].command)"})

    at=${words[(I)DEBUG]}
    if ((${+functions[TRAPDEBUG]})); then
        __cleat_guard "$functions[TRAPDEBUG]"
        functions[TRAPDEBUG]=$REPLY
    elif ((at > 1)); then
        __cleat_guard "${(Q)words[at - 1]}"
        builtin trap "$REPLY" DEBUG
    fi

    for name in TRAPZERR TRAPERR; do
        if ((${+functions[$name]})); then
            __cleat_guard "$functions[$name]"
            functions[$name]="{ $REPLY; } always { $unwind; }"
            builtin return 0
        fi
    done
    at=${words[(I)(Z|)ERR]}
    __cleat_trap_errors "${${at:#0}:+${(Q)words[at - 1]}}"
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
        # A start-up file may have changed directory.
        [[ $PWD == "${__cleat[directory]}" ]] || builtin cd -- "${__cleat[directory]}" >/dev/null
        [[ -z ${__cleat[exports]} ]] || __cleat_restore_exports
        __cleat_pagers_off
        __cleat_wrap_traps
    } 2>/dev/null
    __cleat_prompt
}

# This runs just before the first prompt, and unlike a hook no start-up file overwrites it.
sched +0 __cleat_start

if [[ -o rcs && -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv"
fi
