# The keys that the daemon presses, which `shell.rs` names: `\e[24;8~` runs the command on offer,
# `\e[24;7~` sets a half-typed line aside, and `\e[24;6~` puts that back.

__cleat_saved_line=("")  # the person's half-typed line
__cleat_saved_cursor=(0) # where the cursor was in it

# Element 1 is the run line. __cleat_bind_run_key_without_function explains that, and the other two.
__cleat_run_line=("" '@RUN_LINE@')
__cleat_is_run_line=(0)         # 1 from the rebound run key until the next prompt
__cleat_run_key_is_rebound=("") # set once that function has done its work

builtin readonly __cleat_run_line

__cleat_insert_run_line() {
    __cleat_typing=
    READLINE_LINE=${__cleat_run_line[1]}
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
    if ((__cleat_version < 400)); then
        __cleat_bind_keys_for_bash_3
        builtin return
    fi
    builtin local keymap
    for keymap in emacs vi-insert vi-command; do
        builtin bind -m "$keymap" '"\e[24;70~": accept-line'
        builtin bind -m "$keymap" -x '"\e[24;7~": __cleat_set_line_aside'
        builtin bind -m "$keymap" -x '"\e[24;6~": __cleat_put_line_back'
        builtin bind -m "$keymap" -x '"\e[24;71~": __cleat_insert_run_line'
        builtin bind -m "$keymap" '"\e[24;8~": "\e[24;71~\e[24;70~"'
    done
} 2>/dev/null

# bash 3 has no READLINE_LINE, so the run key clears the line and types the new one. Its private
# keys start with Ctrl-^: Esc in a macro would leave vi's insert mode, and a key that calls a
# function can have only two bytes.
__cleat_bind_keys_for_bash_3() {
    builtin local keymap run_line='@RUN_LINE_AS_MACRO@' insert=
    for keymap in emacs vi-insert vi-command; do
        # vi's command mode would take the typing for commands.
        [[ $keymap != vi-command ]] || insert='\C-^i'
        builtin bind -m "$keymap" '"\C-^i": vi-insertion-mode'
        builtin bind -m "$keymap" '"\C-^k": kill-whole-line'
        builtin bind -m "$keymap" '"\C-^m": accept-line'
        builtin bind -m "$keymap" -x '"\C-^s": __cleat_set_line_aside'
        builtin bind -m "$keymap" '"\e[24;7~": "\C-^s"'
        builtin bind -m "$keymap" '"\e[24;8~": "'"$insert"'\C-^k'"$run_line"'\C-^m"'
    done
}

# A key that calls a function has bash rebuild its environment for the next child process, which is
# slow with many exported variables. So this makes the run key type an expansion instead, and have
# the line editor expand it. That gives the run line, and its subscript sets a flag on the way.
__cleat_bind_run_key_without_function() {
    # bash 3's run key calls none as it is.
    if [[ -n $__cleat_run_key_is_rebound ]] || ((__cleat_version < 400)); then
        builtin return 0
    fi
    __cleat_run_key_is_rebound=yes
    builtin local keymap index typing='' text='"${__cleat_run_line[__cleat_is_run_line=1]}"'
    # Each character is quoted, since the user may have bound it, as to add a closing bracket.
    for ((index = 0; index < ${#text}; index++)); do
        typing+='\e[24;74~'${text:index:1}
    done
    typing=${typing//'"'/'\x22'}
    for keymap in emacs vi-insert; do
        builtin bind -m "$keymap" '"\e[24;73~": kill-whole-line'
        builtin bind -m "$keymap" '"\e[24;74~": quoted-insert'
        builtin bind -m "$keymap" '"\e[24;75~": shell-expand-line'
        builtin bind -m "$keymap" '"\e[24;8~": "\e[24;73~'"$typing"'\e[24;75~\e[24;70~"'
    done
    # vi's command mode would take the typing for commands, so the run key leaves that mode first.
    builtin bind -m vi-command '"\e[24;72~": vi-insertion-mode'
    builtin bind -m vi-command '"\e[24;8~": "\e[24;72~\e[24;8~"'
} 2>/dev/null
