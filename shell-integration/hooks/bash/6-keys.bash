# The keys that the daemon presses, which `shell.rs` names: `\e[24;8~` runs the command on offer,
# `\e[24;7~` sets a half-typed line aside, and `\e[24;6~` puts that back.

__cleat_saved_line=("")  # the person's half-typed line
__cleat_saved_cursor=(0) # where the cursor was in it

__cleat_insert_run_line() {
    __cleat_typing=
    READLINE_LINE='@RUN_LINE@'
} 2>/dev/null

__cleat_set_line_aside() {
    # bash 3 cannot reach the line, and says so.
    if ((__cleat_version < 400)); then
        __cleat_mark P ''
        builtin return
    fi
    __cleat_saved_cursor=$((${#__cleat_saved_line} + READLINE_POINT))
    __cleat_saved_line+=$READLINE_LINE
    READLINE_LINE=
    __cleat_mark P kept
} 2>/dev/null

__cleat_put_line_back() {
    READLINE_LINE=$__cleat_saved_line$READLINE_LINE
    READLINE_POINT=$__cleat_saved_cursor
    __cleat_saved_line=
} 2>/dev/null

# One key cannot both call a function and accept the line. So the run key is a macro that presses
# private keys: `\e[24;71~` prepares the line, and `\e[24;70~` accepts it.
__cleat_bind_keys() {
    builtin local keymap run_line='@RUN_LINE_AS_MACRO@'
    for keymap in emacs vi-insert vi-command; do
        builtin bind -m "$keymap" '"\e[24;70~": accept-line'
        builtin bind -m "$keymap" -x '"\e[24;7~": __cleat_set_line_aside'
        builtin bind -m "$keymap" -x '"\e[24;6~": __cleat_put_line_back'
        if ((__cleat_version >= 400)); then
            builtin bind -m "$keymap" -x '"\e[24;71~": __cleat_insert_run_line'
            builtin bind -m "$keymap" '"\e[24;8~": "\e[24;71~\e[24;70~"'
        else
            # bash 3 has no READLINE_LINE, so the macro clears the line and types the new one.
            builtin bind -m "$keymap" '"\e[24;71~": kill-whole-line'
            builtin bind -m "$keymap" '"\e[24;8~": "\e[24;71~'"$run_line"'\e[24;70~"'
        fi
    done
    # vi's command mode would take that typing for commands, so the macro leaves the mode first.
    if ((__cleat_version < 400)); then
        builtin bind -m vi-command '"\e[24;72~": vi-insertion-mode'
        builtin bind -m vi-command '"\e[24;8~": "\e[24;72~\e[24;8~"'
    fi
} 2>/dev/null
