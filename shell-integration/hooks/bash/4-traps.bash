# Our error trap and exit trap, which keep `set -e` from ending the shell, and what a script's own
# traps need at its end.

__cleat_failure=("")        # the status of the failure that is ending the command under `set -e`
__cleat_ending_command=("") # BASH_COMMAND at that failure
__cleat_trap_status=(0)     # the status that set the error trap off
__cleat_was_abandoned=("")  # set from `__cleat_abandon` until the prompt
__cleat_exit_trap_is_spent=("") # set once bash 3.2 has run the exit trap, and gone on

# The error trap, for status $1 and BASH_COMMAND $2. Where bash would exit, this fails. The trap then
# returns from each function in turn, and breaks out of the loop around the command.
__cleat_on_error() {
    __cleat_is_in_trap=0
    # A subshell may exit as usual.
    [[ ${BASH_SUBSHELL-0} == 0 && ${BASHPID-$$} == "$$" ]] || builtin return 0
    if [[ -o errexit ]]; then
        builtin set +e
        [[ ${__cleat_phase-} != ended ]] || builtin return 0
        [[ ${__cleat_phase-} == prompt ]] || __cleat_is_script=yes
        __cleat_ending_command=$2
        # What a person types has no loop around it.
        [[ -n ${__cleat_once-} ]] || __cleat_abandon "$1" 2>&1
        __cleat_failure=$1
    fi
    [[ -z ${__cleat_failure-} ]]
}

# The exit trap, for status $1 and BASH_COMMAND $2. Under `set -e`, an error such as an unset
# variable has bash exit on the spot, without the error trap. It is then still inside the command,
# and can be kept from going. After `exit` it is not, and $2 is the line that runs the command.
__cleat_on_exit() {
    __cleat_reclaim_builtin
    if [[ -o errexit && $2 != *__cleat* ]] && builtin : </dev/tty; then
        # bash has taken the trap away, so that it runs only once. bash 3.2 would not run it again,
        # and while it is set would exit with the status from before the error.
        ((BASH_VERSINFO > 3)) || __cleat_exit_trap_is_spent=yes
        __cleat_wrap_trap EXIT "$__cleat_exit_action"
        # That is also the status that it has given this trap.
        __cleat_abandon "$(($1 ? $1 : 1))" 2>&23
    fi
    __cleat_report_exit
    builtin return "$1"
}

__cleat_prepare_traps() {
    __cleat_shell_actions=("$__cleat_exit_action" "$__cleat_error_action" "$__cleat_debug_action")
    __cleat_changed_traps=
    __cleat_undo_other_traps=
    __cleat_failure=
    __cleat_debug_is_muted=1
    __cleat_error_depth=0
    __cleat_errtrace_is_ours=0
    # Our error trap must see failures inside functions. If the command has a `set -E` of its own,
    # there would be no telling when that has run.
    if [[ ! -o errtrace && $__cleat_needs != *errtrace* ]]; then
        builtin set -E
        __cleat_errtrace_is_ours=1
    elif [[ $__cleat_needs == *errexit* ]]; then
        builtin set -E
    fi
}

# Runs the exit trap that a script has set, as if the shell were exiting. It gets `set -e` back only
# if $1 says that the error trap can run.
__cleat_run_exit_action() {
    [[ $__cleat_changed_traps == *EXIT* && -n $__cleat_exit_action ]] || builtin return 0
    builtin local __cleat_action="$__cleat_exit_action"$'\n{ \\builtin set +eux; } 2>/dev/null'
    [[ -z $__cleat_ending_command ]] || builtin local BASH_COMMAND="$__cleat_ending_command"
    # The action may ask for the jobs to stop.
    [[ $__cleat_action != *jobs* ]] || builtin jobs -n >/dev/null
    __cleat_wrap_trap EXIT '' 2>/dev/null
    __cleat_failure=
    [[ -z $__cleat_was_tracing ]] || __cleat_trace __cleat_action
    # `exit` in the trap gives the script's status. The action ends there, and the shell does not.
    builtin eval 'function exit {
        { [[ $BASH_SUBSHELL == 0 ]] || builtin exit "$@"; builtin set +x; } 2>/dev/null
        __cleat_abandon "${1:-$__cleat_status}"
    }' 2>/dev/null
    [[ -z $1 || -z $__cleat_had_errexit ]] || builtin set -e
    __cleat_return "$__cleat_status" "$__cleat_last_argument" && ((__cleat_true))
    builtin eval -- "${__cleat_action:(LINENO = 1) - 1}"
    { builtin set +eux; } 2>/dev/null
}

# A script's traps end with it. In any other command only the debug trap does.
__cleat_restore_traps() {
    __cleat_debug_is_muted=0
    __cleat_errtrace_is_ours=0
    [[ -n $__cleat_changed_traps ]] || builtin return 0
    if [[ $__cleat_changed_traps == *DEBUG* ]]; then
        __cleat_wrap_trap DEBUG "${__cleat_shell_actions[2]}"
        # A function cannot remove it for good, so this has it remove itself.
        [[ -n $__cleat_debug_action ]] ||
            builtin trap '{ [[ ${FUNCNAME-} ]] || \builtin trap - DEBUG; } 2>/dev/null' DEBUG
    fi
    if [[ -n $__cleat_is_script ]]; then
        builtin unset -f exit
        __cleat_wrap_trap EXIT "${__cleat_shell_actions[0]}"
        __cleat_wrap_trap ERR "${__cleat_shell_actions[1]}"
        builtin eval "$__cleat_undo_other_traps"
    elif [[ -n $__cleat_exit_action && $__cleat_exit_action != "$__cleat_shell_actions" ]]; then
        __cleat_notice "The EXIT trap has not run. It stays with this session's shell, and runs \
when that exits. A command that has \`set -e\` runs its own at its end."
    fi
    __cleat_changed_traps=
}

# After `__cleat_abandon` in a trap, bash believes that the trap still runs, and stops updating
# BASH_COMMAND. It learns better when a trap for SIGCHLD ends.
__cleat_recover_from_trap() {
    builtin local earlier
    __cleat_was_abandoned=
    earlier=$(builtin trap -p CHLD)
    builtin trap '((1))' CHLD
    (builtin :)
    builtin eval "\\builtin ${earlier:-trap - CHLD}"
}
