# The start and the end of a command. The agent's text is evaluated between them:
#
#   __cleat_begin    takes it from the daemon, and sends the start mark
#   __cleat_enter    gives it the `$?` and `$_` that the command before it left
#   __cleat_leave    notes how it ended
#   __cleat_end      undoes what lasts for one command, and sends the end mark
#   __cleat_finish   gets the shell ready for its prompt
#
# Ctrl-C skips the last three, and the first prompt hook then stands in for them. A plain command
# needs little of this, and `__cleat_begin` runs it at once.

# `agent` from the start mark of the agent's command, `prompt` from the prompt on, and otherwise
# `ended`. It is empty if the agent's command has unset it.
__cleat_phase=(ended)
__cleat_text=("")           # the agent's command
__cleat_needs=("")          # what the daemon has found that it needs, as words
__cleat_status=(0)          # the status of the latest command
__cleat_last_argument=("")  # its `$_`
__cleat_is_deferred=("")    # set while the command waits for the prompt hook to run it
__cleat_deferred_hook=("")  # PROMPT_COMMAND as it was until then
__cleat_has_jobs=("")       # set if there were background jobs when the latest command ended
__cleat_has_run_before=("") # set from the agent's first command on
__cleat_once=("")           # set while the loop around the command runs

# Succeeds if run.bash is to evaluate the command.
__cleat_begin() {
    __cleat_reclaim_builtin
    builtin local __cleat_request __cleat_names __cleat_prepared __cleat_release
    __cleat_read_command
    __cleat_pagers_off
    [[ -n ${__cleat_has_run_before-} ]] || __cleat_show_terminal_settings
    __cleat_take_command && builtin return
    while [[ ${__cleat_release-} == next && -z $__cleat_has_jobs ]] && __cleat_can_skip_prompt; do
        __cleat_release='' __cleat_was_plain=''
        __cleat_read_command
        __cleat_take_command && builtin return
    done
    __cleat_decline_next
    builtin return 1
}

# Succeeds if the next command can follow a plain one at once. Only the prompt can run the user's
# prompt hooks, and before bash 4.4 Ctrl-Z would leave the hooks' loops with the command's own.
__cleat_can_skip_prompt() {
    [[ -z $__cleat_exports_may_change ]] && ((__cleat_version >= 404))
}

# Says that the shell is going on to its prompt, if the daemon has asked it not to.
__cleat_decline_next() {
    [[ ${__cleat_release-} != *next ]] || __cleat_mark P declined
}

# Runs the command if it is plain. Otherwise it succeeds, unless that is left to the prompt hook.
__cleat_take_command() {
    __cleat_phase=agent
    if ! __cleat_is_plain >&2; then
        __cleat_prepare
        builtin return
    elif [[ $__cleat_request == *pipes* ]]; then
        __cleat_run_plain ' pipes' </dev/null >|"$__cleat_channel.stdout" \
            23>|"$__cleat_channel.stderr"
    else
        __cleat_run_plain ''
    fi
    builtin return 1
}

# Reads the command file. `bash_script` in the daemon describes its last three parts.
__cleat_read_command() {
    builtin local IFS=
    until {
        builtin read -r __cleat_request
        builtin read -r -d '' __cleat_text
        builtin read -r -d '' __cleat_names
        builtin read -r -d '' __cleat_prepared
        builtin read -r -d '' __cleat_needs || builtin :
    } <"$__cleat_channel.command"; do
        __cleat_await_daemon
    done
    __cleat_status=${__cleat_request%% *}
    [[ $__cleat_request != *update* ]] || __cleat_update_exports
    if [[ $__cleat_request == *secrets* ]]; then
        __cleat_take_secrets
        # The end of a plain command would not drop them.
        __cleat_names=
    elif [[ $__cleat_request == *stdin* ]]; then
        # A plain command would wait for the client before the start mark, and the client for that.
        __cleat_names=
    fi
}

# Gets ready for a command that is not plain, and succeeds unless it is left to the prompt hook.
__cleat_prepare() {
    __cleat_save_settings
    [[ $__cleat_request != *pipes* ]] || __cleat_has_pipes=yes
    [[ $__cleat_request != *stdin* ]] || __cleat_has_stdin=yes
    if [[ $__cleat_needs == *own-shell* ]]; then
        __cleat_prepare_for_own_shell
    elif [[ -n $__cleat_prepared && ! -o verbose ]] && __cleat_parses "$__cleat_prepared"; then
        __cleat_text=$__cleat_prepared
    else
        __cleat_prepare_unparsed_text
    fi
    __cleat_prepare_traps
    __cleat_failed_command=
    __cleat_ending_command=
    __cleat_pipeline=
    __cleat_choose_place
    __cleat_mark C ''
    [[ -z $__cleat_is_deferred ]]
}

# Has the daemon note the terminal's settings, which it puts back after each command. The line
# editor has settings of its own, so that cannot be done at the prompt.
__cleat_show_terminal_settings() {
    builtin local __cleat_release
    __cleat_has_run_before=yes
    __cleat_mark P settings
    builtin read -r __cleat_release <"$__cleat_channel.reply"
}

