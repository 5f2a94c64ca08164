# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

# Sends the start mark of a typed command. $1 is the line as typed, and $3 as it will run.
__cleat_preexec() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    [[ $3 != *__cleat_run* ]] || builtin return 0
    __cleat[running]=typed
    # zsh prints PROMPT_EOL_MARK after a command, before any hook runs. A mark at its front keeps it
    # out of the command's output. `%{` and `%}` tell zsh that the mark takes no room.
    if [[ $PROMPT_EOL_MARK != *'133;E'* ]]; then
        builtin local output_end=$'%{\e]133;E;cleat='$__cleat[secret]$';\a%}'
        builtin typeset -g +x PROMPT_EOL_MARK=$output_end${PROMPT_EOL_MARK-%B%S%#%s%b}
    fi
    __cleat_mark T 'new;' "${1:-$3}"
}

# The first prompt hook. It ends a command that was typed.
__cleat_first_precmd() {
    { __cleat_end $? } 2>/dev/null
}

# The last prompt hook.
__cleat_last_precmd() {
    builtin unsetopt errexit
    __cleat_install
    { __cleat_mark A '' "$PWD" } 2>/dev/null
}

# The history hook, which keeps the run line out.
__cleat_keep_out_of_history() {
    [[ $1 == *__cleat_run* ]] || builtin return 0
    # A line that is refused lingers for the Up key. `fc -p` has it go to a new history list instead,
    # which zsh drops after this line. Status 2 means "in the list, and in no file". With status 1,
    # "refused", zsh would never free the entry.
    builtin fc -p
    builtin return 2
}

# Puts back the hooks and keys, which a start-up file or a command may have overwritten.
__cleat_install() {
    # The daemon's keys need the line editor. As in bash, jobs neither delay `exit` nor end with it.
    builtin setopt zle no_check_jobs no_hup
    () {
        builtin emulate -L zsh
        builtin setopt no_xtrace
        builtin typeset -ga precmd_functions preexec_functions zshaddhistory_functions zshexit_functions
        # `${list:#__cleat_*}` is the list without our own hooks.
        if [[ $precmd_functions[1] != __cleat_first_precmd ||
            $precmd_functions[-1] != __cleat_last_precmd ]]; then
            precmd_functions=(__cleat_first_precmd ${precmd_functions:#__cleat_*} __cleat_last_precmd)
        fi
        preexec_functions=(${preexec_functions:#__cleat_*} __cleat_preexec)
        zshaddhistory_functions=(__cleat_keep_out_of_history ${zshaddhistory_functions:#__cleat_*})
        zshexit_functions=(__cleat_report_exit ${zshexit_functions:#__cleat_*})
        builtin local number widget
        for number widget in 8 __cleat_enter_run_line 7 __cleat_set_line_aside 6 __cleat_put_line_back; do
            builtin zle -N $widget
            builtin bindkey -M main "\e[24;$number~" $widget
            builtin bindkey -M vicmd "\e[24;$number~" $widget
        done
    }
}
