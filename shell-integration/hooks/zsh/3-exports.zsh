# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

# Writes them to the daemon's pipe, one declaration on each line, followed by a NUL.
__cleat_report_exports() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat[channel].exports ]] || builtin return 0
    {
        builtin export -p
        builtin print -n '\0'
    } >|$__cleat[channel].exports
}

# The exit hook. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    if ((ZSH_SUBSHELL == 0)); then
        { __cleat_mark X '' "$PWD" && __cleat_report_exports } 2>/dev/null
    fi
}

# Replaces the exported variables with those that the previous shell reported.
__cleat_restore_exports() {
    builtin emulate -L zsh
    builtin local name directory=$PWD
    for name in ${(k)parameters[(R)*export*]}; do
        builtin typeset -g +x $name
        [[ $parameters[$name] == *(special|readonly)* ]] || builtin unset $name
    done
    for name in ${(f)__cleat[previous_exports]}; do
        builtin eval "${name/#typeset /typeset -g }"
    done
    # The previous shell's PWD is among them, and that directory may be gone.
    PWD=$directory
    __cleat[previous_exports]=
}
