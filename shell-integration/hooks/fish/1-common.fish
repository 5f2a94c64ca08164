# cleat's start-up file for fish is the files of this folder, joined in order. fish reads it after
# the user's own. docs/hooks.md describes the exchange with the daemon.
#
# An alias is a function in fish, and `builtin` gets past it. Command substitutions are slow in
# fish, so a plain command needs only one.
#
# The names `__cleat_begin`, `__cleat_text` and `__cleat_end` must never change. The daemon erases
# the line that holds them from the screen, also for shells that an earlier release started. It
# knows the hooks' other text by `cleat_`.
#
# The state is in these global variables:
#
#   __cleat_channel       how the paths of the daemon's three files start
#   __cleat_secret        goes in every mark, so that a program's output cannot forge one
#   __cleat_hook_file     the path of this file
#   __cleat_text          the agent's command
#   __cleat_request       words for what else the daemon wants done, which `shell.rs` describes
#   __cleat_piped_text    the agent's command, if it is to have the daemon's pipes
#   __cleat_bash_text     the agent's command, if it is to run in bash
#   __cleat_sourced_text  the agent's command, if it is to run from a file
#   __cleat_settings_seen set while the daemon knows the terminal's settings
#   __cleat_running       `agent` or `typed`; set only from a command's start mark to its end mark
#   __cleat_was_plain     set if the latest command is a plain one
#   __cleat_reply         the daemon's answer to the latest end mark
#   __cleat_hook_count    how many hooks the user has between commands, while that is known
#   __cleat_status        the status of the latest command
#   __cleat_line_statuses the status of the latest line, and then those of its last pipeline
#   __cleat_stopped_jobs  how many jobs were stopped when a command last began or ended
#   __cleat_user_hooks    not empty if the start-up files have prompt hooks of their own
#   __cleat_saved_line    the person's half-typed line
#   __cleat_saved_cursor  where the cursor was in it

# The file is read again if a command erases its functions, and then the state is still there.
if set -q CLEAT_CHANNEL
    set -g __cleat_channel $CLEAT_CHANNEL
    set -g __cleat_hook_file (status current-filename)
    # A start-up file may have changed directory.
    if test "$PWD" != "$CLEAT_DIRECTORY"
        builtin cd $CLEAT_DIRECTORY
    end
    set -e CLEAT_CHANNEL
    set -e CLEAT_DIRECTORY

    # The daemon's greeting: the secret, and up to a NUL what the shell before this one exported.
    begin
        read -g __cleat_secret
        read -gz __cleat_previous_exports
    end <$__cleat_channel.reply
end

# Brings the state back if a command has erased it, and then succeeds. `-V` gives a function its own
# copy of a variable.
function __cleat_repair -V __cleat_channel -V __cleat_secret -V __cleat_hook_file
    if set -qg __cleat_channel
        return 1
    end
    set -g __cleat_channel $__cleat_channel
    set -g __cleat_secret $__cleat_secret
    set -g __cleat_hook_file $__cleat_hook_file
    set -g __cleat_stopped_jobs 0
    set -g __cleat_status 0
    return 0
end

# Sends a mark. /dev/tty works wherever the output has been sent.
function __cleat_mark -a kind fields text
    # A trace would show the secret.
    set -l fish_trace
    # Percent-encodes what would end the mark, or be changed by the terminal.
    if string match -qr -- '[%[:cntrl:]]' "$text"
        set text (string escape --style=url -- "$text")
    end
    builtin printf '\e]133;%s;cleat=%s;%s%s\a' $kind $__cleat_secret "$fields" "$text" >/dev/tty
end

# Gives the session's clients a notice, which is the arguments joined by spaces.
function __cleat_notice
    __cleat_mark P 'notice;' "$argv"
end

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
function __cleat_pagers_off
    if test "@PAGERS_NOW@" != @PAGERS_OFF@
        for setting in @PAGERS@
            set -gx (string split = $setting)
        end
    end
end