# Decides where the text is evaluated. Neither place is just like a script:
#
# - In run.bash, that file is on the call stack, bash reports each job that ends, and there is one
#   more loop for `break` to leave.
# - In a prompt hook, `return` fails, lines in a function count from its start, and programs that
#   have ended stay in the job list until the next prompt.
__cleat_choose_place() {
    __cleat_is_deferred=
    # TMOUT runs during prompt hooks, and is still set only if it is read-only.
    if [[ $__cleat_needs == *return* || -z ${__cleat_has_prompt_hooks-} || -n ${TMOUT-} ]]; then
        [[ $__cleat_needs != *call-stack* ]] || __cleat_notice "This command runs from a file \
of cleat's, which BASH_SOURCE and FUNCNAME include. Save it as a script to have them right."
    elif [[ $__cleat_needs == *call-stack* || $__cleat_needs == *no-loop* ]]; then
        __cleat_defer
    elif [[ $__cleat_needs != *line-numbers* && $__cleat_needs != *job-list* ]]; then
        [[ $__cleat_needs != *quiet-jobs* && -z ${__cleat_has_jobs-} ]] || __cleat_defer
    fi
}

# Has the prompt hook do as run.bash does, and then run the hooks whose place it has taken.
__cleat_defer() {
    # Assigning to LINENO has bash count the command's lines from 1.
    builtin local evaluate='\builtin eval -- "${__cleat_text:(LINENO = 1) - 1}"'
    [[ $__cleat_needs == *no-loop* ]] || evaluate="for __cleat_once in 1; do $evaluate; done"
    __cleat_is_deferred=yes
    __cleat_deferred_hook=${PROMPT_COMMAND-}
    PROMPT_COMMAND='__cleat_open_pipes; '
    PROMPT_COMMAND+='{ __cleat_enter "${__cleat_last_argument-}" && ((__cleat_true)); } 2>/dev/null'
    PROMPT_COMMAND+="; $evaluate"'; { __cleat_leave "$?"; } 2>/dev/null; __cleat_end with-errexit; '
    PROMPT_COMMAND+='__cleat_finish && ((__cleat_true)); \builtin eval -- "${PROMPT_COMMAND-}"'
}

# Returns the status of the command before. $1 is there to become `$_`.
__cleat_enter() {
    if [[ -n $__cleat_is_deferred ]]; then
        PROMPT_COMMAND=$__cleat_deferred_hook
    fi
    __cleat_enter_settings
    builtin return "$__cleat_status"
}

# Notes the command's status $1, and makes the shell safe for the hooks.
__cleat_leave() {
    [[ ${FUNCNEST-} != [1-9] ]] || FUNCNEST=
    __cleat_reclaim_builtin
    __cleat_leave_settings
    __cleat_status=${__cleat_failure:-$1}
    __cleat_is_deferred=
    __cleat_once=
    __cleat_reset_parser
}

# There are several ways to get here, since a command can skip any one of them, and only the first
# counts. It is never traced, and a script's exit trap needs its stderr. $1 is given where the
# error trap can run.
__cleat_end() {
    [[ ${__cleat_phase-} != ended ]] || builtin return 0
    [[ -z ${__cleat_is_script-} ]] || __cleat_run_exit_action "${1-}"
    __cleat_restore_descriptors
    __cleat_send_end_mark 2>/dev/null
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    if [[ ${__cleat_phase-} != prompt ]]; then
        __cleat_restore_traps
        __cleat_restore_separators
    fi
    builtin local __cleat_release
    __cleat_has_jobs=
    if __cleat_has_any_job || __cleat_filter_outlasts_command; then
        __cleat_has_jobs=yes
    fi
    __cleat_mark D "$__cleat_status;${__cleat_pipeline-};$__cleat_has_jobs;" "${PWD-}"
    __cleat_phase=ended
    __cleat_text=
    __cleat_failure=
    __cleat_pipeline=
    __cleat_is_script=
    __cleat_report_exports
    builtin read -r __cleat_release <"$__cleat_channel.reply"
    __cleat_decline_next
    builtin return 0
}

# Succeeds if there is a job, without a fork. It may print.
__cleat_has_any_job() {
    # `%%` is the current job. Asking for it has bash announce a stopped job a second time.
    if ((__cleat_version < 404)); then
        builtin kill -0 %%
        builtin return
    fi
    # In a prompt, this is the number of jobs.
    builtin local __cleat_count='\j'
    [[ ${__cleat_count@P} != 0 ]]
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    {
        # shellcheck disable=SC2319
        __cleat_line_status=$?
        [[ -z ${__cleat_was_plain-} ]] || builtin return "$__cleat_status"
        [[ -z ${__cleat_is_deferred-} ]] || builtin return 0
        # The command has used `return`.
        [[ ${__cleat_phase-} == ended ]] || __cleat_leave "$__cleat_line_status"
    } 2>/dev/null
    __cleat_end
    {
        __cleat_restore_options
        __cleat_install
        [[ -n $__cleat_has_prompt_hooks ]] || __cleat_prompt
        builtin return "$__cleat_status"
    } 2>/dev/null
}

# Ends the command with status $1, from any depth and from inside a trap.
__cleat_abandon() {
    {
        __cleat_failure=
        __cleat_pipeline=
        __cleat_leave "$1"
    } 2>/dev/null
    __cleat_end
    {
        __cleat_was_abandoned=yes
        __cleat_install
        [[ -n $__cleat_has_prompt_hooks ]] || __cleat_finish
        # When a builtin has too many arguments, bash drops all that it is doing and prompts again.
        builtin shift 0 0
    } 2>/dev/null
}
