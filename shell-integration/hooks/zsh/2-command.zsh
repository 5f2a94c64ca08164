# The agent's command, from its start mark to its end mark.
#
# Its text is evaluated at the top level, so that its declarations last. A *plain* command only runs
# programs, and needs no more than that. Any other is *supervised*, as 8-supervision.zsh describes.
# Its *code* is the text as zsh prints it: a statement on each line, with no aliases or comments.
# These keys of __cleat_command are used:
#
#   text     what `eval` gets: the command, with a little before and after it
#   status   a supervised command's status
#   redirections, piped_text  those to the daemon's pipes, if it has any, and what runs on them

# What the run line evaluates. The hooks' own output goes nowhere, and the command gets the terminal
# anew, so zsh undoes its `exec` redirections. An `always` block also runs after Ctrl-C, an error or
# `return`. The options are set here because a function's changes may be local to it.
#
# With the values below an interactive shell acts as `zsh -c` does, and lets bash's habits through.
typeset -gaH __cleat_run __cleat_run_more
() {
    builtin local set_options='options=(
        xtrace off notify off autocd off autoresume off printexitvalue off
        interactivecomments on pushdsilent on cdsilent on
        nomatch off equals off rmstarsilent on
    )'
    builtin local evaluate='
        \builtin eval -- "${__cleat_command[text]}" <>"${cleat_shell[terminal]}" >&0 2>&0'
    builtin local end='
        \__cleat_end $? && options=("${(@kv)cleat_options[@]}") cleat_options=()'
    __cleat_run=('{
        \__cleat_begin && '"$set_options $evaluate"'
    } always { '"$end"'
        [[ -z ${__cleat[is_next_wanted]-} ]] || \builtin eval "${__cleat_run_more[@]}"
    } >"/dev/null" 2>&1')
    # The same for each plain command that follows without a prompt, and the simple ones after it.
    __cleat_run_more=('while \__cleat_begin_next; do {
        '"$set_options $evaluate"'
        while \__cleat_go_on_to_simple $?; do '"$evaluate"'; done
    } always { '"$end"'; }; done')
}

# The earlier values of the options that last for one command. `unset -m '_*'` spares this name.
typeset -gAH cleat_options

# Saves the options that the run line sets.
__cleat_save_options() {
    cleat_options=(
        xtrace "${options[xtrace]-}" notify "${options[notify]-}" autocd "${options[autocd]-}"
        autoresume "${options[autoresume]-}" printexitvalue "${options[printexitvalue]-}"
        interactivecomments "${options[interactivecomments]-}"
        pushdsilent "${options[pushdsilent]-}" cdsilent "${options[cdsilent]-}"
        nomatch "${options[nomatch]-}" equals "${options[equals]-}"
        rmstarsilent "${options[rmstarsilent]-}" errexit off
    )
}

# Saves those that only a supervised command or its hooks can set.
__cleat_save_other_options() {
    builtin local name
    for name in verbose errreturn unset pipefail zle monitor cshjunkiehistory; do
        cleat_options[$name]=${options[$name]-}
    done
}

