# cleat's .zshenv. docs/shells.md describes the exchange with the daemon.
#
# It gives ZDOTDIR back at once, so zsh goes on to load the user's own files. These idioms recur:
#
# - The functions are defined before the user's files load, so their aliases do not reach them.
#   `builtin` gets past a function of the user's that has a builtin's name.
# - Text that zsh parses later says `\builtin`, since the backslash gets past an alias.
# - `emulate -L zsh` gives a function zsh's default options until it returns. A function that reads
#   or sets the user's options cannot use it, and leaves the rest of its work to one that does.
# - `2>/dev/null` on a group keeps it out of the trace of `set -x`.
# - `COMMAND && builtin :` keeps COMMAND's status in `$?`, but sets off neither the error trap nor
#   `set -e`.
# - `>|` writes to a file even under NO_CLOBBER.
#
# The names `__cleat_run` and `__cleat_finish` must never change. The daemon erases the line that
# holds them from the screen, also for shells that an earlier release started. It knows the hooks'
# other text by `cleat_`.

if [[ -n ${CLEAT_ZDOTDIR+set} ]]; then
    ZDOTDIR=$CLEAT_ZDOTDIR
else
    unset ZDOTDIR
fi
if [[ ${CLEAT_STARTUP-} == bare ]]; then
    unsetopt rcs
fi

# The state is an associative array, which zsh never exports. During the agent's command it also
# holds, under their own names, the earlier values of the options that last for one command.
typeset -gA __cleat
__cleat[channel]=$CLEAT_CHANNEL # how the paths of the daemon's three files start
__cleat[start_directory]=$PWD
__cleat[text]=          # the agent's command
__cleat[running]=       # `agent` or `typed`, from a command's start mark until its end mark
__cleat[status]=0       # the status of the latest command
__cleat[trap_status]=0  # the status that set a trap off
__cleat[failure]=       # the status of the failure that is ending the command under `set -e`
__cleat[saved_line]=    # the person's half-typed line
__cleat[saved_cursor]=0 # where the cursor was in it
unset CLEAT_CHANNEL CLEAT_ZDOTDIR CLEAT_STARTUP

# Reads the daemon's greeting: the secret that keeps a program's output from forging a mark, and the
# declarations that the shell before this one reported. A function without a name runs at once.
() {
    local secret exports
    IFS= read -r secret
    IFS= read -r -d '' exports
    __cleat+=(secret "$secret" previous_exports "$exports")
} <"$__cleat[channel].reply"

# Sets `$?` to $1.
__cleat_return() {
    builtin return $1
}

