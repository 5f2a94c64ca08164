# Loads the full hooks into a bash that has taken the place of the session's own shell. It is typed
# at the prompt, without these comments, so the start-up files have been read already.
#
# A backslash before a command gets past an alias.
#
# shellcheck shell=bash disable=SC1001,SC1090,SC2034,SC2157,SC2164

if [[ -r @HOOK_FILE@ && -r @CHANNEL@.command ]]; then
    \builtin set +e
    # Deletes from history the lines that brought this text, of which there are only a few.
    for __cleat_line in 1 2 3 4 5 6 7 8; do
        __cleat_line=$(HISTTIMEFORMAT='' \builtin history 1)
        if [[ $__cleat_line =~ ^\ *([0-9]+).*cleat[_=] ]]; then
            \builtin history -d "${BASH_REMATCH[1]}"
        fi
    done
    \builtin unset __cleat_line __cleat_text CLEAT_HOOK CLEAT_DIRECTORY
    [[ -z @DIRECTORY@ || $PWD == @DIRECTORY@ ]] || \builtin cd -- @DIRECTORY@

    # The hooks are written to be read before the user's aliases and options exist.
    __cleat_restore="$(\builtin shopt -p expand_aliases || \builtin :); \\builtin set -${-//[^auv]/}B"
    \builtin shopt -u expand_aliases
    \builtin set +auv
    CLEAT_CHANNEL=@CHANNEL@
    CLEAT_STARTUP=bare
    \builtin . @HOOK_FILE@
    \builtin eval "$__cleat_restore"
    \builtin unset __cleat_restore
else
    \builtin printf '\033]133;P;cleat=@SECRET@;@UNREACHABLE@\007'
fi
