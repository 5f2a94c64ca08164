# Loads the user's .zshenv, and has the hooks installed once zsh has read the other start-up files.

__cleat_start() {
    {
        if [[ $PWD != "${__cleat[start_directory]}" ]]; then
            builtin cd -- "${__cleat[start_directory]}" >/dev/null
        fi
        [[ -z ${__cleat[previous_exports]} ]] || __cleat_restore_exports
        __cleat_pagers_off
        __cleat_wrap_traps
    } 2>/dev/null
    __cleat_last_precmd
}

# This runs just before the first prompt, and unlike a hook no start-up file overwrites it.
sched +0 __cleat_start

if [[ -o rcs && -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv"
fi
