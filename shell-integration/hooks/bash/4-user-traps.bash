# The user's traps. `trap` is a function, so that they neither replace ours nor show them.
#
# An action for EXIT, ERR, DEBUG or RETURN is wrapped in a test for whether it would run without the
# hooks. The test is a `case`, which leaves `$?`, `$_`, LINENO and PIPESTATUS as they are.

__cleat_exit_action=("")
__cleat_error_action=("")
__cleat_debug_action=("")
__cleat_shell_actions=()      # those three as they were before the agent's command
__cleat_changed_traps=("")    # the signals whose traps that command has changed
__cleat_undo_other_traps=("") # the commands that put back those that are not among the three
__cleat_debug_is_muted=(0)    # 1 while it runs with the shell's own debug trap
__cleat_is_in_trap=(0)        # 1 while our part of the error trap runs
__cleat_errtrace_is_ours=(0)  # 1 while `set -E` is on only for our error trap
__cleat_error_depth=(0)       # how many functions were running when the user's error trap was set,
__cleat_error_subshell=(0)    # and how many subshells

# Sets `before`, `after` and `alone`: the text around an action for signal $1, and the trap when
# there is no action. None has a single quote, so `trap` lists them as they are.
__cleat_describe_wrapper() {
    # The action is skipped if `subject` matches `skipped`, which usually means a hook's command.
    builtin local subject='${FUNCNAME-}:${BASH_COMMAND-}' skipped='trap:* | *__cleat* | *:1'
    # The test's stderr is hidden, which keeps it out of a trace. The action has the real one.
    builtin local hide='2>/dev/null' show='2>&23' hook_before='' hook_after=''
    alone=-
    case $1 in
    DEBUG) subject+=':$((__cleat_debug_is_muted || __cleat_is_in_trap || __cleat_failure))' ;;
    RETURN) subject+=':$((__cleat_failure > 0))' ;;
    EXIT)
        alone='{ __cleat_on_exit "$?" "${BASH_COMMAND-}" && ((__cleat_true)); } 23>&2 2>/dev/null; '
        hook_before=$alone
        skipped=never
        ;;
    ERR) __cleat_describe_error_wrapper ;;
    esac
    before="$hook_before{ case $subject in $skipped) ;; *) { "
    after=$'\n'"} $show 23>&- ;; esac; } 23>&2 $hide; $hook_after"
}

__cleat_describe_error_wrapper() {
    # These redirections also keep our part from the debug trap, without a command.
    hide='2>"${__cleat_null[__cleat_is_in_trap = 1, 0]}"'
    show='2>&$((__cleat_is_in_trap = 0, 23))'
    alone='{ __cleat_on_error "$?" "${BASH_COMMAND-}" "${_-}" || { \builtin test "${FUNCNAME-}" &&'
    # In bash 3.2, `return` in a trap gives the status of the command before it.
    alone+=' { __cleat_return "$__cleat_failure" || \builtin return "$__cleat_failure"; } ||'
    alone+=' \builtin break 99; }; } '$hide
    hook_after=${alone/'$?'/'$__cleat_trap_status'}
    # The action runs once for a failure. Without `set -E`, no deeper function or subshell has it.
    subject+=':$((__cleat_trap_status = $?, __cleat_failure || __cleat_errtrace_is_ours && ('
    subject+='BASH_SUBSHELL != __cleat_error_subshell ||'
    subject+=' 0${FUNCNAME:+${FUNCNAME[__cleat_error_depth]+1}})))'
    skipped='trap:* | __cleat* | *__cleat_text* | *__cleat_runner* | *:1'
    # bash 3.2 names the last command of a hook, where later ones name the `eval` around it.
    ((BASH_VERSINFO > 3)) || skipped+=' | *:builtin?return??\$1?:*'
}

# Sets the trap for $1, which is one of those four, with the user's action $2.
__cleat_wrap_trap() {
    builtin local before after alone
    __cleat_describe_wrapper "$1"
    case $1 in
    EXIT) __cleat_exit_action=$2 ;;
    ERR) __cleat_error_action=$2 ;;
    DEBUG) __cleat_debug_action=$2 ;;
    esac
    if [[ $1 == EXIT && -n ${__cleat_exit_trap_is_spent-} ]]; then
        builtin trap - EXIT
    elif [[ $2 == *[![:space:]]* ]]; then
        builtin trap -- "$before$2$after" "$1"
    else
        builtin trap -- "$alone" "$1"
    fi
}

