# The hooks for a nested bash, zsh, dash, ksh or busybox shell. They are typed into it, without
# these comments, and live in its memory alone. docs/hooks.md describes the exchange.
#
# The names `__cleat_text`, `__cleat_mark`, `__cleat_begin` and `__cleat_run` must never change, nor
# their arguments: a daemon types them into shells that got their hooks from an earlier release.
# Nor may `__cleat_secret` and `__cleat_jobs`, which an exported PS1 carries into other shells.
#
# `COMMAND && :` keeps COMMAND's status in `$?`, but sets off neither the error trap nor `set -e`.
# `2>/dev/null` on a group keeps it out of the trace of `set -x`.
#
# shellcheck shell=sh
# Each branch for one shell uses that shell's features, and quoted dollars are expanded later.
# shellcheck disable=SC2016,SC2034,SC3003,SC3028,SC3040,SC3041,SC3044,SC3045,SC3047

# Under `set -a` every program would get the secret. The option comes back at the end.
__cleat_first_options=$-
set +a

__cleat_secret=@SECRET@
# In dash a syntax error in a plain `eval` abandons the whole line, end mark included.
__cleat_eval_prefix='command'
# During the agent's command: `$-` as it was before, and then `|` if pipefail was on.
__cleat_options=

# Runs the shell's own printf, and not a function of the user's, which would get the secret. That
# variable keeps bash from finding a function called `unset`, and a backslash gets past an alias.
__cleat_printf() (
    POSIXLY_CORRECT=yes
    \unset -f printf 2>/dev/null || :
    # shellcheck disable=SC2059
    \printf "$@"
)

# Sends a mark of kind $1, with fields $2.
__cleat_mark() {
    __cleat_printf '\033]133;%s;cleat=%s;%s\007' "$1" "$__cleat_secret" "$2" >/dev/tty
}

# Sets `$?` to $1.
__cleat_return() {
    return "$1"
}

# Decodes $__cleat_text, which is a format for printf, and sends the start mark. $1 is the secret,
# $2 the status before the command, and $3 the length of the format. It fails in any other shell
# than the one that the command is meant for, or if a piece of the text is missing.
__cleat_begin() {
    case $1:$3 in
    "$__cleat_secret:${#__cleat_text}") ;;
    *) return 1 ;;
    esac
    __cleat_text=$(__cleat_printf "$__cleat_text")
    __cleat_status=$2
    __cleat_options=$-
    case $(set +o) in
    *'-o pipefail'*) __cleat_options="$-|" ;;
    esac
    __cleat_prepare
    __cleat_mark C ''
}

# Sends the end mark for status $1, and turns off the options that the command has turned on.
__cleat_end() {
    set +ex
    # 2 is the status of a syntax error. One inside `$(` corrupts the parser of bash 5.2, and a
    # plain one resets it.
    case $1:${BASH_VERSION-} in
    2:?*) command eval ')' || eval : ;;
    esac
    # `%%` is the current job, so this asks whether there is any.
    __cleat_jobs=
    if kill -0 %%; then
        __cleat_jobs=yes
    fi
    __cleat_mark D "${__cleat_failure:-$1};;$__cleat_jobs;$PWD"
    case $__cleat_options in
    '' | *u*) ;;
    *) set +u ;;
    esac
    # A shell that has no pipefail abandons the line at the attempt, so a subshell tries first.
    case $__cleat_options in
    '' | *'|') ;;
    *) (set +o pipefail) && set +o pipefail ;;
    esac
    __cleat_tidy
    __cleat_options=
    __cleat_failure=
    __cleat_install
    return "$1"
}

# The prompt hook. Its end mark is for a command that Ctrl-C cut short, and the daemon ignores a
# second one. POSIX has no local variables, so $1 holds the status.
__cleat_prompt() {
    { __cleat_end $? && :; } 2>/dev/null
    set -- $?
    __cleat_mark A "$PWD"
    return "$1"
}

# The error trap, for status $1. Under `set -e` and outside a subshell, it ends the command as
# Ctrl-C would, where the shell would have exited.
__cleat_unwind() {
    case $-:${BASH_SUBSHELL-$ZSH_SUBSHELL} in
    *e*:0)
        set +e
        __cleat_failure=$1
        kill -INT $$
        ;;
    esac
}

