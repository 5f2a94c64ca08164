# A new client's variables, for a shell that it resumes, and a command's secrets. This is also read
# on first use.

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

# Exports the command's secrets, from the daemon's pipe. `secrets.rs` describes what is in it. Their
# names go in an exported variable, so that a shell which `exec` starts can drop them too.
__cleat_take_secrets() {
    builtin emulate -L zsh
    builtin setopt no_xtrace
    builtin local IFS=' ' __cleat_name __cleat_value __cleat_dot __cleat_now
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    repeat 3; do
        [[ -p $__cleat[channel].secrets ]] || builtin return 0
        builtin typeset -gaH __cleat_replaced_variables
        while builtin read -r __cleat_name __cleat_value __cleat_dot; do
            [[ -n $__cleat_dot ]] || builtin return 0
            __cleat_look_up_variable
            [[ $__cleat_now != '='* ]] || __cleat_replaced_variables+=("$__cleat_name$__cleat_now")
            builtin export CLEAT_SECRETS="$CLEAT_SECRETS $__cleat_name" "$__cleat_name${(g::)__cleat_value}"
        done <$__cleat[channel].secrets
        __cleat_drop_secrets
    done 2>/dev/null
}