# Does what `trap` does. Descriptor 23 is the real stderr.
__cleat_trap() {
    if [[ $# == 0 || $1 == -[!-]* || $1 == --?* || $#$1 == 1-- ]]; then
        __cleat_list_traps "$@"
        builtin return "$?"
    fi
    [[ $1 != -- ]] || builtin shift
    builtin local action="$1" signal status=0
    case $#:$action in
    # A lone signal, or a number in the action's place, means that there is no action.
    1:EXIT | 1:ERR | 1:DEBUG | 1:RETURN | *:[0-9] | *:[0-9][0-9]) action=- ;;
    1:*)
        builtin trap -- "$1" 2>&23
        builtin return "$?"
        ;;
    *) builtin shift ;;
    esac
    [[ ! -o errexit ]] || __cleat_is_script=yes
    for signal; do
        __cleat_set_trap "$action" "$signal" || status=$?
    done
    builtin return "$status"
}

# Sets the user's action $1 for signal $2.
__cleat_set_trap() {
    builtin local signal="$2" action="$1"
    [[ $action != - ]] || action=
    case $signal in
    0 | [Ee][Xx][Ii][Tt]) signal=EXIT ;;
    [Ee][Rr][Rr])
        signal=ERR
        # `trap`, `__cleat_trap` and this function do not count.
        __cleat_error_depth=$((${#FUNCNAME[@]} - 3))
        __cleat_error_subshell=$BASH_SUBSHELL
        ;;
    [Dd][Ee][Bb][Uu][Gg])
        signal=DEBUG
        __cleat_debug_is_muted=0
        ;;
    [Rr][Ee][Tt][Uu][Rr][Nn]) signal=RETURN ;;
    esac
    if [[ ${__cleat_phase-} == agent && $BASH_SUBSHELL == 0 ]]; then
        __cleat_note_trap "$signal"
    fi
    case $signal:$BASH_SUBSHELL in
    EXIT:0 | ERR:* | DEBUG:* | RETURN:*) __cleat_wrap_trap "$signal" "$action" ;;
    *) builtin trap -- "$1" "$signal" 2>&23 ;;
    esac
}

# Notes that the agent's command is about to change the trap for signal $1.
__cleat_note_trap() {
    [[ "$__cleat_changed_traps " != *" $1 "* ]] || builtin return 0
    __cleat_changed_traps+=" $1"
    case $1 in
    EXIT | ERR | DEBUG | *[!+[:alnum:]-]*) ;;
    *)
        builtin local earlier
        earlier=$(builtin trap -p -- "$1") || builtin return 0
        __cleat_undo_other_traps="\\builtin ${earlier:-trap - $1}; $__cleat_undo_other_traps"
        ;;
    esac
}

# Prints what `trap` prints for these arguments, without our part.
__cleat_list_traps() {
    builtin local listing signal before after alone status=0
    # shellcheck disable=SC2064
    listing=$(builtin trap "$@" 2>&23) || status=$?
    listing+=${listing:+$'\n'}
    for signal in EXIT ERR DEBUG RETURN; do
        __cleat_describe_wrapper "$signal"
        listing=${listing/"$before"/}
        listing=${listing/"$after' $signal"/"' $signal"}
        [[ $alone == - ]] || listing=${listing/"trap -- '$alone' $signal"$'\n'/}
    done
    builtin printf %s "$listing"
    builtin return "$status"
}

# Wraps the traps that the start-up files have set, which have been printed to the command file, and
# defines `trap`.
__cleat_take_over_traps() {
    builtin local listing index
    builtin local -a words
    builtin read -r -d '' listing <"$__cleat_channel.command" || builtin :
    builtin eval "words=($listing)"
    __cleat_wrap_trap EXIT ''
    __cleat_wrap_trap ERR ''
    # Each is `trap -- ACTION SIGNAL`. In POSIX mode a dash stands for no action.
    for ((index = 2; index < ${#words[@]}; index += 4)); do
        [[ ${words[index]} == - ]] || __cleat_wrap_trap "${words[index + 1]}" "${words[index]}"
    done
    # POSIX mode allows no function of that name, and one of the user's must stay.
    if [[ ! -o posix ]] && ! builtin declare -F trap >/dev/null; then
        builtin eval 'function trap { { __cleat_trap "$@"; } 23>&2 2>/dev/null; }'
        builtin export -fn trap
        builtin declare -ft trap
    fi
}

# Without this attribute, a function neither sees the debug and return traps nor removes them.
builtin declare -ft __cleat_trap __cleat_set_trap __cleat_note_trap __cleat_wrap_trap \
    __cleat_list_traps __cleat_take_over_traps
