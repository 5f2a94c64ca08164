# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.
#
# Each of bash's own ways to list variables takes a time that grows with the square of their number:
# `export -p` needs 0.1 s for 6,000. So past 1,000, their names come from a child process instead.

__cleat_may_have_many_exports=("") # set after a slow report, and for as long as there are many
__cleat_report_began=("")          # the time in microseconds
__cleat_startup_path=("")          # PATH as the start-up files left it

# Writes them to the daemon's pipe as declarations, followed by the umask and a NUL.
__cleat_report_exports() {
    [[ -z ${CLEAT_SECRETS-} ]] || __cleat_drop_secrets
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
        builtin umask -p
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
    # A login shell's files have moved the system's folders ahead of these.
    if [[ -n ${CLEAT_PATH_FRONT-} && ${PATH-}: != "$CLEAT_PATH_FRONT":* ]]; then
        PATH=$CLEAT_PATH_FRONT${PATH:+:$PATH}
    fi
    __cleat_startup_path=${__cleat_startup_path:-${PATH-}}
    # shellcheck disable=SC2086
    builtin unset -v ${CLEAT_STARTUP_ONLY-} CLEAT_STARTUP_ONLY CLEAT_PATH_FRONT || builtin :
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

# Takes the variables that a new client has changed, from the daemon's pipe. `changes.rs` describes
# what is in it.
__cleat_update_exports() {
    builtin local -a __cleat_taken __cleat_kept
    # With an empty IFS, bash 3.2 would run the names together.
    builtin local IFS=' ' __cleat_attempt
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    for __cleat_attempt in 1 2 3; do
        [[ -p $__cleat_channel.update ]] || builtin break
        __cleat_take_changes <"$__cleat_channel.update" && builtin break
    done
    # If the command kills this shell, the next must not get the old values back.
    __cleat_report_exports
    __cleat_name_variables "The shell has taken this client's changes to these variables" \
        ${__cleat_taken[@]+"${__cleat_taken[@]}"}
    __cleat_name_variables "The shell keeps its own, and not this client's" \
        ${__cleat_kept[@]+"${__cleat_kept[@]}"}
} 2>/dev/null

# Succeeds if it has read the whole list.
__cleat_take_changes() {
    builtin local IFS=' ' __cleat_name __cleat_old __cleat_new __cleat_mention __cleat_now
    __cleat_kept=()
    while builtin read -r __cleat_name __cleat_old __cleat_new __cleat_mention; do
        [[ -n $__cleat_name ]] || builtin return 0
        builtin printf -v __cleat_old %b "$__cleat_old"
        builtin printf -v __cleat_new %b "$__cleat_new"
        __cleat_look_up_variable
        [[ $__cleat_name != PATH ]] || __cleat_extend_new_path
        # `[[` would ignore case under `nocasematch`.
        if builtin test "$__cleat_now" = "$__cleat_new"; then
            builtin continue
        elif builtin test "$__cleat_now" != "$__cleat_old"; then
            [[ $__cleat_mention == quiet ]] || __cleat_kept+=("$__cleat_name")
            builtin continue
        elif [[ $__cleat_new == - ]]; then
            builtin unset -v "$__cleat_name"
        else
            builtin export "$__cleat_name$__cleat_new"
        fi
        [[ $__cleat_mention == quiet ]] || __cleat_taken+=("$__cleat_name")
    done
    builtin return 1
}

# Sets __cleat_now to the variable's value in the daemon's form, or to `special` unless it is plain
# exported text. bash would evaluate what is assigned to an integer.
__cleat_look_up_variable() {
    __cleat_now=-
    builtin declare -p "$__cleat_name" >/dev/null || builtin return 0
    __cleat_now=special
    if [[ -z ${!__cleat_name+set} ]]; then
        builtin return 0
    elif ((__cleat_version >= 404)); then
        [[ ${!__cleat_name@a} == x ]] || builtin return 0
    else
        [[ $(builtin declare -p "$__cleat_name") == 'declare -x '* ]] || builtin return 0
    fi
    __cleat_now="=${!__cleat_name}"
}

# If only the start-up files have changed PATH, by adding folders around the old client's, this
# adds the same around the new client's.
__cleat_extend_new_path() {
    builtin local now=":${__cleat_now#=}:" old=":${__cleat_old#=}:" new=":${__cleat_new#=}:"
    if [[ $__cleat_now == "=$__cleat_startup_path" && $now == *"$old"* && $new != :-: ]]; then
        new=${now%%"$old"*}$new${now#*"$old"}
        __cleat_startup_path=${new:1:${#new}-2}
        __cleat_old=$__cleat_now
        __cleat_new="=$__cleat_startup_path"
    fi
}

# Gives the notice $1 with the names $2..., if there are any.
__cleat_name_variables() {
    builtin local IFS=' ' rest=''
    if (($# > 31)); then
        rest=" and $(($# - 31)) more"
    fi
    if (($# > 1)); then
        __cleat_notice "$1: ${*:2:30}$rest."
    fi
}

# Exports the command's secrets, from the daemon's pipe. `secrets.rs` describes what is in it. Their
# names go in an exported variable, so that a shell which `exec` starts can drop them too.
__cleat_take_secrets() {
    builtin local IFS=' ' __cleat_attempt __cleat_name __cleat_value __cleat_dot __cleat_now
    # A daemon that ends cuts the list short, and the next one sends all of it again.
    for __cleat_attempt in 1 2 3; do
        [[ -p $__cleat_channel.secrets ]] || builtin return 0
        while builtin read -r __cleat_name __cleat_value __cleat_dot; do
            [[ -n $__cleat_dot ]] || builtin return 0
            __cleat_look_up_variable
            [[ $__cleat_now != =* ]] || __cleat_replaced_variables+=("$__cleat_name$__cleat_now")
            builtin printf -v __cleat_value %b "$__cleat_value"
            builtin export CLEAT_SECRETS="${CLEAT_SECRETS-} $__cleat_name" "$__cleat_name$__cleat_value"
        done <"$__cleat_channel.secrets"
        __cleat_drop_secrets
    done
} 2>/dev/null

# Removes them, and brings back the variables whose place they took.
__cleat_drop_secrets() {
    builtin local IFS=' '
    # One that the command has made read-only cannot be unset, but can be kept from programs.
    # shellcheck disable=SC2086,SC2163
    {
        builtin export -n ${CLEAT_SECRETS-} CLEAT_SECRETS
        builtin unset -v ${CLEAT_SECRETS-} CLEAT_SECRETS
    }
    [[ -z ${__cleat_replaced_variables[*]-} ]] || builtin export "${__cleat_replaced_variables[@]}"
    __cleat_replaced_variables=()
} 2>/dev/null
