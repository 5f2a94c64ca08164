# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

# Sends the start mark of a typed command. $1 is the line as typed, and $3 as it will run.
__cleat_preexec() {
    [[ $3 == *__cleat_run* ]] || {
        builtin emulate -L zsh
        __cleat+=(running typed was_plain '')
        # zsh prints PROMPT_EOL_MARK after a command, before any hook runs. A mark at its front
        # keeps it out of the command's output. `%{` and `%}` tell zsh that the mark takes no room.
        if [[ $PROMPT_EOL_MARK != *'133;E'* ]]; then
            builtin local output_end=$'%{\e]133;E;cleat='$cleat_shell[secret]$';\a%}'
            builtin typeset -gH +x PROMPT_EOL_MARK=$output_end${PROMPT_EOL_MARK-%B%S%#%s%b}
        fi
        __cleat_mark T 'new;' "${1:-$3}"
        __cleat_release_builtins builtin
    } 2>/dev/null
}

# The first prompt hook. It ends a command that was typed, or whose end Ctrl-C has cut short.
__cleat_first_precmd() {
    { __cleat_end_line $? && ((1)); } 2>/dev/null
}

__cleat_end_line() {
    if ((${#cleat_options[@]})); then
        options=("${(@kv)cleat_options[@]}")
        cleat_options=()
    fi
    [[ -z ${__cleat[expects_prompt]-} ]] || builtin return 0
    __cleat_repair
    [[ -z ${__cleat[has_suspended_hooks]-} ]] || __cleat_resume_users_hooks
    [[ -z ${__cleat_command[supervised_text]-} ]] || __cleat_step __cleat_clean_up
    # A command that has removed the state has left `running` unset.
    if [[ -n ${__cleat[running]-typed} ]]; then
        __cleat_result=()
        __cleat_end "$1"
    fi
}

# The last prompt hook.
__cleat_last_precmd() {
    {
        [[ -n ${__cleat[was_plain]-} && ! -o errexit ]] || __cleat_prepare_prompt
        # A prompt hook such as direnv's exports variables.
        ((${#precmd_functions[@]} <= 2 && !${+functions[precmd]})) || __cleat_report_exports
        # The daemon has put the terminal's settings back. zsh would undo that with those that it
        # remembers, but it reads them anew after a foreground job.
        [[ -z ${__cleat[reply]-} ]] || (builtin :)
        __cleat+=(reply '' was_plain '' expects_prompt '')
        __cleat_mark A '' "${PWD-}"
    } 2>/dev/null && ((1))
}

# Runs the user's prompt hooks without a prompt. Each gets the latest command's status.
__cleat_run_users_prompt_hooks() {
    builtin local __cleat_hook
    for __cleat_hook in precmd "${(@)precmd_functions[@]:#__cleat_*}"; do
        if ((${+functions[$__cleat_hook]})); then
            __cleat_return "${__cleat[status]}" && ((1))
            "$__cleat_hook" && ((1))
        fi
    done
}

__cleat_prepare_prompt() {
    __cleat_repair
    builtin unsetopt errexit
    __cleat_install
    __cleat_bind_keys
    # TMOUT would log the shell out, unless it only drives a trap such as a prompt's clock.
    if ((${+TMOUT} && !${+functions[TRAPALRM]})); then
        builtin typeset -g +r TMOUT
        builtin unset TMOUT
    fi
}

# zsh skips our prompt hooks if one of the user's has an error, or empties the list. What `sched`
# has been given runs all the same, once the line editor waits.
__cleat_expect_prompt() {
    [[ -z $__cleat[expects_prompt] ]] || builtin return 0
    __cleat[expects_prompt]=yes
    if (($#precmd_functions != 2 || ${+functions[precmd]})); then
        builtin sched +0 '\__cleat_ensure_prompt'
    fi
}

__cleat_ensure_prompt() {
    { [[ -z ${__cleat[expects_prompt]-} ]] || __cleat_last_precmd; } 2>/dev/null
}

# The exit hook.
__cleat_on_exit() {
    {
        __cleat_repair
        __cleat_report_exit
    } 2>/dev/null && ((1))
}

# The history hook, which keeps the run line out. A line that is refused lingers for the Up key.
# `fc -p` has it go to a new history list instead, which zsh drops after this line. Status 2 means
# "in the list, and in no file". With status 1, "refused", zsh would never free the entry.
__cleat_keep_out_of_history() {
    [[ $1 == *__cleat_run* ]] || builtin return 0
    builtin fc -p
    builtin return 2 && ((1))
}

# The user's hooks that would be given the run line. They are set aside until it has been entered.
typeset -gaH __cleat_preexec_hooks __cleat_history_hooks __cleat_hook_functions

__cleat_suspend_users_hooks() {
    builtin emulate -L zsh
    [[ -z $__cleat[has_suspended_hooks] ]] || builtin return 0
    __cleat[has_suspended_hooks]=yes
    __cleat_preexec_hooks=($preexec_functions)
    __cleat_history_hooks=($zshaddhistory_functions)
    __cleat_hook_functions=(${(k)functions[preexec]} ${(k)functions[zshaddhistory]})
    preexec_functions=()
    zshaddhistory_functions=(__cleat_keep_out_of_history)
    ((!$#__cleat_hook_functions)) || builtin disable -f $__cleat_hook_functions
}

__cleat_resume_users_hooks() {
    builtin emulate -L zsh
    __cleat[has_suspended_hooks]=
    preexec_functions=($__cleat_preexec_hooks)
    zshaddhistory_functions=($__cleat_history_hooks)
    ((!$#__cleat_hook_functions)) || builtin enable -f $__cleat_hook_functions
}

# Puts back the hooks, which a start-up file or a command may have overwritten.
__cleat_install() {
    # The daemon's keys need the line editor. As in bash, jobs neither delay `exit` nor end with it.
    builtin setopt no_local_options zle no_check_jobs no_hup
    () {
        builtin emulate -L zsh
        builtin typeset -ga +r {precmd,preexec,zshaddhistory,zshexit}_functions
        # `${list:#__cleat_*}` is the list without our own hooks.
        if [[ $precmd_functions[1] != __cleat_first_precmd ||
            $precmd_functions[-1] != __cleat_last_precmd ]]; then
            precmd_functions=(__cleat_first_precmd ${precmd_functions:#__cleat_*})
            precmd_functions+=(__cleat_last_precmd)
        fi
        preexec_functions=(${preexec_functions:#__cleat_*} __cleat_preexec)
        zshaddhistory_functions=(__cleat_keep_out_of_history ${zshaddhistory_functions:#__cleat_*})
        zshexit_functions=(__cleat_on_exit ${zshexit_functions:#__cleat_*})
    }
}
