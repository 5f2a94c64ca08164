# cleat's start-up file for fish, read after the user's own. docs/shells.md describes the
# exchange with the daemon. An alias is a function in fish, and `builtin` gets past it.
# Command substitutions are slow in fish, so a plain command needs only one.

set -g __cleat_channel $CLEAT_CHANNEL
# A start-up file may have changed directory.
test "$PWD" = "$CLEAT_DIRECTORY"; or builtin cd $CLEAT_DIRECTORY
set -e CLEAT_CHANNEL
set -e CLEAT_DIRECTORY
begin
    read -g __cleat_secret
    read -gz __cleat_exports
end <$__cleat_channel.reply

# Sends mark $kind. /dev/tty works wherever the output has been sent.
function __cleat_mark -a kind fields text
    if string match -qr -- '[%[:cntrl:]]' "$text"
        set text (string escape --style=url -- "$text")
    end
    builtin printf '\e]133;%s;cleat=%s;%s%s\a' $kind $__cleat_secret "$fields" "$text" >/dev/tty
end

function __cleat_pagers_off
    if test "@PAGERS_NOW@" != @PAGERS_OFF@
        for setting in @PAGERS@
            set -gx (string split = $setting)
        end
    end
end

# Succeeds if the command file could be read. A failed redirection's own status does not tell.
function __cleat_take
    set -g __cleat_status
    begin
        read -g __cleat_status
        read -gz __cleat_text
    end <$__cleat_channel.command
    set -q __cleat_status[1]
end

# Takes the command from the daemon and puts the line that runs it in the editor.
function __cleat_load
    # The file goes with a daemon that crashes. The next brings it back, and sends a line.
    while not __cleat_take 2>/dev/null
        read -l released <$__cleat_channel.reply; or exit
    end

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete.
    if string match -q -- '*|*' "$__cleat_text"
        builtin commandline --replace -- "$__cleat_text"
        if builtin commandline --is-valid
            set __cleat_text "$__cleat_text"\n\n'__cleat_end $status $pipestatus'
        end
    end
    builtin commandline --replace -- '@LINE@'
    builtin commandline -f execute
end

# Sends the start mark. Returns the status before the command.
function __cleat_begin
    __cleat_open agent
    __cleat_pagers_off
    __cleat_mark C
    return $__cleat_status
end

function __cleat_open -a giver
    set -g __cleat_open $giver
    set -g __cleat_stopped 0
    builtin jobs --query; and set __cleat_stopped (__cleat_count_stopped)
end

function __cleat_count_stopped
    builtin jobs | string match -- '*'\t'stopped'\t'*' | builtin count
    return 0
end

# Sends the end mark for a status and its pipeline's, then waits until the daemon has thrown
# away input that the command left unread.
function __cleat_end -a result
    if set -q __cleat_open
        set -e __cleat_open
        set -g __cleat_status $result
        set -l jobs
        if builtin jobs --query
            set jobs jobs
            # fish leaves the status as it was when Ctrl-Z stops a command.
            if test (__cleat_count_stopped) -gt $__cleat_stopped
                set __cleat_status 148
            end
        end
        __cleat_mark D "$__cleat_status;$argv[2..];$jobs;" $PWD
        __cleat_report_exports
        read -l released <$__cleat_channel.reply
    end
    return $__cleat_status
end

# Without a terminal the daemon has gone, and then nobody would read the pipe.
function __cleat_exiting --on-event fish_exit
    test -t 0; or return
    __cleat_mark X '' $PWD
    __cleat_report_exports
end

function __cleat_report_exports
    # Keeps the variables from landing in a new file, once the daemon has removed the pipe.
    test -p $__cleat_channel.exports; or return 0
    # Each paragraph is a name and its values, quoted, one on each line.
    begin
        for name in (set --global --export --names)
            string escape -- $name $$name
            builtin echo
        end
        builtin printf '\0'
    end >$__cleat_channel.exports
end

# Sends the start mark of a typed command.
function __cleat_preexec --on-event fish_preexec
    if not string match -q -- '*__cleat_begin*' $argv[1]
        __cleat_open person
        __cleat_mark T 'new;' $argv[1]
    end
end

# Ends the output of a command that was typed or cut short. Its end mark waits for the prompt,
# because after `exit` there must be none.
function __cleat_postexec --on-event fish_postexec
    set -g __cleat_result $status $pipestatus
    if set -q __cleat_open
        __cleat_mark E
        # What cuts a line short without a signal is `exit`, which fish refuses while it has jobs.
        if test $__cleat_open = agent -a $__cleat_result[1] -lt 128
            while builtin jobs --query; and builtin disown 2>/dev/null
            end
        end
    end
end

function __cleat_prompt --on-event fish_prompt
    __cleat_end $__cleat_result
    for mode in default insert visual replace replace_one
        builtin bind -M $mode \e\[24\;8~ __cleat_load
        builtin bind -M $mode \e\[24\;9~ __cleat_clear
        builtin bind -M $mode \e\[24\;7~ __cleat_set_aside
        builtin bind -M $mode \e\[24\;6~ __cleat_give_back
    end
    __cleat_mark A '' $PWD
end

# Does what Ctrl-C does in other shells: empties the line and marks a fresh prompt.
function __cleat_clear
    builtin commandline --replace ''
    builtin commandline -f cancel
    __cleat_mark A '' $PWD
end

function __cleat_set_aside
    set -g __cleat_point (math (string length -- "$__cleat_aside") + (builtin commandline --cursor))
    set -g __cleat_aside "$__cleat_aside"(builtin commandline | string collect --allow-empty)
    builtin commandline --replace ''
    __cleat_mark P kept
end

function __cleat_give_back
    builtin commandline --cursor 0
    builtin commandline --insert -- "$__cleat_aside"
    builtin commandline --cursor $__cleat_point
    set -e __cleat_aside
end

if test -n "$__cleat_exports"
    for name in (set --global --export --names)
        set -eg $name
    end 2>/dev/null
    for line in (string replace --all --regex '\n(?!\n)' ' ' -- $__cleat_exports)
        string match -qr '\S' -- $line; and eval set -gx $line 2>/dev/null
    end
end
set -e __cleat_exports
set -g __cleat_status 0
__cleat_pagers_off
