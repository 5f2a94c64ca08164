# Loads the user's .zshenv, and has the hooks installed once zsh has read the other start-up files.

__cleat_start() {
    {
        if [[ ${PWD-} != "${cleat_shell[start_directory]}" ]]; then
            builtin cd -- "${cleat_shell[start_directory]}" >/dev/null
        fi
        __cleat_settle_exports
        __cleat_pagers_off
        __cleat[running]=
        [[ -e ${__cleat[channel]}.command ]] || __cleat_await_daemon
        # The command file is free until the first prompt, and using it saves a fork.
        builtin trap >|"${__cleat[channel]}.command"
        if [[ $(<"${__cleat[channel]}.command") == *DEBUG* ]] && __cleat_load; then
            __cleat_step __cleat_wrap_traps
        fi
        __cleat_report_exports
        __cleat_last_precmd
    } 2>/dev/null && ((1))
}

if [[ -n ${__cleat[is_new]-} ]]; then
    __cleat[is_new]=
    # This runs just before the first prompt, and unlike a hook no start-up file overwrites it. `$0`
    # becomes what it is under `zsh -c`, so that `dirname "$0"` leads to the current directory.
    builtin sched +0 '((${+functions[__cleat_start]})) || {'"${__cleat[load]}"'
        }
        \__cleat_repair; \__cleat_start; [[ -o posix_argzero ]] || 0=${0:t}'

    if [[ -o rcs && -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
        builtin source "${ZDOTDIR-$HOME}/.zshenv"
    fi
    # The rest is read on first use, since it would slow every start.
    __cleat_claim_builtins
    builtin return 0
fi
