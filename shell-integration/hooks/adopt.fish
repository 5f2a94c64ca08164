# Loads the full hooks into a fish that has taken the place of the session's own shell. It is typed
# at the prompt, without these comments, so the start-up files have been read already.

if test -r @HOOK_FILE@ -a -r @CHANNEL@.command
    set -e CLEAT_HOOK
    set -g CLEAT_CHANNEL @CHANNEL@
    set -g CLEAT_DIRECTORY @DIRECTORY@
    test -n "$CLEAT_DIRECTORY"
    or set CLEAT_DIRECTORY $PWD
    builtin source @HOOK_FILE@
else
    builtin printf '\e]133;P;cleat=@SECRET@;@UNREACHABLE@\a'
end
