# Loads the user's start-up files, and then undoes whatever they did that the hooks cannot allow.
# This is not in a function, because the declarations in those files must be global.

# Keeps `unset -f` from removing the hooks. The command file is free until the first prompt, and
# using it saves a fork.
__cleat_protect_functions() {
    builtin local -a names
    builtin local IFS=$'\n'
    [[ -e $__cleat_channel.command ]] || __cleat_await_daemon
    builtin compgen -A function __cleat_ >|"$__cleat_channel.command"
    builtin read -r -d '' -a names <"$__cleat_channel.command"
    builtin readonly -f "${names[@]}"
}

# ble.sh would take the place of the line editor, and so of the daemon's keys. It does not load in a
# shell that has this variable of `bash -c`. Older versions do, but cannot then replace a read-only
# function with the one that starts them.
__cleat_keep_ble_out() {
    BASH_EXECUTION_STRING=
    # ble.sh unsets this when it declines to load.
    _ble_init_version=
    if [[ ! -o posix ]]; then
        builtin eval 'function ble-attach { ((1)); }'
        builtin readonly -f ble-attach
    fi
}

# If the start-up files have asked for ble.sh, this keeps it out of the shells inside this one too.
__cleat_note_ble() {
    [[ -n ${_ble_init_version+set} ]] || builtin export BASH_EXECUTION_STRING
    builtin unset _ble_init_version
}

__cleat_protect_functions
__cleat_keep_ble_out
# If Ctrl-C stops the user's files, nothing after them runs, and the shell must still be usable.
__cleat_bind_keys
__cleat_install

if [[ $__cleat_startup == login ]]; then
    # As a login shell does: /etc/profile, and then the first of the others that exists.
    for __cleat_file in /etc/profile ~/.bash_profile ~/.bash_login ~/.profile; do
        if [[ -r $__cleat_file ]]; then
            # shellcheck source=/dev/null
            builtin . "$__cleat_file" || builtin :
            [[ $__cleat_file == /etc/profile ]] || builtin break
        fi
    done
    \builtin unset __cleat_file
elif [[ $__cleat_startup != bare && -r ~/.bashrc ]]; then
    # shellcheck source=/dev/null
    builtin . ~/.bashrc || builtin :
fi

# bash parses this after the user's aliases exist.
# shellcheck disable=SC1001,SC2064
{
    __cleat_reclaim_builtin
    __cleat_enable_builtins
    \builtin set +e
    __cleat_settle_exports
    __cleat_note_ble
    if [[ $PWD != "$__cleat_start_directory" ]]; then
        \builtin cd -- "$__cleat_start_directory" || \builtin :
    fi
    if [[ -n $__cleat_previous_exports ]]; then
        __cleat_unset_exports
        # The previous shell's PWD is among them, and that directory may be gone.
        __cleat_start_directory=$PWD
        \builtin eval "$__cleat_previous_exports"
        PWD=$__cleat_start_directory
        __cleat_previous_exports=
    fi

    # As under `bash -c`, so that `dirname "$0"` is the current directory.
    BASH_ARGV0=${0##*/}

    # A function would not see all the traps, so they are printed here.
    [[ -e $__cleat_channel.command ]] || __cleat_await_daemon
    \builtin trap -p EXIT ERR DEBUG RETURN >|"$__cleat_channel.command"
    __cleat_take_over_traps

    __cleat_install
    __cleat_bind_keys
    __cleat_pagers_off
    if [[ -z $__cleat_has_prompt_hooks ]]; then
        __cleat_prompt
    fi
} 2>/dev/null
