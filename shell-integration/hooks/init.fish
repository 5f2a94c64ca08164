# cleat's start-up file for fish, read after the user's own. docs/shells.md describes the
# exchange with the daemon. An alias is a function in fish, and `builtin` gets past it.

set -g __cleat_channel $CLEAT_CHANNEL
set -e CLEAT_CHANNEL
begin
    read -g __cleat_secret
    read -gz __cleat_exports
end <$__cleat_channel.reply

# Sends mark $kind. /dev/tty works wherever the output has been sent.
function __cleat_mark -a kind fields text
    builtin printf '\e]133;%s;cleat=%s;%s%s\a' $kind $__cleat_secret "$fields" \
        (string escape --style=url -- "$text") >/dev/tty
end

function __cleat_pagers_off
    if test "$PAGER$GIT_PAGER$MANPAGER" != catcatcat
        for setting in @PAGERS@
            set -gx (string split = $setting)
        end
    end
end

# Takes the command from the daemon and puts the line that runs it in the editor.
function __cleat_load
    begin
        read -g __cleat_status
        read -gz __cleat_text
    end <$__cleat_channel.command

    # `eval` flattens $pipestatus, so the end hook goes inside the text. That is only safe when
    # the text is complete.
    if string match -q -- '*|*' "$__cleat_text"
        commandline --replace -- "$__cleat_text"
        if commandline --is-valid
            set __cleat_text "$__cleat_text"\n\n'__cleat_end $status $pipestatus'
        end
    end
    commandline --replace -- '@LINE@'
    commandline -f execute
end

# Sends the start mark. Returns the status before the command.
function __cleat_begin
    set -g __cleat_open yes
    __cleat_pagers_off
    __cleat_mark C
    return $__cleat_status
end

# Sends the end mark for a status and its pipeline's, then waits until the daemon has thrown
# away input that the command left unread.
function __cleat_end -a result
    if set -q __cleat_open
        set -e __cleat_open
        set -g __cleat_status $result
        set -l jobs
        jobs --query; and set jobs jobs
        __cleat_mark D "$result;$argv[2..];$jobs;" $PWD
        __cleat_report_exports
        read -l released <$__cleat_channel.reply
    end
    return $__cleat_status
end

function __cleat_report_exports --on-event fish_exit
    for name in (set --global --export --names)
        builtin printf '%s ' set -gx $name (string escape -- $$name)
        builtin printf '\n'
    end | read -lz exports
    builtin printf '%s\0' "$exports" >$__cleat_channel.exports
end

# Sends the start mark of a typed command.
function __cleat_preexec --on-event fish_preexec
    if not string match -q -- '*__cleat_begin*' $argv[1]
        set -g __cleat_open yes
        __cleat_mark T 'new;' $argv[1]
    end
end

# Ends a command that was typed, or that Ctrl-C cut short.
function __cleat_postexec --on-event fish_postexec
    __cleat_end $status $pipestatus
end

function __cleat_prompt --on-event fish_prompt
    for mode in default insert visual replace replace_one
        bind -M $mode \e\[24\;8~ __cleat_load
        bind -M $mode \e\[24\;9~ __cleat_clear
    end
    __cleat_mark A '' $PWD
end

# Does what Ctrl-C does in other shells: empties the line and marks a fresh prompt.
function __cleat_clear
    commandline --replace ''
    commandline -f cancel
    __cleat_mark A '' $PWD
end

if test -n "$__cleat_exports"
    for name in (set --global --export --names)
        set -eg $name
    end 2>/dev/null
    for line in (string split \n -- $__cleat_exports)
        eval $line 2>/dev/null
    end
end
set -e __cleat_exports
set -g __cleat_status 0
__cleat_pagers_off
