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
