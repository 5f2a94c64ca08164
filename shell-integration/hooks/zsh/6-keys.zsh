# The widgets for the keys that the daemon presses, which `shell.rs` names. A dot before a widget's
# name calls zsh's own, whatever a plugin has put in its place.

# Binds the keys in every keymap, since a prompt may start in any. `.safe` cannot be changed.
__cleat_bind_keys() {
    builtin emulate -L zsh
    builtin local name
    for name in __cleat_enter_run_line __cleat_set_line_aside __cleat_put_line_back; do
        builtin zle -N $name
    done
    for name in ${keymaps:#(.safe|isearch|command|viopp|menuselect|listscroll)}; do
        builtin bindkey -M $name \
            '\e[24;8~' __cleat_enter_run_line \
            '\e[24;7~' __cleat_set_line_aside \
            '\e[24;6~' __cleat_put_line_back
    done
}

__cleat_enter_run_line() {
    if [[ $CONTEXT != start ]]; then
        # The line would continue somebody's unfinished command. The daemon presses the key again.
        builtin zle .send-break
        builtin return
    fi
    if ((${#preexec_functions[@]} + ${#zshaddhistory_functions[@]} > 2 ||
        ${+functions[preexec]} || ${+functions[zshaddhistory]})); then
        __cleat_suspend_users_hooks
    fi
    BUFFER='@RUN_LINE@'
    builtin zle .accept-line
}

# PREBUFFER holds the earlier lines of an unfinished command.
__cleat_set_line_aside() {
    builtin emulate -L zsh
    __cleat[saved_cursor]=$((${#__cleat[saved_line]} + ${#PREBUFFER} + CURSOR))
    __cleat[saved_line]+=$PREBUFFER$BUFFER
    BUFFER=
    __cleat_mark P kept
}

__cleat_put_line_back() {
    builtin emulate -L zsh
    BUFFER=$__cleat[saved_line]$BUFFER
    CURSOR=${__cleat[saved_cursor]:-0}
    __cleat[saved_line]=
}
