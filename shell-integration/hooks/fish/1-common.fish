# cleat's start-up file for fish is the files of this folder, joined in order. fish reads it after
# the user's own. docs/shells.md describes the exchange with the daemon.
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
#   __cleat_text          the agent's command
#   __cleat_running       `agent` or `typed`; set only from a command's start mark to its end mark
#   __cleat_status        the status of the latest command
#   __cleat_line_statuses the status of the latest line, and then those of its last pipeline
#   __cleat_stopped_jobs  how many jobs were stopped when the command began
#   __cleat_saved_line    the person's half-typed line
#   __cleat_saved_cursor  where the cursor was in it

set -g __cleat_channel $CLEAT_CHANNEL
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

# Sends a mark. /dev/tty works wherever the output has been sent.
function __cleat_mark -a kind fields text
    # Percent-encodes what would end the mark, or be changed by the terminal.
    if string match -qr -- '[%[:cntrl:]]' "$text"
        set text (string escape --style=url -- "$text")
    end
    builtin printf '\e]133;%s;cleat=%s;%s%s\a' $kind $__cleat_secret "$fields" "$text" >/dev/tty
end

# Gives the session's clients a notice.
function __cleat_notice -a text
    __cleat_mark P 'notice;' "$text"
end

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
function __cleat_pagers_off
    if test "@PAGERS_NOW@" != @PAGERS_OFF@
        for setting in @PAGERS@
            set -gx (string split = $setting)
        end
    end
end
