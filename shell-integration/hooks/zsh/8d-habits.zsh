# Names that are free in bash and taken in zsh.

# zsh ties each of these to a setting such as PATH. This holds the earlier values of those that the
# command uses as plain variables, as quoted words.
typeset -gAH __cleat_tied_values

# Succeeds if the command's code gives a single value to the variable $1.
__cleat_assigns() {
    __cleat_code_matches \
        "[[:blank:]](for|foreach|select) ([[:IDENT:]]## )#$1 " \
        "[[:blank:]]read ([^[:space:]]## )#${1}[[:space:]]" \
        "[[:blank:]]$1=[^(]"
}

__cleat_prepare_habits() {
    builtin local name
    __cleat_tied_values=()
    __cleat_mentions '(*path|fignore|psvar|prompt|status)(|=*)' || builtin return 0
    for name in path cdpath fpath manpath mailpath module_path fignore psvar prompt; do
        if __cleat_assigns $name; then
            __cleat_tied_values[$name]=${(P)name:+${(j: :)${(@qqqq)${(@P)name}}}}
        fi
    done
    ! __cleat_assigns status || __cleat_command[assigns_status]=yes
}

# Puts back each of those that the command has left with a single value, and says so.
__cleat_end_habits() {
    builtin local name earlier
    builtin local -a now
    for name earlier in "${(@kv)__cleat_tied_values}"; do
        now=("${(@P)name}")
        if (($#now <= 1)) && [[ ${now:+${(qqqq)now[1]}} != "$earlier" ]]; then
            if [[ ${(tP)name} == array* ]]; then
                builtin eval "$name=($earlier)"
            else
                builtin eval "$name=$earlier"
            fi
            __cleat_notice_tied_name $name
        elif [[ $name == path && $__cleat_command[status] == 127 ]]; then
            # It was local to a function, which then found no program.
            __cleat_notice_tied_name $name
        fi
    done
    __cleat_tied_values=()
    if [[ -n $__cleat_command[assigns_status] ]] && ((!$#__cleat_result)); then
        __cleat_notice 'In zsh `status` is read-only, and assigning to it ends the command.' \
            'Use another name for the variable.'
    fi
}

__cleat_notice_tied_name() {
    __cleat_notice "In zsh \`$1\` is another name for ${(U)1}, so the command changed that while" \
        'it ran. It has been put back. Use another name for the variable.'
}
