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

# Runs after the start-up files. It removes the variables that were meant only for them, and brings
# back those of the previous shell.
__cleat_settle_exports() {
    builtin emulate -L zsh
    __cleat[startup_path]=$PATH
    # `(s: :)` splits at spaces.
    builtin unset ${(s: :)CLEAT_STARTUP_ONLY} CLEAT_STARTUP_ONLY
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

# Takes the variables that a new client has changed, from the daemon's pipe. `changes.rs` describes
# what is in it.
__cleat_update_exports() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local -a __cleat_taken __cleat_kept
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    repeat 3; do
        [[ -p $__cleat[channel].update ]] || builtin break
        __cleat_take_changes <$__cleat[channel].update && builtin break
    done 2>/dev/null
    # If the command kills this shell, the next must not get the old values back.
    __cleat_report_exports
    __cleat_name_variables "The shell has taken this client's changes to these variables" $__cleat_taken
    __cleat_name_variables "The shell keeps its own, and not this client's" $__cleat_kept
}

# Succeeds if it has read the whole list.
__cleat_take_changes() {
    builtin local IFS=' ' __cleat_name __cleat_old __cleat_new __cleat_mention __cleat_now
    __cleat_kept=()
    while builtin read -r __cleat_name __cleat_old __cleat_new __cleat_mention; do
        [[ -n $__cleat_name ]] || builtin return 0
        # `(g::)` turns the escapes into their bytes.
        __cleat_old=${(g::)__cleat_old}
        __cleat_new=${(g::)__cleat_new}
        __cleat_look_up_variable
        [[ $__cleat_name != PATH ]] || __cleat_extend_new_path
        if [[ $__cleat_now == "$__cleat_new" ]]; then
            builtin continue
        elif [[ $__cleat_now != "$__cleat_old" ]]; then
            [[ $__cleat_mention == quiet ]] || __cleat_kept+=($__cleat_name)
            builtin continue
        elif [[ $__cleat_new == - ]]; then
            builtin unset $__cleat_name
        else
            builtin typeset -gx "$__cleat_name$__cleat_new"
        fi
        [[ $__cleat_mention == quiet ]] || __cleat_taken+=($__cleat_name)
    done
    builtin return 1
}

# Sets __cleat_now to the variable's value in the daemon's form, or to `special` unless it is plain
# exported text. zsh would evaluate what is assigned to an integer.
__cleat_look_up_variable() {
    # `(P)` goes to the variable with that name, and `(t)` gives its type.
    case ${(tP)__cleat_name} in
    '') __cleat_now=- ;;
    *local* | *readonly*) __cleat_now=special ;;
    scalar*export*) __cleat_now="=${(P)__cleat_name}" ;;
    *) __cleat_now=special ;;
    esac
}

# If only the start-up files have changed PATH, by adding folders around the old client's, this
# adds the same around the new client's.
__cleat_extend_new_path() {
    builtin local now=":${__cleat_now#\=}:" old=":${__cleat_old#\=}:" new=":${__cleat_new#\=}:"
    if [[ $__cleat_now == "=$__cleat[startup_path]" && $now == *"$old"* && $new != :-: ]]; then
        __cleat[startup_path]=${${now/"$old"/$new}[2, -2]}
        __cleat_old=$__cleat_now
        __cleat_new="=$__cleat[startup_path]"
    fi
}

# Gives the notice $1 with the names $2..., if there are any.
__cleat_name_variables() {
    builtin local rest=
    if (($# > 31)); then
        rest=" and $(($# - 31)) more"
    fi
    if (($# > 1)); then
        __cleat_notice "$1: ${(j: :)@[2,31]}$rest."
    fi
}
