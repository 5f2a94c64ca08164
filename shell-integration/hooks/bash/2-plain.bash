# A plain command, which only runs programs. `plain.rs` in the daemon says which texts can be.

__cleat_was_plain=("") # set from the end of one until the prompt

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

# Runs it from its start mark to its end mark. The exported variables cannot have changed.
__cleat_run_plain() {
    builtin local __cleat_turn
    __cleat_text+=$'\n''__cleat_note_end "$?" "${PIPESTATUS[@]}" "$_"'
    builtin printf '\033]133;C;cleat=%s;\007' "$__cleat_secret" >|/dev/tty
    __cleat_return "$__cleat_status" "${__cleat_last_argument-}" && ((__cleat_true))
    # Ctrl-Z makes a job, and has bash leave any loop. Otherwise the rest of the line would run.
    for __cleat_turn in 1; do
        builtin eval -- "$__cleat_text" 2>&23 23>&-
    done
    __cleat_status=$?
    ! builtin kill -0 %% || __cleat_has_jobs=yes
    __cleat_mark D "$__cleat_status;$__cleat_pipeline;$__cleat_has_jobs;" "${PWD-}"
    __cleat_phase=ended __cleat_pipeline='' __cleat_was_plain=yes
    builtin read -r __cleat_release <"$__cleat_channel.reply"
}

__cleat_note_end() {
    __cleat_last_argument=${!#}
    builtin printf -v __cleat_pipeline '%s ' "${@:2:$#-2}"
    builtin return "$1"
}
