# A plain command, which only runs programs. `plain.rs` in the daemon says which texts can be.

__cleat_was_plain=("") # set from the end of one until the prompt

# The line that is evaluated after one, since `eval` would flatten PIPESTATUS and set `$_`.
__cleat_note_end=('
__cleat_own_status=$? __cleat_last_argument=$_ __cleat_pipeline="${PIPESTATUS[@]}"')
builtin readonly __cleat_note_end

# Succeeds if __cleat_names are all programs or harmless builtins, and the shell is in no state that
# needs the hooks' attention. It may print.
__cleat_is_plain() {
    [[ -n $__cleat_names && ! -o xtrace && ! -o verbose && ! -o nounset && ! -o posix &&
        ! -o allexport && -z $__cleat_has_jobs$__cleat_error_action$__cleat_debug_action &&
        -n $__cleat_has_prompt_hooks ]] || builtin return
    builtin local IFS=' ' name
    for name in $__cleat_names; do
        if builtin declare -F "$name" || builtin alias "$name"; then
            builtin return 1
        fi
    done
}

# Runs it from its start mark to its end mark, and then each plain command that the daemon has at
# once, if that has the same request words $1. The exported variables and the directory cannot
# change, and are not reported. All of it has the real stderr. The marks go to descriptor 24, which
# is the terminal opened anew, since a program can leave the standard ones non-blocking.
#
# This loop is most of what a quick command costs, so it calls no function that it can do without.
__cleat_run_plain() {
    builtin local __cleat_format=$'\e]133;%s;cleat='"$__cleat_secret"$';%s\a' __cleat_go_on=never
    builtin local __cleat_own_status='' __cleat_heading __cleat_parts
    ! __cleat_can_skip_prompt || __cleat_go_on=next
    # shellcheck disable=SC2059
    while ((__cleat_true)); do
        builtin printf "$__cleat_format" C '' >&24
        # Only an expansion can see `$?` and `$_`.
        if [[ $__cleat_text == *\$* ]]; then
            __cleat_return "$__cleat_status" "${__cleat_last_argument-}" && ((__cleat_true))
        fi
        builtin eval -- "$__cleat_text$__cleat_note_end" 24>&-
        __cleat_own_status=${__cleat_own_status:-$?}
        ((__cleat_own_status < 128)) || builtin break
        builtin printf "$__cleat_format" D "$__cleat_own_status;$__cleat_pipeline;;" >&24
        __cleat_status=$__cleat_own_status __cleat_phase=ended __cleat_was_plain=yes
        __cleat_own_status='' __cleat_pipeline='' __cleat_release=unread
        __cleat_heading=$__cleat_status$1$'\n'
        # The command file is opened first, since that time is free while the daemon replies.
        # `if !` would not do: bash forgets the `!` when a group's redirection fails.
        {
            builtin read -r __cleat_release <"$__cleat_channel.reply"
            [[ $__cleat_release == "$__cleat_go_on" ]] &&
                builtin mapfile -t -n 2 -d '' __cleat_parts &&
                [[ $__cleat_parts == "$__cleat_heading"* ]]
        } 2>/dev/null <"$__cleat_channel.command" || {
            # That file goes with a daemon that crashes, and the shell must wait even so.
            [[ $__cleat_release != unread ]] ||
                builtin read -r __cleat_release 2>/dev/null <"$__cleat_channel.reply"
            builtin return 0
        }
        if [[ ${__cleat_parts[1]-} != "$__cleat_names" ]]; then
            __cleat_names=${__cleat_parts[1]-}
            __cleat_is_plain >/dev/null 2>&1 || builtin return 0
        fi
        __cleat_text=${__cleat_parts:${#__cleat_heading}} __cleat_phase=agent __cleat_was_plain=''
    done
    __cleat_end_after_signal "$?" 2>/dev/null
} 2>&23 23>&- 24>|/dev/tty

# Ends a plain command that a signal may have stopped, which makes it a job. After Ctrl-Z bash has
# left the loop, with the status $1, and so has dropped the rest of the line.
__cleat_end_after_signal() {
    __cleat_status=${__cleat_own_status:-$1}
    ! __cleat_has_any_job || __cleat_has_jobs=yes
    __cleat_mark D "$__cleat_status;$__cleat_pipeline;$__cleat_has_jobs;"
    __cleat_phase=ended __cleat_pipeline='' __cleat_was_plain=yes
    builtin read -r __cleat_release <"$__cleat_channel.reply"
}
