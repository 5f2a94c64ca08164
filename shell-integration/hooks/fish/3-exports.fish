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
    # A trace would show the values.
    set -l fish_trace
    set -q CLEAT_SECRETS
    and __cleat_drop_secrets
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    test -p $__cleat_channel.exports
    or return 0
    # Each paragraph is a name and its values, quoted, one on each line. The umask is last.
    begin
        # A plainer name could hide one of them.
        for __cleat_name in (set --global --export --names)
            string escape -- $__cleat_name $$__cleat_name
            builtin echo
        end
        builtin printf 'umask\n%s\n\n\0' $umask
    end >$__cleat_channel.exports
end

# Runs after the start-up files. It removes the variables that were meant only for them, and brings
# back those of the previous shell.
function __cleat_settle_exports
    set -l fish_trace
    # A login shell's files have moved the system's folders ahead of these.
    if test -n "$CLEAT_PATH_FRONT"
        and not string match -qr -- ^(string escape --style=regex -- "$CLEAT_PATH_FRONT:") "$PATH:"
        set -gx PATH (string split : -- $CLEAT_PATH_FRONT) $PATH
    end
    set -eg CLEAT_PATH_FRONT
    set -g --unpath __cleat_startup_path "$PATH"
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
    # Joining the lines of a paragraph gives the arguments for `set`.
    set -l __cleat_lines (string replace --all --regex '\n(?!\n)' ' ' -- $__cleat_previous_exports)
    # The others stay meanwhile, since fish complains as soon as TERM is erased.
    set -l __cleat_names (string match --regex '\S+' -- $__cleat_lines)
    for __cleat_name in (set --global --export --names)
        builtin contains -- $__cleat_name $__cleat_names
        or set -eg $__cleat_name
    end 2>/dev/null
    for __cleat_line in $__cleat_lines
        if string match -qr '^ *umask ' -- $__cleat_line
            eval set -g $__cleat_line
        else if string match -qr '\S' -- $__cleat_line
            eval set -gx $__cleat_line 2>/dev/null
        end
    end
end

# Takes the variables that a new client has changed, from the daemon's pipe. `changes.rs` describes
# what is in it.
function __cleat_update_exports
    set -l fish_trace
    set -g __cleat_taken
    set -g __cleat_kept
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    for __cleat_attempt in 1 2 3
        test -p $__cleat_channel.update
        or break
        __cleat_take_changes <$__cleat_channel.update
        and break
    end 2>/dev/null
    # If the command kills this shell, the next must not get the old values back.
    __cleat_report_exports
    __cleat_name_variables "The shell has taken this client's changes to these variables" $__cleat_taken
    __cleat_name_variables "The shell keeps its own, and not this client's" $__cleat_kept
    set -e __cleat_taken
    set -e __cleat_kept
end

# Succeeds if it has read the whole list. A plainer name for a local could hide a client's variable.
function __cleat_take_changes
    set __cleat_kept
    while read -l __cleat_name __cleat_old __cleat_new __cleat_mention
        test -n "$__cleat_name"
        or return 0
        # `read` also gives a line that was cut short.
        test -n "$__cleat_mention"
        or break
        if test $__cleat_name = PATH
            and __cleat_extend_startup_path $__cleat_old $__cleat_new
            set -gx PATH $__cleat_startup_path
            set -a __cleat_taken PATH
        else if __cleat_variable_is $__cleat_name $__cleat_new
            continue
        else if __cleat_variable_is $__cleat_name $__cleat_old
            and __cleat_set_variable $__cleat_name $__cleat_new
            test $__cleat_mention = quiet
            or set -a __cleat_taken $__cleat_name
        else if test $__cleat_mention != quiet
            set -a __cleat_kept $__cleat_name
        end
    end
    return 1
end

# Prints the text of a value in the daemon's form. `string split0` keeps its lines together.
function __cleat_decode -a value
    builtin printf '%b\0' (string sub --start 2 -- $value) | string split0
end

# Succeeds if a variable is exported with a value in the daemon's form, or is as absent as that.
function __cleat_variable_is -a __cleat_name __cleat_value
    if test $__cleat_value = -
        not set -q $__cleat_name
    else
        set -qgx $__cleat_name
        and test "=$$__cleat_name" = =(__cleat_decode $__cleat_value)
    end
end

# Gives a variable a value in the daemon's form. It fails for one that is read-only.
function __cleat_set_variable -a __cleat_name __cleat_value
    if test $__cleat_value = -
        set -eg $__cleat_name
    else
        set -gx $__cleat_name (__cleat_decode $__cleat_value)
    end
end

# Succeeds if only the start-up files have changed PATH, by adding folders around the old client's.
# It then makes __cleat_startup_path the same around the new client's.
function __cleat_extend_startup_path -a old new
    test "$PATH" = "$__cleat_startup_path"
    and not builtin contains -- - $old $new
    and set -l extended (string replace --filter -- :(__cleat_decode $old): :(__cleat_decode $new): ":$PATH:")
    and set __cleat_startup_path (string sub --start 2 --end -1 -- "$extended")
end

# Gives a notice with the names that follow its text, if there are any.
function __cleat_name_variables -a text
    set -l names $argv[2..]
    if set -q names[31]
        set names $names[..30] and (builtin count $names[31..]) more
    end
    if set -q names[1]
        __cleat_notice "$text: $names."
    end
end

# Exports the command's secrets, from the daemon's pipe. `secrets.rs` describes what is in it. Their
# names go in an exported variable, so that a shell which `exec` starts can drop them too.
function __cleat_take_secrets
    set -l fish_trace
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    for __cleat_attempt in 1 2 3
        test -p $__cleat_channel.secrets
        or return 0
        while read -l __cleat_name __cleat_value __cleat_dot
            test -n "$__cleat_name"
            or return 0
            test -n "$__cleat_dot"
            or break
            set -qgx $__cleat_name
            and set -g __cleat_replaced_$__cleat_name $$__cleat_name
            set -gx CLEAT_SECRETS "$CLEAT_SECRETS $__cleat_name"
            __cleat_set_variable $__cleat_name $__cleat_value
        end <$__cleat_channel.secrets
        __cleat_drop_secrets
    end 2>/dev/null
end

# Removes them, and brings back the variables whose place they took.
function __cleat_drop_secrets
    for __cleat_name in (string split --no-empty ' ' -- "$CLEAT_SECRETS") CLEAT_SECRETS
        set -l __cleat_copy __cleat_replaced_$__cleat_name
        set -eg $__cleat_name
        set -q $__cleat_copy
        and set -gx $__cleat_name $$__cleat_copy
        set -eg $__cleat_copy
    end
end
