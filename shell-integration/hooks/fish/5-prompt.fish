# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

# Sends the start mark of a typed command.
function __cleat_preexec --on-event fish_preexec -a line
    if not string match -q -- '*__cleat_begin*' $line
        set -e __cleat_was_plain
        __cleat_note_start typed
        __cleat_mark T 'new;' $line
    end
end

# Ends the output of a command that was typed or cut short. Its end mark waits for the prompt,
# because after `exit` there must be none.
function __cleat_postexec --on-event fish_postexec
    set -g __cleat_line_statuses $status $pipestatus
    if __cleat_repair
        set -g __cleat_running typed
    end
    if set -q __cleat_running
        # The daemon must have read what the command has put in the pipes.
        if test $__cleat_running = agent; and string match -q -- '*pipes*' "$__cleat_request"
            __cleat_mark P drain
            read -l __cleat_release <$__cleat_channel.reply
        end
        __cleat_mark E
        # At the end mark the terminal will be set up for the prompt, and not for a command.
        set -e __cleat_settings_seen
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
    __cleat_send_end_mark $__cleat_line_statuses
    __cleat_decline_next
    # A change of key bindings drops ours. Given only a key, `bind` succeeds if that is bound.
    builtin bind --silent -M "$fish_bind_mode" \e\[24\;8~ >/dev/null
    or __cleat_bind_keys
    # A prompt hook such as direnv's exports variables.
    if set -q __cleat_user_hooks[1]
        __cleat_report_exports
    end
    __cleat_mark A '' $PWD
end
