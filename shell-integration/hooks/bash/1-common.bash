# cleat's start-up file for bash is the files of this folder, joined in order. docs/shells.md
# describes the exchange with the daemon.
#
# These idioms recur:
#
# - The functions are defined before the user's files load, so their aliases and `set -a` do not
#   reach them. `builtin` gets past a function of the user's that has a builtin's name.
# - Text that bash parses later says `\builtin`, since the backslash gets past an alias.
# - `2>/dev/null` on a function or a group keeps it out of the trace of `set -x`.
# - `COMMAND && builtin :` keeps COMMAND's status in `$?`, but sets off neither the error trap nor
#   `set -e`.
# - `>|` writes to a file even under `set -o noclobber`.
# - State lives in one-element arrays, which bash never exports. `$name` is that element. A flag is
#   `yes` or empty.
# - bash copies a function's whole body for each call, so rare work has functions of its own.
# - `NAME=value builtin ...` is never used. It has bash rebuild its environment, in a time that grows
#   with the square of the number of exported variables.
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
unset CLEAT_CHANNEL CLEAT_STARTUP

# The daemon's greeting.
__cleat_secret=("")           # goes in every mark, so that a program's output cannot forge one
__cleat_previous_exports=("") # the declarations that the shell before this one reported
{
    IFS= read -r __cleat_secret
    IFS= read -r -d '' __cleat_previous_exports
} <"$__cleat_channel.reply"

# Sets `$?` to $1.
__cleat_return() {
    builtin return "$1"
}

# Sends a mark of kind $1, with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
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