# Sends a mark of kind $1, with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    builtin local text="${3-}"
    # Percent-encodes what would end the mark, or be changed by the terminal.
    if [[ $text == *[%[:cntrl:]]* ]]; then
        text=${text//\%/%25}
        text=${text//$'\a'/%07}
        text=${text//$'\n'/%0A}
        text=${text//$'\e'/%1B}
    fi
    builtin print -rn -- $'\e]133;'"$1;cleat=${__cleat[secret]};$2$text"$'\a' >|/dev/tty
}

# Waits for a line from the daemon. It fails if the pipe has been closed or removed.
__cleat_await_release() {
    builtin local line
    builtin read -r line <$__cleat[channel].reply
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    __cleat_await_release || builtin exit
}

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
__cleat_pagers_off() {
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@
    fi
}

#--- command
# The start and the end of a command.

# What the run line evaluates, joined by spaces. It is not a function, because the command's
# declarations must be global, and because zsh undoes a function's change to XTRACE.
typeset -ga __cleat_run
__cleat_run=(
    '{'
    '{'
    '__cleat[xtrace]=${options[xtrace]};'
    '\builtin unsetopt xtrace;'
    '__cleat_begin && \builtin :;'
    '} 2>/dev/null;'
    '\builtin eval -- "${__cleat[text]}";'
    # This block also runs after Ctrl-C or an error, ahead of the user's hooks.
    '} always {'
    '{'
    # An error that abandons the command, other than Ctrl-C, gives 1 whatever `$?` is.
    '__cleat_end $((TRY_BLOCK_ERROR > 0 && TRY_BLOCK_INTERRUPT < 1 ? 1 : $?));'
    'options[xtrace]=${__cleat[xtrace]};'
    '} 2>/dev/null;'
    '}'
)

# Saves the options that last for one command, and starts it. Returns the status before it.
__cleat_begin() {
    builtin local option
    for option in unset pipefail errreturn verbose; do
        __cleat[$option]=${options[$option]}
    done
    __cleat_take_command
    builtin return "${__cleat[status]}"
}

# Takes the command from the daemon and sends the start mark.
__cleat_take_command() {
    builtin emulate -L zsh
    builtin setopt no_xtrace extended_glob
    builtin local previous_status text newline=$'\n'
    until text=$(<$__cleat[channel].command) && [[ -n $text ]]; do
        __cleat_await_daemon
    done 2>/dev/null
    # The file holds a status, a newline, the text and a NUL. A pattern is slow on a long text, so
    # this one sees only the first 12 characters.
    previous_status=${${text[1, 12]}%%$newline*}
    text=${text[$#previous_status + 2, -2]}
    __cleat[status]=$previous_status

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete. Assigning to $functions parses without running.
    builtin eval 'functions[__cleat_parsed]="{ :$newline$text$newline}"'
    if ((${+functions[__cleat_parsed]})); then
        builtin unfunction __cleat_parsed
        text+=$'\n\n{ __cleat_end $? "${pipestatus[@]}"; } 2>/dev/null'
    elif [[ $text == *'|'[[:space:]]# ]]; then
        # `eval` fails with no message when the text ends in a pipe. This makes it print one.
        text+=$'\n;'
    fi
    # Tracing comes back on inside the text, so that the `eval` itself is not traced.
    if [[ $__cleat[xtrace] == on ]]; then
        text="{ \\builtin setopt xtrace; __cleat_return $previous_status && \\builtin :; } 2>/dev/null; $text"
    fi
    # Makes `trap` a function for one command, so that its error trap does not replace ours.
    if [[ $text == *trap*ERR* && $text != *DEBUG* ]] && ((!${+functions[trap]})); then
        functions[trap]='__cleat_trap "$@"'
    fi
    __cleat[text]=$text
    __cleat[running]=agent
    __cleat_pagers_off
    __cleat_mark C ''
}

# Ends the command with status $1 and pipeline statuses $2... There are several ways to get here,
# since a command can skip any one of them, and only the first call counts.
__cleat_end() {
    if [[ -z ${__cleat[running]} ]]; then
        builtin return 0
    fi
    builtin unsetopt errexit
    if [[ ${__cleat[running]} == agent ]]; then
        builtin local option
        for option in unset pipefail errreturn verbose; do
            options[$option]=${__cleat[$option]}
        done
    fi
    __cleat_send_end_mark "$@"
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    [[ $functions[trap] != *__cleat_trap* ]] || builtin unfunction trap
    __cleat+=(running '' text '' status ${__cleat[failure]:-$1} failure '')
    # `(j: :)` joins the pipeline's statuses with spaces.
    __cleat_mark D "$__cleat[status];${(j: :)@[2,-1]};${jobstates:+jobs};" $PWD
    __cleat_report_exports
    __cleat_await_release
    builtin return 0
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_install
    builtin return "${__cleat[status]}"
}

#--- exports
# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

# Writes them to the daemon's pipe, one declaration on each line, followed by a NUL.
__cleat_report_exports() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat[channel].exports ]] || builtin return 0
    {
        builtin export -p
        builtin print -n '\0'
    } >|$__cleat[channel].exports
}

# The exit hook. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    if ((ZSH_SUBSHELL == 0)); then
        { __cleat_mark X '' "$PWD" && __cleat_report_exports } 2>/dev/null
    fi
}

# Replaces the exported variables with those that the previous shell reported.
__cleat_restore_exports() {
    builtin emulate -L zsh
    builtin local name directory=$PWD
    for name in ${(k)parameters[(R)*export*]}; do
        builtin typeset -g +x $name
        [[ $parameters[$name] == *(special|readonly)* ]] || builtin unset $name
    done
    for name in ${(f)__cleat[previous_exports]}; do
        builtin eval "${name/#typeset /typeset -g }"
    done
    # The previous shell's PWD is among them, and that directory may be gone.
    PWD=$directory
    __cleat[previous_exports]=
}

#--- traps
# The error trap, which keeps `set -e` from ending the shell. It also runs the user's own.

# Part of the error trap, for status $1. Under `set -e` it sends the shell SIGINT, which has zsh
# abandon the command instead of exiting. If the user traps SIGINT, ERR_RETURN at least leaves the
# innermost function.
__cleat_unwind() {
    if [[ -o errexit ]] && ((ZSH_SUBSHELL == 0)); then
        builtin unsetopt errexit
        builtin setopt errreturn
        __cleat[failure]=$1
        builtin kill -INT $$
    fi
}

# Sets $REPLY to trap text that runs the user's text $1, except for the hooks' own commands. The
# user's text finds in `$?` the status that set the trap off.
__cleat_guard_user_trap() {
    REPLY='{ __cleat[trap_status]=$?; } 2>/dev/null
        if [[ "${funcstack[*]-} ${ZSH_DEBUG_CMD-}" != *__cleat* ]]; then
            { __cleat_return ${__cleat[trap_status]} && \builtin :; } 2>/dev/null
            '$1'
        fi'
}

# Sets the error trap, which runs the user's text $1 first.
__cleat_set_error_trap() {
    builtin local REPLY='{ __cleat[trap_status]=$?; } 2>/dev/null'
    [[ -z $1 ]] || __cleat_guard_user_trap "$1"
    builtin trap "$REPLY"'; { __cleat_unwind ${__cleat[trap_status]}; } 2>/dev/null' ZERR
}

# Does what `trap` does, and then wraps the error trap. NO_LOCAL_TRAPS lets the traps outlive this
# function, and POSIX_TRAPS keeps an EXIT trap from running when it returns.
__cleat_trap() {
    builtin emulate -L zsh
    builtin setopt no_xtrace no_local_traps posix_traps
    builtin trap "$@" || builtin return
    [[ $1 != -- ]] || builtin shift
    # `(I)` gives the index of the last argument that is ERR or ZERR, or else 0.
    if ((ZSH_SUBSHELL == 0 && ${@[(I)(Z|)ERR]})); then
        # `trap SIGNAL` and `trap - SIGNAL...` both remove the user's action.
        [[ $1 != (-|ERR|ZERR) ]] || builtin set -- ''
        __cleat_set_error_trap "$1"
    fi
}

# Wraps the error and debug traps that the start-up files have set. Each is either a function, such
# as TRAPZERR, or a text that `trap` lists.
__cleat_wrap_traps() {
    builtin emulate -L zsh
    builtin setopt no_xtrace no_local_traps
    builtin local REPLY words signal_index name
    builtin local unwind='{ __cleat_unwind ${__cleat[trap_status]}; } 2>/dev/null'
    [[ -e $__cleat[channel].command ]] || __cleat_await_daemon
    # The command file is free until the first prompt, and using it saves a fork.
    builtin trap >|$__cleat[channel].command
    # The list is `trap -- ACTION SIGNAL` for each. `(z)` splits it into words, `(I)` finds the last
    # that matches, and `(Q)` takes the quotes off the action before that.
    words=(${(z)"$(<$__cleat[channel].command)"})

    signal_index=${words[(I)DEBUG]}
    if ((${+functions[TRAPDEBUG]})); then
        __cleat_guard_user_trap "$functions[TRAPDEBUG]"
        functions[TRAPDEBUG]=$REPLY
    elif ((signal_index > 1)); then
        __cleat_guard_user_trap "${(Q)words[signal_index - 1]}"
        builtin trap "$REPLY" DEBUG
    fi

    for name in TRAPZERR TRAPERR; do
        if ((${+functions[$name]})); then
            __cleat_guard_user_trap "$functions[$name]"
            # `always` runs even if the user's function returns early.
            functions[$name]="{ $REPLY; } always { $unwind; }"
            builtin return 0
        fi
    done
    signal_index=${words[(I)(Z|)ERR]}
    if ((signal_index > 1)); then
        __cleat_set_error_trap "${(Q)words[signal_index - 1]}"
    else
        __cleat_set_error_trap ''
    fi
}

#--- prompt
# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

# Sends the start mark of a typed command. $1 is the line as typed, and $3 as it will run.
__cleat_preexec() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    [[ $3 != *__cleat_run* ]] || builtin return 0
    __cleat[running]=typed
    # zsh prints PROMPT_EOL_MARK after a command, before any hook runs. A mark at its front keeps it
    # out of the command's output. `%{` and `%}` tell zsh that the mark takes no room.
    if [[ $PROMPT_EOL_MARK != *'133;E'* ]]; then
        builtin local output_end=$'%{\e]133;E;cleat='$__cleat[secret]$';\a%}'
        builtin typeset -g +x PROMPT_EOL_MARK=$output_end${PROMPT_EOL_MARK-%B%S%#%s%b}
    fi
    __cleat_mark T 'new;' "${1:-$3}"
}

# The first prompt hook. It ends a command that was typed.
__cleat_first_precmd() {
    { __cleat_end $? } 2>/dev/null
}

# The last prompt hook.
__cleat_last_precmd() {
    builtin unsetopt errexit
    __cleat_install
    { __cleat_mark A '' "$PWD" } 2>/dev/null
}

# The history hook, which refuses the run line.
__cleat_keep_out_of_history() {
    [[ $1 == *__cleat_run* ]] || builtin return 0
    # A line that is only refused lingers for the Up key. `fc -p` has it go to a new history list,
    # which zsh drops after this hook.
    builtin fc -p
    builtin return 1
}

# Puts back the hooks and keys, which a start-up file or a command may have overwritten.
__cleat_install() {
    # The daemon's keys need the line editor. As in bash, jobs neither delay `exit` nor end with it.
    builtin setopt zle no_check_jobs no_hup
    () {
        builtin emulate -L zsh
        builtin setopt no_xtrace
        builtin typeset -ga precmd_functions preexec_functions zshaddhistory_functions zshexit_functions
        # `${list:#__cleat_*}` is the list without our own hooks.
        if [[ $precmd_functions[1] != __cleat_first_precmd ||
            $precmd_functions[-1] != __cleat_last_precmd ]]; then
            precmd_functions=(__cleat_first_precmd ${precmd_functions:#__cleat_*} __cleat_last_precmd)
        fi
        preexec_functions=(${preexec_functions:#__cleat_*} __cleat_preexec)
        zshaddhistory_functions=(__cleat_keep_out_of_history ${zshaddhistory_functions:#__cleat_*})
        zshexit_functions=(__cleat_report_exit ${zshexit_functions:#__cleat_*})
        builtin local number widget
        for number widget in 8 __cleat_enter_run_line 7 __cleat_set_line_aside 6 __cleat_put_line_back; do
            builtin zle -N $widget
            builtin bindkey -M main "\e[24;$number~" $widget
            builtin bindkey -M vicmd "\e[24;$number~" $widget
        done
    }
}

#--- keys
# The widgets for the keys that the daemon presses, which `shell.rs` names. A dot before a widget's
# name calls zsh's own, whatever a plugin has put in its place.

__cleat_enter_run_line() {
    if [[ $CONTEXT != start ]]; then
        # The line would continue somebody's unfinished command. The daemon presses the key again.
        builtin zle .send-break
        builtin return
    fi
    BUFFER='@RUN_LINE@'
    builtin zle .accept-line
}

# PREBUFFER holds the earlier lines of an unfinished command.
__cleat_set_line_aside() {
    __cleat[saved_cursor]=$((${#__cleat[saved_line]} + ${#PREBUFFER} + CURSOR))
    __cleat[saved_line]+=$PREBUFFER$BUFFER
    BUFFER=
    __cleat_mark P kept
}

__cleat_put_line_back() {
    BUFFER=${__cleat[saved_line]}$BUFFER
    CURSOR=${__cleat[saved_cursor]}
    __cleat[saved_line]=
}

#--- start
# Loads the user's .zshenv, and has the hooks installed once zsh has read the other start-up files.

__cleat_start() {
    {
        if [[ $PWD != "${__cleat[start_directory]}" ]]; then
            builtin cd -- "${__cleat[start_directory]}" >/dev/null
        fi
        [[ -z ${__cleat[previous_exports]} ]] || __cleat_restore_exports
        __cleat_pagers_off
        __cleat_wrap_traps
    } 2>/dev/null
    __cleat_last_precmd
}

# This runs just before the first prompt, and unlike a hook no start-up file overwrites it.
sched +0 __cleat_start

if [[ -o rcs && -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv"
fi
