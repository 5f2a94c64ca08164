# cleat's start-up file for bash is the files of this folder, joined in order. docs/hooks.md
# describes the exchange with the daemon.
#
# These idioms recur:
#
# - The functions are defined before the user's files load, so their aliases and `set -a` do not
#   reach them. `builtin` gets past a function of the user's that has a builtin's name.
# - After `builtin`, the value in `local NAME="VALUE"` needs its quotes.
# - Text that bash parses later says `\builtin`, since the backslash gets past an alias.
# - `2>/dev/null` on a function or a group keeps it out of the trace of `set -x`.
# - `COMMAND && ((__cleat_true))` keeps COMMAND's status in `$?` and its last argument in `$_`, but
#   sets off neither the error trap nor `set -e`.
# - Descriptor 23 holds the real stderr for such a time, where that is needed.
# - `>|` writes to a file even under `set -o noclobber`.
# - State lives in one-element arrays, which bash never exports. `$name` is that element. A flag is
#   `yes` or empty. A command can unset any of them, so what cannot be done without is read-only.
# - Options are tested with `[[ -o NAME ]]`. Under `nocasematch`, a pattern for `$-` takes E for e.
# - bash copies a function's whole body for each call, so rare work has functions of its own.
# - `NAME=value builtin ...` is never used. It has bash rebuild its environment, in a time that
#   grows with the square of the number of exported variables.
# - A local variable would hide an exported one of its name from the report of those, so the locals
#   around that report start with `__cleat_`.
#
# Some names must never change:
#
# - The daemon erases the line with `__cleat_runner` and `__cleat_finish` from the screen, also for
#   shells that an earlier release started. It knows the hooks' other text by `cleat_`.
# - `__cleat_first`, `__cleat_prompt`, `__cleat_typing` and `__cleat_announce` are named in
#   PROMPT_COMMAND and PS0. If the user exports those, a shell with an earlier release's hooks
#   passes them on to the shell that replaces it.
#
# shellcheck shell=bash disable=SC2128,SC2178,SC2179
# The loop in run.bash is meant to run once.
# shellcheck disable=SC2043
# Quoted dollars are expanded later, by a trap, a prompt or the run line.
# shellcheck disable=SC2016

__cleat_channel=("$CLEAT_CHANNEL")               # how the paths of the daemon's three files start
__cleat_runner=("${BASH_SOURCE[0]%/*}/run.bash") # the file that the run line sources
__cleat_startup=("${CLEAT_STARTUP-}")            # `login`, `bare` or empty
__cleat_start_directory=("$PWD")
__cleat_version=($((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1])))
if [[ -n ${CLEAT_BASH_3-} ]]; then
    __cleat_version=302
fi
# `command` gets past a function called `exec`, but in bash 3.2 the two together corrupt its memory.
__cleat_exec=(command exec)
((BASH_VERSINFO > 3)) || __cleat_exec=(exec)
__cleat_true=(1)
__cleat_null=(/dev/null)
builtin unset CLEAT_CHANNEL CLEAT_STARTUP

# The daemon's greeting.
__cleat_secret=("")           # goes in every mark, so that a program's output cannot forge one
__cleat_previous_exports=("") # the declarations that the shell before this one reported
{
    IFS= builtin read -r __cleat_secret
    IFS= builtin read -r -d '' __cleat_previous_exports
} <"$__cleat_channel.reply"
builtin readonly __cleat_channel __cleat_runner __cleat_version __cleat_secret
builtin readonly __cleat_exec __cleat_true __cleat_null

# Every hook gets past the user's functions with `builtin`, so each way into the hooks starts here.
# A function of that name would see all that they do, and is removed.
__cleat_reclaim_builtin() {
    # Only the real one can declare a variable in this function. A function's output is dropped.
    builtin local __cleat_is_real=yes >&2
    [[ -n ${__cleat_is_real-} ]] || __cleat_remove_builtin_function
}

__cleat_remove_builtin_function() {
    # In POSIX mode, no function can stand in for `unset`.
    POSIXLY_CORRECT=yes
    if ! unset -f builtin enable; then
        # It is read-only. No hook can be trusted to run again.
        trap - EXIT
        exit 1
    fi
    unset -v POSIXLY_CORRECT
    enable builtin
    builtin shopt -s expand_aliases
    __cleat_notice "cleat needs the shell's own \`builtin\` command, and has put that back."
}

# Sets `$?` to $1. A last argument is there to become `$_`.
__cleat_return() {
    builtin return "$1"
}

# Sends a mark of kind $1, with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    # BASH_XTRACEFD sends a trace past `2>/dev/null`, and this one would hold the secret.
    if [[ -o xtrace ]]; then
        builtin set +x
        __cleat_mark "$@"
        builtin set -x
        builtin return 0
    fi
    builtin local text="${3-}"
    # Percent-encodes what would end the mark, or be changed by the terminal.
    if [[ $text == *[%[:cntrl:]]* ]]; then
        text=${text//\%/%25}
        text=${text//$'\a'/%07}
        text=${text//$'\n'/%0A}
        text=${text//$'\e'/%1B}
    fi
    builtin printf '\033]133;%s;cleat=%s;%s%s\007' "$1" "$__cleat_secret" "$2" "$text" >|/dev/tty
}

# Gives the session's clients the notice $1.
__cleat_notice() {
    __cleat_mark P 'notice;' "$1"
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    builtin local __cleat_release
    builtin read -r __cleat_release <"$__cleat_channel.reply" || builtin exit
}

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
__cleat_pagers_off() {
    # shellcheck disable=SC2050
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@ 2>/dev/null || builtin :
    fi
}
