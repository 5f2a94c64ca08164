# The settings that last for one of the agent's commands. A person's changes to them stay.

# The options that were on before the command, as in SHELLOPTS. Empty once they are restored.
__cleat_saved_options=("")
__cleat_saved_separators=("")     # `=` and IFS, or empty if that was unset
__cleat_terminal_descriptors=("") # those of 0, 1 and 2 that were the terminal
__cleat_output_was_redirected=("") # set if one of the last two has had to be put back
__cleat_has_pipes=("")            # set if the command is to have the daemon's pipes
__cleat_has_stdin=("")            # set if it is to read its client's stdin
__cleat_is_script=("")            # set once the command has been seen to have `set -e` on
__cleat_had_errexit=("")          # set if that was still on when the command's text ended
__cleat_was_tracing=("")          # the same for `set -x`

__cleat_save_settings() {
    __cleat_saved_options=:$SHELLOPTS:
    builtin set +ux
    __cleat_saved_separators=${IFS+=$IFS}
    __cleat_is_script=
    __cleat_had_errexit=
    __cleat_has_pipes=
    __cleat_has_stdin=
    __cleat_output_was_redirected=
    __cleat_terminal_descriptors=
    [[ ! -t 0 ]] || __cleat_terminal_descriptors+=0
    [[ ! -t 1 ]] || __cleat_terminal_descriptors+=1
    # 2 is /dev/null here, and run.bash has the real one as 23.
    [[ ! -t 23 ]] || __cleat_terminal_descriptors+=2
}

__cleat_open_pipes() {
    [[ -n $__cleat_has_pipes$__cleat_has_stdin ]] || builtin return 0
    __cleat_terminal_descriptors=012
    if [[ -n $__cleat_has_pipes ]]; then
        "${__cleat_exec[@]}" </dev/null >|"$__cleat_channel.stdout" 2>|"$__cleat_channel.stderr"
    fi
    [[ -z $__cleat_has_stdin ]] || "${__cleat_exec[@]}" <"$__cleat_channel.stdin"
}

# Turns on again what was off for the hooks' sake.
__cleat_enter_settings() {
    # `shopt -s lastpipe` has no effect under job control.
    [[ $__cleat_needs != *lastpipe* ]] || builtin set +m
    [[ $__cleat_saved_options != *:nounset:* ]] || builtin set -u
    [[ $__cleat_saved_options != *:xtrace:* ]] || __cleat_trace __cleat_text
}

# Has the text in the variable named $1 turn `set -x` on, so that its `eval` is not traced.
__cleat_trace() {
    builtin local restore='__cleat_return "$__cleat_status" "$__cleat_last_argument"'
    builtin printf -v "$1" '{ \\builtin set -x; %s && ((__cleat_true)); } 2>/dev/null; %s' \
        "$restore" "${!1}"
}

# Turns off what would stop the hooks or show them.
__cleat_leave_settings() {
    __cleat_was_tracing=
    [[ ! -o xtrace ]] || __cleat_was_tracing=yes
    if [[ ${__cleat_phase-} == prompt ]]; then
        # The options that a person has set come back after the hooks.
        __cleat_saved_options=:$SHELLOPTS:
    elif [[ -o errexit || -n ${__cleat_failure-} ]]; then
        __cleat_is_script=yes
        __cleat_had_errexit=yes
    fi
    builtin set +eux
    __cleat_enable_builtins
}

__cleat_enable_builtins() {
    builtin enable . : alias command declare eval exec export jobs kill local printf read return \
        set trap umask unset
}

# IFS ends with a script.
__cleat_restore_separators() {
    if [[ -z $__cleat_is_script ]]; then
        builtin return 0
    elif [[ -n $__cleat_saved_separators ]]; then
        builtin printf -v IFS %s "${__cleat_saved_separators#=}"
    else
        builtin unset IFS
    fi
}

# Undoes `exec <file` and its kind. bash keeps the terminal open as descriptor 255.
__cleat_restore_descriptors() {
    [[ -t 0 && -t 1 && -t 2 ]] || __cleat_reopen_terminal
}

__cleat_reopen_terminal() {
    if [[ ${__cleat_terminal_descriptors-0} == *0* && ! -t 0 ]]; then
        "${__cleat_exec[@]}" <&255 || "${__cleat_exec[@]}" </dev/tty
    fi
    if [[ ${__cleat_terminal_descriptors-1} == *1* && ! -t 1 ]]; then
        [[ /dev/fd/1 -ef $__cleat_channel.stdout ]] || __cleat_output_was_redirected=yes
        "${__cleat_exec[@]}" >&255 || "${__cleat_exec[@]}" >|/dev/tty
    fi
    if [[ ${__cleat_terminal_descriptors-2} == *2* && ! -t 2 ]]; then
        [[ /dev/fd/2 -ef $__cleat_channel.stderr ]] || __cleat_output_was_redirected=yes
        "${__cleat_exec[@]}" 2>&255 || "${__cleat_exec[@]}" 2>|/dev/tty
    fi
}

# After `exec > >(tee log)`, the filter prints the last of the command's output once its pipe is
# closed. This gives it half a second, and succeeds if it is still there then.
__cleat_filter_outlasts_command() {
    [[ -n $__cleat_output_was_redirected ]] || builtin return 1
    __cleat_output_was_redirected=
    builtin local tries __cleat_release
    for ((tries = 0; tries < 100; tries++)); do
        builtin kill -0 "$!" || builtin return 1
        # Nothing comes through that pipe before the end mark, so this only waits.
        builtin read -r -t 0.005 __cleat_release <"$__cleat_channel.reply"
    done
    builtin return 0
}

__cleat_restore_options() {
    [[ -n $__cleat_saved_options ]] || builtin return 0
    builtin set +Ev +o pipefail
    [[ $__cleat_saved_options != *:monitor:* || -o monitor ]] || builtin set -m
    # Usually none of them was on.
    case $__cleat_saved_options in
    *:errtrace:* | *:nounset:* | *:pipefail:* | *:verbose:* | *:xtrace:*) __cleat_turn_options_on ;;
    esac
    __cleat_saved_options=
    __cleat_terminal_descriptors=
}

__cleat_turn_options_on() {
    builtin local option
    for option in errtrace nounset pipefail verbose xtrace; do
        [[ $__cleat_saved_options != *:$option:* ]] || builtin set -o "$option"
    done
}
