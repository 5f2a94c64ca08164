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
        builtin local __cleat_option
        for __cleat_option in unset pipefail errreturn verbose; do
            options[$__cleat_option]=${__cleat[$__cleat_option]}
        done
    fi
    __cleat_send_end_mark "$@"
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local __cleat_release
    [[ $functions[trap] != *__cleat_trap* ]] || builtin unfunction trap
    __cleat+=(running '' text '' status ${__cleat[failure]:-$1} failure '')
    # `(j: :)` joins the pipeline's statuses with spaces.
    __cleat_mark D "$__cleat[status];${(j: :)@[2,-1]};${jobstates:+jobs};" $PWD
    __cleat_report_exports
    builtin read -r __cleat_release <$__cleat[channel].reply
    builtin return 0
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_install
    builtin return "${__cleat[status]}"
}