# Takes the command from the daemon, and sends the start mark. With an argument, it fails instead
# unless the command is plain.
__cleat_begin() {
    __cleat_save_options
    __cleat_result=()
    [[ -z ${__cleat[has_suspended_hooks]-} ]] || __cleat_resume_users_hooks
    __cleat_read_command
    # This needs the user's options.
    __cleat_parse "${__cleat_command[text]}"$'\n\n__cleat_end_of_text'
    __cleat_compose_text
    if [[ -z ${__cleat[was_plain]-} ]]; then
        if (($#)); then
            __cleat_command=()
            __cleat_mark P declined
            builtin return 1
        fi
        __cleat_save_other_options
    fi
    [[ -z ${__cleat_command[redirections]-} ]] || __cleat_use_pipes
    __cleat[running]=agent
    __cleat_pagers_off
    __cleat_mark C ''
}

# Does what the prompt would, apart from drawing, if the daemon has asked for that. It succeeds if
# the next command has then begun.
__cleat_begin_next() {
    [[ -n ${__cleat[is_next_wanted]-} ]] && ((ZSH_SUBSHELL == 0)) || builtin return
    __cleat[is_next_wanted]=
    if ((${#precmd_functions[@]} > 2 || ${+functions[precmd]})); then
        # The hooks may take long or ask something, and the daemon must be free to give up.
        __cleat_mark P declined
        __cleat_run_users_prompt_hooks <>"${cleat_shell[terminal]}" >&0 2>&0
        __cleat_report_exports
        __cleat_mark P ready
        __cleat_await_daemon && [[ ${__cleat[reply]} == next ]] || builtin return
        __cleat[reply]=
    fi
    __cleat_begin if-plain
}

__cleat_use_pipes() {
    __cleat_command[piped_text]="${__cleat_command[text]}"
    __cleat_command[text]='\builtin eval -- "${__cleat_command[piped_text]}"'
    __cleat_command[text]+="${__cleat_command[redirections]}"
}

# The file holds a status, perhaps some words, a newline, the text and a NUL.
__cleat_read_command() {
    builtin emulate -L zsh
    builtin local __cleat_text __cleat_heading __cleat_newline=$'\n'
    # The file goes with a daemon that crashes. The next brings it back, and sends a line.
    until __cleat_text=$(<$__cleat[channel].command) && [[ -n $__cleat_text ]]; do
        __cleat_await_daemon || builtin exit
    done
    # The names of a simple command's programs come last.
    [[ $__cleat_text[-1] == $'\0' ]] || __cleat_text=${__cleat_text%$'\0'*}$'\0'
    # A pattern is slow on a long text, so this one sees only the start.
    __cleat_heading=${${__cleat_text[1, 40]}%%$__cleat_newline*}
    __cleat_command=(text "${__cleat_text[$#__cleat_heading + 2, -2]}")
    __cleat[status]=${__cleat_heading%% *}
    case $__cleat_heading in
    *stdin*) __cleat_command[redirections]=' <"${cleat_shell[channel]}.stdin"' ;;
    *pipes*) __cleat_command[redirections]=' <"/dev/null"' ;;
    esac
    if [[ $__cleat_heading == *pipes* ]]; then
        __cleat_command[redirections]+=' >|"${cleat_shell[channel]}.stdout"'
        __cleat_command[redirections]+=' 2>|"${cleat_shell[channel]}.stderr"'
    fi
    [[ $__cleat_heading != *update* ]] || { __cleat_load && __cleat_update_exports; }
    [[ $__cleat_heading != *secrets* ]] || { __cleat_load && __cleat_take_secrets; }
    # The daemon notes the terminal's settings once, to put them back after each command.
    if [[ -z $__cleat[has_run_a_command] ]]; then
        __cleat[has_run_a_command]=yes
        __cleat_mark P settings
        __cleat_await_daemon
    fi
}

# Puts back what lasted for one command, and ends it. $1 is the status that `eval` left.
__cleat_end() {
    # After Ctrl-Z a copy of the shell goes on with the rest of the text, and must end with it.
    ((ZSH_SUBSHELL == 0)) || builtin return 0
    builtin emulate -L zsh
    [[ -n $__cleat_command[has_ended] ]] || __cleat_send_end_mark $1
    __cleat_command=()
    __cleat[is_next_wanted]=
    # A command that has been stopped shows as a job only once the run line is over.
    if [[ $__cleat[reply]:$__cleat[was_plain]:$__cleat[status] == next:inert:<0-127> ]]; then
        __cleat+=(reply '' is_next_wanted yes)
    elif [[ $__cleat[reply] == *next ]]; then
        __cleat[reply]=${__cleat[reply]%next}
        __cleat_mark P declined
    fi
    __cleat_expect_prompt
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    __cleat+=(
        status ${__cleat_command[status]:-${__cleat_result[1]:-$1}}
        last_argument "$__cleat_result[2]"
        running ''
    )
    [[ -z $__cleat_command[filter] ]] || __cleat_await_filter
    __cleat_command=()
    # NOTIFY has been off, and zsh would keep the jobs that have ended for ever.
    [[ -z $jobstates ]] || __cleat_forget_ended_jobs
    # `(j: :)` joins with spaces.
    __cleat_mark D "$__cleat[status];${(j: :)__cleat_result[3,-1]};${jobstates:+jobs};" $PWD
    [[ $__cleat[was_plain] == inert && -z $CLEAT_SECRETS ]] || __cleat_report_exports
    __cleat_await_daemon && ((1))
}

# Has zsh forget the jobs that have ended. Without MONITOR it does not announce them.
__cleat_forget_ended_jobs() {
    builtin setopt local_options no_monitor no_notify
    builtin jobs >/dev/null
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    builtin return "${__cleat[status]}"
}
