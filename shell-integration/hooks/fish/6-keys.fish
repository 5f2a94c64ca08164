# What the daemon's keys do to the line. The run key is with the command's hooks.

# `shell.rs` names the keys.
function __cleat_bind_keys
    for mode in default insert visual replace replace_one $fish_bind_mode
        builtin bind -M $mode \e\[24\;8~ __cleat_enter_run_line
        builtin bind -M $mode \e\[24\;9~ __cleat_clear_line
        builtin bind -M $mode \e\[24\;7~ __cleat_set_line_aside
        builtin bind -M $mode \e\[24\;6~ __cleat_put_line_back
    end
end

# Does what Ctrl-C does in other shells: empties the line and marks a fresh prompt.
function __cleat_clear_line
    builtin commandline --replace ''
    builtin commandline -f cancel
    __cleat_mark A '' $PWD
end

function __cleat_set_line_aside
    set -l already_saved (string length -- "$__cleat_saved_line")
    set -g __cleat_saved_cursor (builtin math $already_saved + (builtin commandline --cursor))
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
