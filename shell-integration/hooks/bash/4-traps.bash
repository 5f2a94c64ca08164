# The error trap, which keeps `set -e` from ending the shell, and the exit trap. Each also runs the
# user's own trap for that signal.

__cleat_is_unwinding=("")     # set while a failure under `set -e` is ending the command
__cleat_trap_is_shadowed=("") # set while `trap` is a function of ours
__cleat_trap_depth=(0)        # how many of the user's functions ran when the error trap was set
__cleat_trap_action=("")      # the result of __cleat_read_trap

# Part of the error trap. Under `set -e` it succeeds, so that the trap returns from each function in
# turn and then from run.bash, where bash would have exited.
__cleat_must_unwind() {
    # A subshell may exit as usual.
    if [[ $- != *e* || $BASH_SUBSHELL != 0 || ${BASHPID-$$} != "$$" ]]; then
        builtin return 1
    fi
    # At the top level there is nothing to return from.
    if ((${#BASH_SOURCE[@]} == 1)); then
        builtin set +e
        builtin return 1
    fi
    __cleat_is_unwinding=yes
}

# Succeeds if the user's error trap would run here, had `set -E` not been turned on for ours.
__cleat_user_trap_applies() {
    builtin local errtrace='set +-[a-zA-Z]*E|errtrace'
    if [[ -z $__cleat_saved_options ]]; then
        # The command is a person's, so `set -E` is as they left it.
        builtin return 0
    elif [[ -n $__cleat_is_unwinding ]]; then
        # Their trap has already run for this failure.
        builtin return 1
    elif [[ $__cleat_saved_options == *E* || $__cleat_text =~ $errtrace ]]; then
        builtin return 0
    fi
    __cleat_function_depth
    (($? <= __cleat_trap_depth && BASH_SUBSHELL == 0))
}

# Returns, as its status, how many of the user's functions are running.
__cleat_function_depth() {
    builtin local name depth=0
    for name in "${FUNCNAME[@]}"; do
        if [[ $name != source && $name != trap && $name != __cleat_* ]]; then
            depth=$((depth + 1))
        fi
    done
    builtin return "$depth"
}

# Sets our trap for $1, ERR or EXIT, so that it also runs the user's text $2.
__cleat_wrap_trap() {
    # The first line has no quotes, so that it is safe to parse after a syntax error.
    builtin local save_status='{ __cleat_status=$?; __cleat_reset_parser; } 2>/dev/null'$'\n'
    # The user's text finds in `$?` the status that set the trap off.
    builtin local user_part='{ __cleat_return "$__cleat_status" && \builtin :; } 2>/dev/null'
    user_part+=$'\n'$2$'\n'
    if [[ $1 == EXIT ]]; then
        builtin local report='{ __cleat_report_exit || \builtin :; } 2>/dev/null'
        builtin trap -- "$save_status$report; $user_part" EXIT
        builtin return
    fi
    builtin local unwind='{ __cleat_must_unwind && \builtin return "$__cleat_status"; } 2>/dev/null'
    user_part="if { __cleat_user_trap_applies; } 2>/dev/null; then $user_part fi"
    [[ -n $2 ]] || user_part=
    __cleat_trap_depth=0
    __cleat_function_depth || __cleat_trap_depth=$?
    builtin trap -- "$save_status$user_part"$'\n'"$unwind" ERR
}

# Makes `trap` a function for one command, so that the command's traps do not replace ours.
__cleat_shadow_trap() {
    # A RETURN or DEBUG trap that a function sets is not the same as one set outside it. POSIX mode
    # allows no function called `trap`, and one of the user's must stay.
    if [[ $__cleat_text != *RETURN* && $__cleat_text != *DEBUG* && :$SHELLOPTS: != *:posix:* ]] &&
        ! builtin declare -F trap >/dev/null; then
        __cleat_trap_is_shadowed=yes
        builtin eval 'function trap { { __cleat_trap "$@"; } 3>&2 2>/dev/null; }'
    fi
}

__cleat_unshadow_trap() {
    builtin unset -f trap
    __cleat_trap_is_shadowed=
}

# Does what `trap` does, and then wraps the error and exit traps. Descriptor 3 is the real stderr.
__cleat_trap() {
    # shellcheck disable=SC2064
    builtin trap "$@" 2>&3 || builtin return
    builtin local action signal
    [[ ${1-} != -- ]] || builtin shift
    # A subshell's traps are its own. Without arguments or with these flags, `trap` only prints.
    if [[ $BASH_SUBSHELL != 0 || ${1--p} == -[lpP]* ]]; then
        builtin return 0
    fi
    # `trap SIGNAL` and `trap - SIGNAL...` both remove the user's action.
    if [[ $# == 1 ]]; then
        builtin set -- - "$1"
    fi
    action=$1
    [[ $action != - ]] || action=
    for signal in "${@:2}"; do
        case $signal in
        ERR | err) __cleat_wrap_trap ERR "$action" ;;
        EXIT | exit | 0) __cleat_wrap_trap EXIT "$action" ;;
        esac
    done
}

# Sets __cleat_trap_action from `trap -- ACTION SIGNAL`, which has been printed to the command file.
# That file is free until the first prompt, and using it saves a fork.
__cleat_read_trap() {
    builtin local IFS='' printed
    builtin local -a words
    builtin read -r -d '' printed <"$__cleat_channel.command"
    builtin eval "words=($printed)"
    __cleat_trap_action=${words[2]-}
    # In POSIX mode a dash stands for no trap.
    if [[ $__cleat_trap_action == - ]]; then
        __cleat_trap_action=
    fi
}
