# The widgets for the keys that the daemon presses, which `shell.rs` names. A dot before a widget's
# name calls zsh's own, whatever a plugin has put in its place.

__cleat_enter_run_line() {
    if [[ $CONTEXT != start ]]; then
        # The line would continue somebody's unfinished command. The daemon presses the key again.
        builtin zle .send-break
        builtin return
    fi
    BUFFER='@RUN_LINE@'
    builtin zle .accept-line
}

# PREBUFFER holds the earlier lines of an unfinished command.
__cleat_set_line_aside() {
    __cleat[saved_cursor]=$((${#__cleat[saved_line]} + ${#PREBUFFER} + CURSOR))
    __cleat[saved_line]+=$PREBUFFER$BUFFER
    BUFFER=
    __cleat_mark P kept
}

__cleat_put_line_back() {
    BUFFER=${__cleat[saved_line]}$BUFFER
    CURSOR=${__cleat[saved_cursor]}
    __cleat[saved_line]=
}
