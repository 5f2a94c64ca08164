# The calls that the daemon puts between a command's lines, and text that it cannot prepare so.
#
# Each call gets `$?` first and returns it. It gets `$_` last, which keeps that as it is.

# Empty while a line runs, and `none` once it has reached its end. If bash gives the line up, a
# redirection on the next call fills in BASH_COMMAND, since any command would overwrite that.
__cleat_failed_command=("")
__cleat_pipeline=("") # PIPESTATUS after the latest line

__cleat_after_line() {
    # A low limit would keep this from calling the next function.
    builtin local FUNCNEST=0 >&2
    __cleat_reclaim_builtin
    __cleat_failed_command=none
    builtin printf -v __cleat_pipeline '%s ' "${@:2:$#-2}"
    __cleat_last_argument=${!#}
    [[ ! -o errexit ]] || __cleat_is_script=yes
    # bash would say only at the prompt that a program has crashed or been stopped.
    if [[ -n ${__cleat_is_deferred-} && ($1 == 13[1-9] || $1 == 14[6-9]) ]]; then
        builtin jobs -n >|/dev/tty
    fi
    builtin return "$1"
}

# An error in an expansion makes bash give up the line. Under `bash -c`, some also end the script.
__cleat_before_line() {
    if [[ $__cleat_failed_command != none ]] && __cleat_error_was_fatal; then
        # This call's stderr is /dev/null.
        __cleat_abandon 127 2>&1
    fi
    __cleat_failed_command=
    builtin return "$1"
}

# Those are an unset variable under `set -u`, `${NAME?}`, `${NAME@X}` and any error in POSIX mode.
# An error in the words or redirections of a compound command leaves a hook as the latest command.
__cleat_error_was_fatal() {
    [[ ! -o nounset && ! -o posix ]] || builtin return 0
    case $__cleat_failed_command in
    '' | *__cleat*) [[ ${__cleat_needs-} == *required-variables* ]] ;;
    *) [[ $__cleat_failed_command == *'${'*'?'*'}'* || $__cleat_failed_command == *@?'}'* ]] ;;
    esac
}

# Takes the programs that have ended out of the job list, where a prompt hook leaves them.
__cleat_tidy_job_list() {
    [[ -z ${__cleat_is_deferred-} ]] || builtin jobs -n >/dev/null
    builtin return "$1"
}

# Succeeds if $1 is complete and valid, without running it: bash parses a whole line before it runs
# any of it, and the first thing on this one returns. The status is 1 for an error inside a
# substitution. After that bash would run the next line, and 5.2 later crashes, so a text with a
# substitution is tried in a subshell. So is one with `[[`, since an error there spoils the next.
__cleat_parses() {
    builtin local trial="\\builtin return 0; if :; then { :"$'\n'"$1"$'\n}; fi'
    if [[ $1 == *[\$\<\>]\([!\(]* || $1 == *'[['* || $1 == *extglob* ]]; then
        (
            [[ $1 != *extglob* ]] || builtin shopt -s extglob
            builtin eval "$trial"
        )
    else
        builtin eval "$trial"
    fi
}

# bash runs such a text up to its syntax error. One inside a substitution ends only a subshell, and
# with another status than under `bash -c`.
__cleat_prepare_unparsed_text() {
    __cleat_parses "$__cleat_text"
    if [[ $? == 1 && $__cleat_text == *[\$\<\>]\(* ]]; then
        builtin local status='__cleat_return $(($? == 1 ? 127 : $?))'
        builtin printf -v __cleat_text '(\\builtin eval -- %q) || %s' "$__cleat_text" "$status"
    fi
    __cleat_reset_parser
}

# A syntax error leaves the parser confused until the next `eval`, or inside `[[` until the next.
__cleat_reset_parser() {
    builtin eval '[[ 1 ]]' || builtin eval '[[ 1 ]]' || builtin :
}

# An interactive bash ignores `set -n`, and after `set -r` the hooks could not work.
__cleat_prepare_for_own_shell() {
    builtin printf -v __cleat_text '%q -c %q %q' "$BASH" "$__cleat_text" "$0"
    __cleat_notice "This command ran in a bash of its own, because of its \`set -n\` or \`set -r\`."
}
