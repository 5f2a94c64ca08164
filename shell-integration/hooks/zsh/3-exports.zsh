# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

# Writes them to the daemon's pipe, one declaration on each line, followed by the umask and a NUL.
__cleat_report_exports() {
    builtin emulate -L zsh +o xtrace
    [[ -z $CLEAT_SECRETS ]] || __cleat_drop_secrets
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat[channel].exports ]] || builtin return 0
    {
        builtin export -p
        builtin print -n 'umask '
        builtin umask
        builtin print -n '\0'
    } >|$__cleat[channel].exports
}

# Part of the exit hook. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    if ((ZSH_SUBSHELL == 0)); then
        { __cleat_mark X '' "$PWD" && __cleat_report_exports } 2>/dev/null
    fi
}

# Runs after the start-up files. It removes the variables that were meant only for them, and brings
# back those of the previous shell.
__cleat_settle_exports() {
    builtin emulate -L zsh
    # A login shell's files have moved the system's folders ahead of these.
    if [[ -n $CLEAT_PATH_FRONT && $PATH: != "$CLEAT_PATH_FRONT":* ]]; then
        path=(${(s.:.)CLEAT_PATH_FRONT} $path)
    fi
    __cleat[startup_path]=$PATH
    # `(s: :)` splits at spaces.
    builtin unset ${(s: :)CLEAT_STARTUP_ONLY} CLEAT_STARTUP_ONLY CLEAT_PATH_FRONT
    [[ -z $__cleat[previous_exports] ]] || __cleat_restore_exports
}

# Replaces the exported variables with those that the previous shell reported. Each change searches
# the whole environment, so only the variables that differ are touched.
__cleat_restore_exports() {
    builtin emulate -L zsh
    builtin local __cleat_line __cleat_name __cleat_directory=$PWD
    builtin local -a __cleat_wanted __cleat_present __cleat_words
    # `(f)` splits at newlines, and `${one:|other}` is the elements of one that the other lacks.
    __cleat_wanted=(${(f)__cleat[previous_exports]})
    __cleat_present=(${(f)"$(builtin export -p)"})
    for __cleat_line in ${__cleat_present:|__cleat_wanted}; do
        # The name is the first word after `export` or `typeset` that is not a flag or its number.
        __cleat_words=(${=__cleat_line%%=*})
        __cleat_name=${__cleat_words[(rn:2:)[^-+0-9]*]}
        builtin typeset -g +x $__cleat_name
        [[ $parameters[$__cleat_name] == *(special|readonly)* ]] || builtin unset $__cleat_name
    done
    for __cleat_line in ${__cleat_wanted:|__cleat_present}; do
        # Without `-g` the variable would be local to this function.
        builtin eval "${__cleat_line/#typeset /typeset -g }"
    done
    # The previous shell's PWD is among them, and that directory may be gone.
    PWD=$__cleat_directory
    __cleat[previous_exports]=
}

# Removes the command's secrets, and brings back the variables whose place they took.
__cleat_drop_secrets() {
    # The command may have made one read-only.
    builtin typeset -g +r ${(s: :)CLEAT_SECRETS} CLEAT_SECRETS=$CLEAT_SECRETS
    builtin unset ${(s: :)CLEAT_SECRETS} CLEAT_SECRETS
    [[ -z $__cleat_replaced_variables ]] || builtin export "${__cleat_replaced_variables[@]}"
    builtin unset __cleat_replaced_variables
}
