# Loads the full hooks into a zsh that has taken the place of the session's own shell. It is typed
# at the prompt, without these comments, so the start-up files have been read already.
#
# A backslash before a command gets past an alias.

if [[ -r @HOOK_FILE@ && -r @CHANNEL@.command ]]; then
    \builtin unset __cleat_text CLEAT_HOOK CLEAT_DIRECTORY
    [[ -z @DIRECTORY@ || $PWD == @DIRECTORY@ ]] || \builtin cd -- @DIRECTORY@ >/dev/null
    # The options go back when this function returns, `rcs` among them, which the hooks turn off.
    () {
        # The hooks are written to be read before the user's aliases and options exist.
        \builtin emulate -L zsh
        \builtin setopt no_aliases no_all_export no_warn_create_global no_local_traps
        # Keeps the lines that brought this text out of the history file.
        HISTORY_IGNORE="(*cleat[_=]*${HISTORY_IGNORE:+|$HISTORY_IGNORE})"
        [[ -z ${ZDOTDIR+set} ]] || CLEAT_ZDOTDIR=$ZDOTDIR
        CLEAT_CHANNEL=@CHANNEL@
        CLEAT_STARTUP=bare
        \builtin source @HOOK_FILE@
    }
else
    \builtin printf '\033]133;P;cleat=@SECRET@;@UNREACHABLE@\007'
fi
