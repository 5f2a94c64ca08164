# The start and the end of a command.

# Reads the status before the command, and its text. The status of a failed redirection does not
# show the failure, so this empties a variable first and succeeds if that has been filled.
function __cleat_read_command
    set -g __cleat_status
    begin
        read -g --delimiter ' ' __cleat_status __cleat_request
        read -gz __cleat_text
    end <$__cleat_channel.command
    set -q __cleat_status[1]
end

# The run key. It takes the command from the daemon, and enters the line that runs it.
function __cleat_enter_run_line
    # The file goes with a daemon that crashes. The next brings it back, and sends a line.
    while not __cleat_read_command 2>/dev/null
        read -l release <$__cleat_channel.reply
        or builtin exit
    end
    # Plain words need nothing, and asking the line editor takes time.
    if not __cleat_is_plain; and string match -qr -- '[^\w ./-]' "$__cleat_text"
        __cleat_prepare_text
    end
    if string match -qr -- 'pipes|stdin' "$__cleat_request"
        __cleat_use_pipes
    end
    builtin commandline --replace -- '@RUN_LINE@'
    builtin commandline -f execute
end

# Succeeds if the command is *plain*: one program, with words that expand to nothing else. It cannot
# change anything in the shell.
function __cleat_is_plain
    set -e __cleat_was_plain
    set -l word '(?:[\w./%=:,+@-]|"[^"$\\\\\n]*"|\'[^\'\\\\\n]*\')++'
    string match -qr -- "^(?<__cleat_name>[\w./+-]++)(?: ++$word)*+ *+\z" "$__cleat_text"
    and not builtin functions --query -- $__cleat_name
    and begin
        builtin contains -- $__cleat_name echo printf pwd true false
        or begin
            command --query -- $__cleat_name
            and not builtin --query -- $__cleat_name
        end
    end
    and not string match -qr -- 'update|secrets' "$__cleat_request"
    and set -g __cleat_was_plain
    set -q __cleat_was_plain
end

function __cleat_use_pipes
    set -g __cleat_piped_text $__cleat_text
    set __cleat_text 'builtin eval $__cleat_piped_text </dev/null'
    if string match -q -- '*stdin*' "$__cleat_request"
        set __cleat_text 'builtin eval $__cleat_piped_text <$__cleat_channel.stdin'
    end
    if string match -q -- '*pipes*' "$__cleat_request"
        set __cleat_text $__cleat_text' >$__cleat_channel.stdout 2>$__cleat_channel.stderr'
    end
end

# Sends the start mark of the agent's command. Returns the status before the command.
function __cleat_begin
    if string match -q -- '*update*' "$__cleat_request"
        __cleat_update_exports
    end
    if string match -q -- '*secrets*' "$__cleat_request"
        __cleat_take_secrets
    end
    # The daemon notes the terminal's settings, to put them back after each command.
    if not set -q __cleat_settings_seen
        set -g __cleat_settings_seen
        __cleat_mark P settings
        read -l __cleat_release <$__cleat_channel.reply
    end
    __cleat_note_start agent
    __cleat_pagers_off
    __cleat_mark C
    return $__cleat_status
end

function __cleat_note_start -a origin
    set -g __cleat_running $origin
    if not builtin jobs --query
        set -g __cleat_stopped_jobs 0
    else if __cleat_has_newly_stopped_job
        __cleat_notice 'A background job has been stopped, as happens when it reads the terminal.' \
            '`jobs` shows which. Start it again with `</dev/null`.'
    end
end

# Ends the command, which has this status and then these pipeline's statuses. If the daemon has
# plain ones at once, it runs those too.
function __cleat_end
    __cleat_send_end_mark $argv
    while __cleat_take_next
        __cleat_begin
        builtin eval $__cleat_text
        __cleat_send_end_mark $status
    end
    return $__cleat_status
end

# Succeeds if the daemon has a command that can follow the last without a prompt, and takes it.
function __cleat_take_next
    test "$__cleat_reply" = next
    and set -q __cleat_was_plain
    and not __cleat_has_users_hooks
    and __cleat_read_command 2>/dev/null
    and __cleat_is_plain
    or begin
        __cleat_decline_next
        return 1
    end
    set -e __cleat_reply
    if string match -qr -- 'pipes|stdin' "$__cleat_request"
        __cleat_use_pipes
    end
end

# Says that the shell is going on to its prompt, if the daemon has asked it not to.
function __cleat_decline_next
    if string match -q -- '*next' "$__cleat_reply"
        __cleat_mark P declined ''
    end
    set -e __cleat_reply
end

# Succeeds if the user has hooks that run between commands. Only a command that is not plain can
# change the answer.
function __cleat_has_users_hooks
    if not set -q __cleat_hook_count
        builtin functions --handlers-type generic |
            string match -r -- '^fish_p(?:rompt|reexec|ostexec) (?!__(?:fish|cleat)_|fish_vi_cursor)' |
            builtin count | read -g __cleat_hook_count
    end
    test $__cleat_hook_count != 0
end

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
# Only the first call for a command counts.
function __cleat_send_end_mark -a command_status
    if __cleat_repair; or set -q __cleat_running
        set -e __cleat_running
        set -g __cleat_status $command_status
        set -l has_jobs
        if builtin jobs --query
            set has_jobs yes
            # fish leaves the status as it was when Ctrl-Z stops a command. Other shells give 148.
            if __cleat_has_newly_stopped_job
                set __cleat_status 148
            end
        end
        __cleat_mark D "$__cleat_status;$argv[2..];$has_jobs;" $PWD
        if not set -q __cleat_was_plain
            set -e __cleat_hook_count
            __cleat_report_exports
        end
        read -g __cleat_reply <$__cleat_channel.reply
    end
end
