# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

# Writes them to the daemon's pipe as declarations, followed by a NUL.
__cleat_report_exports() {
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat_channel.exports ]] || builtin return 0
    {
        builtin export -p
        builtin printf '\0'
    } >|"$__cleat_channel.exports"
}

# Part of the exit trap. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    __cleat_mark X '' "${PWD-}" && __cleat_report_exports
}

# Makes way for the variables that the previous shell reported, which may have unset some.
__cleat_unset_exports() {
    builtin local name
    for name in $(builtin compgen -e); do
        if [[ $name != PWD ]]; then
            builtin unset "$name"
        fi
    done
} 2>/dev/null
