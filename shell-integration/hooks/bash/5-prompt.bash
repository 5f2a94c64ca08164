# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

__cleat_typing=("")              # set from the prompt until the run key, so a line is a typed one
__cleat_line_status=(0)          # the status that the prompt hooks were given
__cleat_has_prompt_hooks=("")    # set unless PROMPT_COMMAND is read-only
__cleat_installed_settings=("")  # the variables that hold the hooks, as they were last left
__cleat_next_history_number=("") # what a line that is typed at this prompt would get
__cleat_exports_may_change=("")  # set at the first prompt, and if the user has prompt hooks too

# The first prompt hook. It ends a command that was typed, or that was cut short.
__cleat_first() {
    {
        __cleat_line_status=$?
        if [[ ${__cleat_phase-} == ended && -z ${__cleat_saved_options-} ]]; then
            builtin return "$__cleat_line_status"
        fi
        # An unset variable in arithmetic drops the whole command. `bash -c` gives 127 for that.
        if [[ ${__cleat_phase-}:$__cleat_line_status == agent:1 && -o nounset ]]; then
            __cleat_line_status=127
        elif [[ ${__cleat_phase-}:$__cleat_line_status:$BASH_VERSINFO == agent:1:3 ]]; then
            # bash 3.2 gives 1 after Ctrl-C.
            __cleat_line_status=130
        fi
        [[ ${__cleat_phase-} == ended ]] || __cleat_leave "$__cleat_line_status"
    } 2>/dev/null
    __cleat_end
    # `__cleat_abandon` ends a command under the redirections that it was in.
    __cleat_restore_descriptors
    {
        [[ -z ${__cleat_was_abandoned-} ]] || __cleat_recover_from_trap
        __cleat_restore_options
        builtin return "$__cleat_status"
    } 2>/dev/null
}

# The last prompt hook.
__cleat_prompt() {
    [[ -n ${__cleat_was_plain-} && -z $__cleat_exports_may_change ]] || __cleat_prepare_prompt
    __cleat_was_plain=
    __cleat_phase=prompt
    # Without prompt hooks nothing would end a typed command, so none is announced.
    __cleat_typing=$__cleat_has_prompt_hooks
    __cleat_is_run_line=0
    __cleat_next_history_number=${HISTCMD-}
    __cleat_mark A '' "${PWD-}"
} 2>/dev/null

# Undoes what a command, a start-up file or another prompt hook may have done.
__cleat_prepare_prompt() {
    __cleat_reclaim_builtin
    builtin set +e
    # Ctrl-C may have cut the start-up files short.
    [[ -z ${CLEAT_STARTUP_ONLY-} ]] || __cleat_settle_exports
    __cleat_install
    [[ -n ${__cleat_exports_may_change-yes} ]] || builtin return 0
    # The start-up files export variables, and so does a prompt hook such as direnv's.
    __cleat_report_exports
    builtin local __cleat_others="${PROMPT_COMMAND[*]-}"
    __cleat_others=${__cleat_others#__cleat_first*:}
    [[ ${__cleat_others%__cleat_prompt} == *[![:space:]]* ]] || __cleat_exports_may_change=
}

# Sends the start mark of a typed command, from PS0. History holds the only copy of the text.
# If it did not grow, its last entry may be an older command, and the mark says so.
__cleat_announce() {
    [[ $__cleat_is_run_line == 0 ]] || builtin return 0
    builtin local entry freshness=old HISTTIMEFORMAT=''
    entry=$(builtin history 1)
    # An entry is its number, a `*` or a space, a space, and the text.
    if [[ $entry =~ ^\ *([0-9]+).\ (.*) ]]; then
        entry=${BASH_REMATCH[2]}
        # In bash 4, a prompt hook always finds 1 in HISTCMD.
        if [[ ${BASH_REMATCH[1]} == "$__cleat_next_history_number" &&
            $__cleat_next_history_number != 1 ]]; then
            freshness=new
        fi
    fi
    __cleat_mark T "$freshness;" "$entry"
} 2>/dev/null

# Succeeds if the variable named $1 is not read-only. Assigning to one that is would abort the hook.
__cleat_is_writable() {
    builtin local "$1"
}

# Puts the hooks back if a start-up file or a command has changed a variable that holds them.
__cleat_install() {
    [[ ${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS == \
        "${__cleat_installed_settings-}" ]] || __cleat_reinstall
    # It would end the shell while the agent thinks.
    [[ -z ${TMOUT-} ]] || builtin unset TMOUT || builtin :
}

__cleat_reinstall() {
    builtin local first='__cleat_first && \builtin :'
    __cleat_exports_may_change=yes
    if __cleat_is_writable PROMPT_COMMAND; then
        __cleat_has_prompt_hooks=yes
        # Each hook goes to its own end, and `:` takes the place of an earlier copy.
        if [[ ${PROMPT_COMMAND-} != "$first"* ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND-}
            PROMPT_COMMAND=$first$'\n'${PROMPT_COMMAND//"$first"/:}
        fi
        if ((__cleat_version >= 501)); then
            # It can be an array. This element outlives `PROMPT_COMMAND=text`, which sets the first.
            PROMPT_COMMAND[999]=__cleat_prompt
        elif [[ $PROMPT_COMMAND != *$'\n__cleat_prompt' ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND//__cleat_prompt/:}$'\n__cleat_prompt'
            # A nested shell would inherit it, and has no such functions.
            builtin export -n PROMPT_COMMAND
        fi
    else
        __cleat_has_prompt_hooks=
    fi
    # bash expands PS0 after it has read a line and before it runs it.
    if ((__cleat_version >= 404)) && [[ ${PS0-} != *__cleat_announce* ]]; then
        if builtin shopt -q promptvars && __cleat_is_writable PS0; then
            PS0=${PS0-}'${__cleat_typing:+$(__cleat_announce)}'
        fi
    fi
    # Keeps the run line out of the user's history.
    if [[ ${HISTIGNORE-} != *__cleat_runner* ]] && __cleat_is_writable HISTIGNORE; then
        HISTIGNORE=${HISTIGNORE:+$HISTIGNORE:}'*"$__cleat_runner"*'
    fi
    # The daemon's keys need a line editor.
    if [[ :$SHELLOPTS: != *:emacs:* && :$SHELLOPTS: != *:vi:* ]]; then
        builtin set -o emacs
    fi
    __cleat_installed_settings=${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS
} 2>/dev/null
