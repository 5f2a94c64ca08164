# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.
#
# Each of bash's own ways to list variables takes a time that grows with the square of their number:
# `export -p` needs 0.1 s for 6,000. So past 1,000, their names come from a child process instead.

__cleat_may_have_many_exports=("") # set after a slow report, and for as long as there are many
__cleat_report_began=("")          # the time in microseconds

# Writes them to the daemon's pipe as declarations, followed by a NUL.
__cleat_report_exports() {
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat_channel.exports ]] || builtin return 0
    # Before bash 5 the clock has only seconds.
    __cleat_report_began=${EPOCHREALTIME-${SECONDS-}00000}
    {
        if [[ -z $__cleat_may_have_many_exports ]]; then
            builtin export -p
        else
            __cleat_print_many_exports
        fi
        builtin printf '\0'
    } >|"$__cleat_channel.exports"
    # Counting them takes a fork, which is worth it only if reports are slow. Without its last five
    # digits the clock ticks ten times a second, so a quick report hardly ever sees a tick.
    if [[ ${EPOCHREALTIME-${SECONDS-}00000} != "${__cleat_report_began%?????}"* ]]; then
        __cleat_may_have_many_exports=yes
    fi
}

__cleat_print_many_exports() {
    builtin local IFS=$'\n'
    # For a substitution in a command's arguments, bash brings its environment up to date before it
    # forks, and keeps that. For one in an assignment, the child would rebuild it every time.
    # shellcheck disable=SC2046
    builtin set -- $(__cleat_list_environment)
    if (($# > 1000)); then
        __cleat_bind_run_key_without_function
        # It fails on the variables that awk adds to its own environment, and prints the rest.
        builtin declare -p "$@" || builtin :
    else
        __cleat_may_have_many_exports=
        builtin export -p
    fi
}

# Prints the names in a child's environment, one on each line. That leaves out exported arrays, and
# exported names that have no value. `command -p awk` would have bash rebuild the environment.
__cleat_list_environment() {
    /usr/bin/awk 'BEGIN {
        for (name in ENVIRON)
            if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && name != "_")
                print name
    }' || builtin compgen -e
}

# Part of the exit trap. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    __cleat_mark X '' "${PWD-}" && __cleat_report_exports
}

# Runs after the start-up files, and removes the variables that were meant only for them.
__cleat_settle_exports() {
    builtin local IFS=' '
    # shellcheck disable=SC2086
    builtin unset -v ${CLEAT_STARTUP_ONLY-} CLEAT_STARTUP_ONLY || builtin :
} 2>/dev/null

# Makes way for the variables that the previous shell reported, which may have unset some.
__cleat_unset_exports() {
    builtin local IFS=$'\n' __cleat_name
    for __cleat_name in $(__cleat_list_environment); do
        if [[ $__cleat_name != PWD ]]; then
            builtin unset "$__cleat_name"
        fi
    done
} 2>/dev/null
