# A *simple* command is a plain one that the daemon can recognise, since it expands nothing but file
# names. `plain.rs` says which those are. The hooks need not parse one, and that is most of their
# work for a quick command. These keys of __cleat_command are used:
#
#   names      the programs that the latest simple command runs
#   has_ended  set if the end mark has been sent from here

# Ends the command for which `eval` has left the status $1, if that takes no more than a mark.
# Succeeds if the daemon then has a simple command, and sends the start mark of that.
__cleat_go_on_to_simple() {
    builtin emulate -L zsh
    if [[ $__cleat[was_plain]:$__cleat_result[1] != inert:<0-127> ||
        -n $jobstates$CLEAT_SECRETS$__cleat_command[redirections] ]] ||
        ((ZSH_SUBSHELL || $#precmd_functions > 2 || ${+functions[precmd]})); then
        __cleat_command[status]=${__cleat_result[1]:-$1}
        builtin return 1
    fi
    __cleat+=(status $__cleat_result[1] last_argument "$__cleat_result[2]" running '')
    __cleat_command[has_ended]=yes
    # The directory cannot have changed, and is left out.
    builtin local mark=$'\e]133;%s;cleat='$cleat_shell[secret]$';%s\a' parts
    builtin printf $mark D "$__cleat[status];${(j: :)__cleat_result[3,-1]};;" >|/dev/tty
    builtin read -r '__cleat[reply]' <$__cleat[channel].reply
    [[ $__cleat[reply] == next ]] || builtin return
    # `(0)` splits at NUL. The first part is the status, a newline and the text.
    parts=(${(0)"$(<$__cleat[channel].command)"})
    [[ $parts[1] == $__cleat[status]$'\n'* && -n $parts[2] ]] || builtin return
    if [[ $parts[2] != "$__cleat_command[names]" ]]; then
        __cleat_are_programs ${(s: :)parts[2]} || builtin return
    fi
    # `eval` would flatten $pipestatus.
    __cleat_command=(
        names $parts[2]
        text ${parts[1]#*$'\n'}$'\n__cleat_result=($? "$_" "${pipestatus[@]}")'
    )
    __cleat+=(reply '' running agent)
    __cleat_result=()
    builtin printf $mark C '' >|/dev/tty
}

# Succeeds if each argument names a program or a harmless builtin, and no word can be an alias.
__cleat_are_programs() {
    builtin local name
    ((!$#galiases && !$#saliases)) || builtin return
    for name; do
        ((!${+aliases[$name]} && !${+functions[$name]} && !$reswords[(Ie)$name])) || builtin return
        [[ $name == (echo|printf|pwd|true|false|:) || -z $builtins[$name] ]] || builtin return
    done
}
