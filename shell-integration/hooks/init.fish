# cleat's start-up file for fish, read after the user's own. docs/shells.md describes the
# exchange with the daemon.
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

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
function __cleat_pagers_off
    if test "@PAGERS_NOW@" != @PAGERS_OFF@
        for setting in @PAGERS@
            set -gx (string split = $setting)
        end
    end
end

# Reads the status before the command, and its text. The status of a failed redirection does not
# show the failure, so this empties a variable first and succeeds if that has been filled.
function __cleat_read_command
    set -g __cleat_status
    begin
        read -g __cleat_status
        read -gz __cleat_text
    end <$__cleat_channel.command
    set -q __cleat_status[1]
end

# The run key. It takes the command from the daemon, and enters the line that runs it.
function __cleat_enter_run_line
    # The file goes with a daemon that crashes. The next brings it back, and sends a line.
    while not __cleat_read_command 2>/dev/null
        read -l release <$__cleat_channel.reply
        or exit
    end

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete, which the line editor can tell.
    if string match -q -- '*|*' "$__cleat_text"
        builtin commandline --replace -- "$__cleat_text"
        if builtin commandline --is-valid
            set __cleat_text "$__cleat_text"\n\n'__cleat_end $status $pipestatus'
        end
    end
    builtin commandline --replace -- '@RUN_LINE@'
    builtin commandline -f execute
end

# Sends the start mark of the agent's command. Returns the status before the command.
function __cleat_begin
    __cleat_note_start agent
    __cleat_pagers_off
    __cleat_mark C
    return $__cleat_status
end

function __cleat_note_start -a origin
    set -g __cleat_running $origin
    set -g __cleat_stopped_jobs 0
    if builtin jobs --query
        set __cleat_stopped_jobs (__cleat_count_stopped_jobs)
    end
end

function __cleat_count_stopped_jobs
    builtin jobs | string match -- '*'\t'stopped'\t'*' | builtin count
    # `count` fails when it counts nothing.
    return 0
end

# Sends the end mark for a status and then its pipeline's statuses, and waits until the daemon has
# thrown away input that the command left unread. Only the first call for a command counts.
function __cleat_end -a command_status
    if set -q __cleat_running
        set -e __cleat_running
        set -g __cleat_status $command_status
        set -l has_jobs
        if builtin jobs --query
            set has_jobs yes
            # fish leaves the status as it was when Ctrl-Z stops a command. Other shells give 148.
            if test (__cleat_count_stopped_jobs) -gt $__cleat_stopped_jobs
                set __cleat_status 148
            end
        end
        __cleat_mark D "$__cleat_status;$argv[2..];$has_jobs;" $PWD
        __cleat_report_exports
        read -l release <$__cleat_channel.reply
    end
    return $__cleat_status
end

function __cleat_report_exit --on-event fish_exit
    # Without a terminal the daemon has gone, and then nobody would read the pipe.
    test -t 0
    or return
    __cleat_mark X '' $PWD
    __cleat_report_exports
end

# Writes the exported variables to the daemon's pipe, for the shell that may replace this one.
function __cleat_report_exports
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    test -p $__cleat_channel.exports
    or return 0
    # Each paragraph is a name and its values, quoted, one on each line. A NUL ends the report.
    begin
        # A plainer name could hide one of them.
        for __cleat_name in (set --global --export --names)
            string escape -- $__cleat_name $$__cleat_name
            builtin echo
        end
        builtin printf '\0'
    end >$__cleat_channel.exports
end

# Sends the start mark of a typed command.
function __cleat_preexec --on-event fish_preexec -a line
    if not string match -q -- '*__cleat_begin*' $line
        __cleat_note_start typed
        __cleat_mark T 'new;' $line
    end
end

# Ends the output of a command that was typed or cut short. Its end mark waits for the prompt,
# because after `exit` there must be none.
function __cleat_postexec --on-event fish_postexec
    set -g __cleat_line_statuses $status $pipestatus
    if set -q __cleat_running
        __cleat_mark E
        # If no signal cut the run line short, `exit` did. fish refuses to exit while it has jobs,
        # so they are disowned, one for each turn of the loop.
        if test $__cleat_running = agent -a $__cleat_line_statuses[1] -lt 128
            while builtin jobs --query
                builtin disown 2>/dev/null
                or break
            end
        end
    end
end

function __cleat_prompt --on-event fish_prompt
    __cleat_end $__cleat_line_statuses
    # A change of key bindings drops ours, so they are made again. `shell.rs` names the keys.
    for mode in default insert visual replace replace_one
        builtin bind -M $mode \e\[24\;8~ __cleat_enter_run_line
        builtin bind -M $mode \e\[24\;9~ __cleat_clear_line
        builtin bind -M $mode \e\[24\;7~ __cleat_set_line_aside
        builtin bind -M $mode \e\[24\;6~ __cleat_put_line_back
    end
    __cleat_mark A '' $PWD
end

# Does what Ctrl-C does in other shells: empties the line and marks a fresh prompt.
function __cleat_clear_line
    builtin commandline --replace ''
    builtin commandline -f cancel
    __cleat_mark A '' $PWD
end

function __cleat_set_line_aside
    set -l already_saved (string length -- "$__cleat_saved_line")
    set -g __cleat_saved_cursor (math $already_saved + (builtin commandline --cursor))
    # `string collect` keeps several lines as one value.
    set -l line (builtin commandline | string collect --allow-empty)
    set -g __cleat_saved_line "$__cleat_saved_line$line"
    builtin commandline --replace ''
    __cleat_mark P kept
end

function __cleat_put_line_back
    builtin commandline --cursor 0
    builtin commandline --insert -- "$__cleat_saved_line"
    builtin commandline --cursor $__cleat_saved_cursor
    set -e __cleat_saved_line
end

# Replaces the exported variables with those that the previous shell reported. Some are read-only.
if test -n "$__cleat_previous_exports"
    for __cleat_name in (set --global --export --names)
        set -eg $__cleat_name
    end 2>/dev/null
    # Joining the lines of a paragraph gives the arguments for `set`.
    for __cleat_line in (string replace --all --regex '\n(?!\n)' ' ' -- $__cleat_previous_exports)
        if string match -qr '\S' -- $__cleat_line
            eval set -gx $__cleat_line 2>/dev/null
        end
    end
end
set -e __cleat_previous_exports
set -g __cleat_status 0
__cleat_pagers_off
