# The hooks for a nested bash, zsh, dash, ksh or busybox shell. They are typed into it, without
# these comments, and live in its memory alone. docs/nested-shells.md describes the exchange.
# shellcheck shell=sh
# Each branch for one shell uses that shell's features, and quoted dollars are expanded later.
# shellcheck disable=SC2016,SC2034,SC3028,SC3040,SC3041,SC3044,SC3045,SC3047

__cleat_secret=@SECRET@
__cleat_via='command' # keeps a syntax error from ending the line in dash
__cleat_options=

__cleat_mark() {
    printf '\033]133;%s;cleat=%s;%s\007' "$1" "$__cleat_secret" "$2" >/dev/tty
}

__cleat_return() {
    return "$1"
}

# Fails in any other shell than the one that the command is meant for, or if a piece is missing.
__cleat_begin() {
    [ "$1:$3" = "$__cleat_secret:${#__cleat_text}" ] || return 1
    # shellcheck disable=SC2059
    __cleat_text=$(printf "$__cleat_text")
    __cleat_status=$2
    __cleat_options=$-
    case $(set +o) in *'-o pipefail'*) __cleat_options="$-|" ;; esac
    __cleat_mark C ''
}

__cleat_end() {
    set +ex
    # A plain syntax error mends what one inside `$(` does to the parser of bash 5.2.
    case $1:${BASH_VERSION-} in 2:?*) command eval ')' || eval : ;; esac
    __cleat_jobs=
    if kill -0 %%; then __cleat_jobs=yes; fi
    __cleat_mark D "${__cleat_failure:-$1};;$__cleat_jobs;$PWD"
    case $__cleat_options in '' | *u*) ;; *) set +u ;; esac
    case $__cleat_options in '' | *'|') ;; *) (set +o pipefail) && set +o pipefail ;; esac
    __cleat_options=
    __cleat_failure=
    __cleat_install
    return "$1"
}

__cleat_prompt() {
    { __cleat_end $? && :; } 2>/dev/null
    set -- $?
    __cleat_mark A "$PWD"
    return "$1"
}

# Under `set -e`, ends the command as Ctrl-C would, where the shell would have exited.
__cleat_unwind() {
    case $-:${BASH_SUBSHELL-$ZSH_SUBSHELL} in *e*:0)
        set +e
        __cleat_failure=$1
        kill -INT $$
        ;;
    esac
}

__cleat_run='__cleat_return $__cleat_status && :
$__cleat_via eval "$__cleat_text" ; { __cleat_end $? && :; } 2>/dev/null'

if [ -n "${ZSH_VERSION-}" ]; then
    __cleat_via='builtin'
    __cleat_install() {
        eval 'precmd_functions=(__cleat_prompt ${precmd_functions:#__cleat_prompt})'
    }
    # zsh pads an unfinished line before any hook runs.
    unsetopt prompt_sp
    HISTORY_IGNORE="(*cleat[_=]*${HISTORY_IGNORE:+|$HISTORY_IGNORE})"
    setopt hist_ignore_space no_check_jobs
    typeset -f TRAPZERR >/dev/null || trap '{ __cleat_unwind $?; } 2>/dev/null' ZERR
elif [ -n "${BASH_VERSION-}" ]; then
    __cleat_install() {
        case ${PROMPT_COMMAND-} in __cleat_prompt*) ;; *)
            PROMPT_COMMAND="__cleat_prompt && :
${PROMPT_COMMAND-}"
            export -n PROMPT_COMMAND
            ;;
        esac
    }
    HISTIGNORE="${HISTIGNORE:+$HISTIGNORE:}*cleat[_=]*"
    for __cleat_status in 1 2 3 4 5 6 7 8 9 10 11 12; do
        # The lines that brought these hooks.
        case $(history 1) in *cleat[_=]*) history -d "$(history 1 | awk '{ print $1 + 0; exit }')" ;; esac
    done
    if [ -z "$(trap -p ERR)" ]; then
        set -E
        trap '{ __cleat_unwind $?; } 2>/dev/null' ERR
    fi
else
    __cleat_install() {
        case ${PS1-} in *__cleat_secret*) ;; *)
            PS1=$(printf '\033]133;D;cleat=${__cleat_secret-};$?;;${__cleat_jobs-};$PWD\007\033]133;A;cleat=${__cleat_secret-};$PWD\007')${PS1-}
            ;;
        esac
    }
fi
__cleat_install
export @PAGERS@