# It is evaluated and is not a function, because the command's declarations must be global. The end
# hook shares a line with the `eval`, so it is parsed before a syntax error can confuse the parser.
#
# A shell puts back the descriptors that it has redirected for a group, whatever an `exec` in it has
# done to them. These redirections copy 0 and 1 onto themselves by way of 2, and so need no other.
__cleat_run='{ {
__cleat_return $__cleat_status && :
$__cleat_eval_prefix eval "$__cleat_text"
} 2>&1 1>&2; } 2<&0 0<&2; { __cleat_end $? && :; } 2>/dev/null'

# What one shell alone needs before and after the agent's command.
__cleat_prepare() { :; }
__cleat_tidy() { :; }

# Each shell gets an __cleat_install, which puts the prompt hook back if a command has removed it.
# Every line that the daemon types matches `*cleat[_=]*`, which keeps it out of history.
if [ -n "${ZSH_VERSION-}" ]; then
    # zsh's `command` runs only programs.
    __cleat_eval_prefix='builtin'
    __cleat_install() {
        # The other shells could not parse this, so it is quoted.
        eval 'precmd_functions=(__cleat_prompt ${precmd_functions:#__cleat_prompt})'
    }
    # Agents write for bash, which has no such errors and questions. A person keeps zsh's rules.
    __cleat_prepare() {
        eval '__cleat_habits=(${(kv)options[(I)nomatch|equals|rmstarsilent]})'
        setopt no_nomatch no_equals rm_star_silent
    }
    __cleat_tidy() {
        eval 'options+=("${__cleat_habits[@]}"); __cleat_habits=()'
    }
    eval '__cleat_habits=()'
    # zsh would pad an unfinished last line before any hook runs, and that would count as output.
    unsetopt prompt_sp
    HISTORY_IGNORE="(*cleat[_=]*${HISTORY_IGNORE:+|$HISTORY_IGNORE})"
    setopt hist_ignore_space no_check_jobs
    typeset -f TRAPZERR >/dev/null || trap '{ __cleat_unwind $?; } 2>/dev/null' ZERR
elif [ -n "${BASH_VERSION-}" ]; then
    __cleat_install() {
        case ${PROMPT_COMMAND-} in
        __cleat_prompt*) ;;
        *)
            PROMPT_COMMAND="__cleat_prompt && :
${PROMPT_COMMAND-}"
            export -n PROMPT_COMMAND
            ;;
        esac
    }
    # After an error such as `${name:?}`, an interactive bash goes on with the next line. So the
    # lines become one group, if a subshell can parse that, and unless one may change how the later
    # ones are parsed.
    __cleat_prepare() {
        case $__cleat_text in
        *'alias '*=* | *'shopt -'*extglob*) ;;
        *$'\n'*)
            __cleat_group="{ $__cleat_text"$'\n\n}'
            if (eval "exit 0; $__cleat_group") 2>/dev/null; then
                __cleat_text=$__cleat_group
            fi
            ;;
        esac
    }
    HISTIGNORE="${HISTIGNORE:+$HISTIGNORE:}*cleat[_=]*"
    # Deletes from history the lines that brought these hooks, of which there are at most 16.
    for __cleat_line in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do
        case $(history 1) in
        *cleat[_=]*) history -d "$(history 1 | awk '{ print $1 + 0; exit }')" ;;
        esac
    done
    if [ -z "$(trap -p ERR)" ]; then
        set -E
        trap '{ __cleat_unwind $?; } 2>/dev/null' ERR
    fi
else
    # The other shells have no prompt hook, so the prompt itself holds the end and prompt marks.
    __cleat_install() {
        case ${PS1-} in
        *__cleat_secret*) ;;
        *)
            PS1=$(
                printf '\033]133;D;cleat=${__cleat_secret-};$?;;${__cleat_jobs-};$PWD\007'
                printf '\033]133;A;cleat=${__cleat_secret-};$PWD\007'
            )${PS1-}
            ;;
        esac
    }
fi
__cleat_install
# These were meant only for the start-up files, which have started this shell.
eval "unset ${CLEAT_STARTUP_ONLY-} CLEAT_STARTUP_ONLY"
export @PAGERS@
case $__cleat_first_options in
*a*) set -a ;;
esac
