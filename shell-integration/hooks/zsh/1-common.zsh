# cleat's .zshenv is the files of this folder, joined in order. docs/shells.md describes the
# exchange with the daemon.
#
# It gives ZDOTDIR back at once, so zsh goes on to load the user's own files. These idioms recur:
#
# - The functions are defined before the user's files load, so their aliases do not reach them.
#   `builtin` gets past a function of the user's that has a builtin's name.
# - Text that zsh parses later says `\builtin`, since the backslash gets past an alias.
# - `emulate -L zsh` gives a function zsh's default options until it returns. A function that reads
#   or sets the user's options cannot use it, and leaves the rest of its work to one that does.
# - `2>/dev/null` on a group keeps it out of the trace of `set -x`.
# - `COMMAND && builtin :` keeps COMMAND's status in `$?`, but sets off neither the error trap nor
#   `set -e`.
# - `>|` writes to a file even under NO_CLOBBER.
# - A local variable would hide an exported one of its name, so the locals around the code that
#   reports or restores those start with `__cleat_`.
#
# The names `__cleat_run` and `__cleat_finish` must never change. The daemon erases the line that
# holds them from the screen, also for shells that an earlier release started. It knows the hooks'
# other text by `cleat_`.

if [[ -n ${CLEAT_ZDOTDIR+set} ]]; then
    ZDOTDIR=$CLEAT_ZDOTDIR
else
    unset ZDOTDIR
fi
if [[ ${CLEAT_STARTUP-} == bare ]]; then
    unsetopt rcs
fi

# The state is an associative array, which zsh never exports. During the agent's command it also
# holds, under their own names, the earlier values of the options that last for one command.
typeset -gA __cleat
__cleat[channel]=$CLEAT_CHANNEL # how the paths of the daemon's three files start
__cleat[start_directory]=$PWD
__cleat[text]=          # the agent's command
__cleat[running]=       # `agent` or `typed`, from a command's start mark until its end mark
__cleat[status]=0       # the status of the latest command
__cleat[trap_status]=0  # the status that set a trap off
__cleat[failure]=       # the status of the failure that is ending the command under `set -e`
__cleat[saved_line]=    # the person's half-typed line
__cleat[saved_cursor]=0 # where the cursor was in it
unset CLEAT_CHANNEL CLEAT_ZDOTDIR CLEAT_STARTUP

# Reads the daemon's greeting: the secret that keeps a program's output from forging a mark, and the
# declarations that the shell before this one reported. A function without a name runs at once.
() {
    local secret exports
    IFS= read -r secret
    IFS= read -r -d '' exports
    __cleat+=(secret "$secret" previous_exports "$exports")
} <"$__cleat[channel].reply"

# Sets `$?` to $1.
__cleat_return() {
    builtin return $1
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
    builtin print -rn -- $'\e]133;'"$1;cleat=${__cleat[secret]};$2$text"$'\a' >|/dev/tty
}

# Gives the session's clients the notice $1.
__cleat_notice() {
    __cleat_mark P 'notice;' "$1"
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    builtin local __cleat_release
    builtin read -r __cleat_release <$__cleat[channel].reply || builtin exit
}

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
__cleat_pagers_off() {
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@
    fi
}
