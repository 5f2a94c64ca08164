# The start and the end of a command. run.bash evaluates the agent's text between them.

__cleat_text=("")             # the agent's command
__cleat_status=(0)            # the status of the latest command
__cleat_end_mark_is_due=("")  # set from the prompt until the end mark has been sent
__cleat_has_syntax_error=("") # set while the agent's command is one that does not parse
# During the agent's command: `$-` as it was before, and then `|` if pipefail was on.
__cleat_saved_options=("")

# Takes the command from the daemon and sends the start mark. Returns the status before it.
__cleat_begin() {
    __cleat_saved_options=$-
    builtin set +x
    if [[ :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_saved_options+=' |'
    fi
    builtin local IFS=
    until {
        builtin read -r __cleat_status
        builtin read -r -d '' __cleat_text || builtin :
    } <"$__cleat_channel.command"; do
        __cleat_await_daemon
    done
    __cleat_pagers_off

    # `eval` flattens PIPESTATUS, so the end hook goes inside the text. That is only safe when
    # the text is complete. The empty line keeps a backslash at its end from joining the two.
    if __cleat_text_parses; then
        __cleat_text+=$'\n\n{ __cleat_end "$?" "${PIPESTATUS[@]}"; } 2>/dev/null'
    else
        __cleat_has_syntax_error=yes
        __cleat_reset_parser
    fi
    [[ $__cleat_saved_options != *x* ]] || __cleat_resume_tracing
    [[ $__cleat_text != *trap* ]] || __cleat_shadow_trap
    # Lets the error trap see failures inside functions.
    builtin set -E
    __cleat_is_unwinding=
    __cleat_end_mark_is_due=yes
    __cleat_mark C ''
    builtin return "$__cleat_status"
}

# Turns `set -x` back on inside the text, so that the `eval` itself is not traced.
__cleat_resume_tracing() {
    builtin local restore_status="__cleat_return $__cleat_status && \\builtin :"
    __cleat_text="{ \\builtin set -x; $restore_status; } 2>/dev/null; $__cleat_text"
}

# Succeeds if the agent's command is complete and valid, without running it: bash parses a whole
# line before it runs any of it, and the first thing on this one returns.
__cleat_text_parses() {
    builtin eval "\\builtin return 0; { :"$'\n'"$__cleat_text"$'\n}'
}

# A syntax error leaves the parser confused until the next `eval`. After one inside `$(`, bash 5.2
# also writes outside its stack of quotes, and in the end aborts. A plain error resets that stack.
__cleat_reset_parser() {
    if [[ -n $__cleat_has_syntax_error ]]; then
        builtin eval ')' || builtin eval :
    fi
}

# Ends the command with status $1 and pipeline statuses $2... There are several ways to get here,
# since a command can skip any one of them, and only the first call counts.
__cleat_end() {
    [[ -z $__cleat_end_mark_is_due ]] || __cleat_send_end_mark "$@"
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    builtin set +ex
    [[ -z $__cleat_has_syntax_error ]] || __cleat_reset_parser
    builtin local IFS=' ' __cleat_has_jobs='' __cleat_release
    __cleat_end_mark_is_due=
    __cleat_has_syntax_error=
    __cleat_status=$1
    __cleat_text=
    # `%%` is the current job, so this asks whether there is any, without a fork.
    if builtin kill -0 %%; then
        __cleat_has_jobs=yes
    fi
    __cleat_mark D "$1;${*:2};$__cleat_has_jobs;" "${PWD-}"
    __cleat_report_exports
    builtin read -r __cleat_release <"$__cleat_channel.reply"

    [[ -z $__cleat_trap_is_shadowed ]] || __cleat_unshadow_trap
    # Usually none of the options was on before or is on now, and only our `set -E` needs undoing.
    if [[ $__cleat_saved_options$- == *[uvx\|]* || $__cleat_saved_options == *E* ||
        :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_restore_options
    elif [[ -n $__cleat_saved_options ]]; then
        builtin set +E
    fi
    __cleat_saved_options=
}

# Undoes the agent's changes to the options that last for one command. A person's changes stay.
__cleat_restore_options() {
    [[ -n $__cleat_saved_options ]] || builtin return 0
    builtin local option
    if [[ $__cleat_saved_options == *'|' ]]; then
        builtin set -o pipefail
    else
        builtin set +o pipefail
    fi
    for option in u E v x; do
        if [[ $__cleat_saved_options == *$option* ]]; then
            builtin set "-$option"
        else
            builtin set "+$option"
        fi
    done
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_end "$?"
    # Resets the parser, in case the command has sourced a file with a syntax error.
    builtin eval :
    __cleat_install
    if [[ -z $__cleat_has_prompt_hooks ]]; then
        __cleat_prompt
    fi
    builtin return "$__cleat_status"
} 2>/dev/null
