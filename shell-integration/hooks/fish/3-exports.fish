# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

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

# Runs after the start-up files. It removes the variables that were meant only for them, and brings
# back those of the previous shell.
function __cleat_settle_exports
    if set -q CLEAT_STARTUP_ONLY
        for __cleat_name in (string split --no-empty ' ' -- $CLEAT_STARTUP_ONLY) CLEAT_STARTUP_ONLY
            set -eg $__cleat_name
        end
    end
    if test -n "$__cleat_previous_exports"
        __cleat_restore_exports
    end
    set -e __cleat_previous_exports
end

# Replaces the exported variables with those that the previous shell reported. Some are read-only.
function __cleat_restore_exports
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
