# cleat's .zshenv is the files of this folder, joined in order. docs/hooks.md describes the
# exchange with the daemon.
#
# It gives ZDOTDIR back at once, so zsh goes on to load the user's own files. These idioms recur:
#
# - The functions are defined before the user's files load, so their aliases do not reach them.
#   `builtin` gets past a function of the user's that has a builtin's name.
# - Text that zsh parses later has quotes or backslashes, which get past an alias.
# - `emulate -L zsh` gives a function zsh's default options until it returns. Code that runs without
#   it has braces and quotes around each expansion.
# - `2>/dev/null` on a group keeps it out of the trace of `set -x`.
# - `COMMAND && ((1))` keeps COMMAND's status in `$?`, but sets off neither an error trap nor
#   `set -e`.
# - `>|` writes to a file even under NO_CLOBBER.
# - ALL_EXPORT spares arrays. So a status may be kept in one, and `functions=(NAME BODY)` defines a
#   function, where assigning to an element would export it.
# - A local variable would hide an exported one of its name, so the locals around the code that
#   reports or restores those start with `__cleat_`.
#
# The names `__cleat_run` and `__cleat_finish` must never change. The daemon erases the line that
# holds them from the screen, also for shells that an earlier release started. It knows the hooks'
# other text by `cleat_`.

# Turns off a function called `builtin`, and turns on the builtins that `disable` has turned off.
# They stay so whenever no command runs. Assigning to $dis_functions needs no builtin.
__cleat_claim_builtins() {
    if ((${+functions[builtin]})); then
        dis_functions=(builtin "${functions[builtin]}")
        __cleat[has_builtin_function]=yes
    fi
    if ((${#dis_builtins[@]})); then
        __cleat_disabled=("${(@k)dis_builtins[@]}")
        ${builtins[builtin]+builtin} enable -- "${__cleat_disabled[@]}"
    fi
}

# Undoes that for a command. The function comes back only if the command's code, $1, can call it.
__cleat_release_builtins() {
    if ((${#__cleat_disabled[@]})); then
        builtin disable -- "${__cleat_disabled[@]}"
        __cleat_disabled=()
    fi
    if [[ -n ${__cleat[has_builtin_function]-} && $1 == *builtin* ]]; then
        __cleat[has_builtin_function]=
        functions=(builtin "${dis_functions[builtin]}")
    fi
}

# The state is an associative array, which zsh never exports. `-H` keeps it out of listings.
#
#   channel           how the paths of the daemon's files start
#   running           `agent` or `typed`, from a command's start mark until its end mark
#   status            the status of the latest command
#   last_argument     its last argument, for the next command's `$_`
#   was_plain         until the next prompt: `yes` if the latest command was a plain one, or `inert`
#                     if it cannot have changed a variable either
#   expects_prompt    whether the prompt mark after the agent's command is still to be sent
#   parsed            the result of `__cleat_parse`
#   reply             the daemon's latest line
#   is_next_wanted    whether that asks for the next command to be taken without a prompt
#   queue             commands for the top level, from `__cleat_queue`
#   call              what a stand-in leaves to a step, from `__cleat_prepare_call`
#   error_status      the status that has set off a wrapped error trap
#   saved_line        the person's half-typed line
#   saved_cursor      where the cursor was in it
#
# Keys that start with `has_` or `is_` are flags, which are either `yes` or empty.
typeset -gAH __cleat
# What lasts for one command of the agent's. The files that use it describe its keys.
typeset -gAH __cleat_command
typeset -gaH __cleat_disabled
__cleat_claim_builtins

# What `unset` must not take away, since the rest is rebuilt from it. Its name has no leading
# underscore, because `unset -m '_*'` would stop at it with an error.
if ((!${+cleat_shell})); then
    if [[ -n ${CLEAT_ZDOTDIR+set} ]]; then
        ZDOTDIR=$CLEAT_ZDOTDIR
    else
        builtin unset ZDOTDIR
    fi
    if [[ ${CLEAT_STARTUP-} == bare ]]; then
        builtin unsetopt rcs
    fi
    # The daemon's greeting is the secret that keeps a program's output from forging a mark, and
    # the declarations that the shell before this one reported.
    {
        IFS= builtin read -r __cleat_secret
        IFS= builtin read -r -d '' '__cleat[previous_exports]'
    } <"$CLEAT_CHANNEL.reply"
    # `%x` is the path of this file.
    typeset -gArH cleat_shell=(
        secret "$__cleat_secret"
        channel "$CLEAT_CHANNEL"
        hook_file "${(%):-%x}"
        terminal "${TTY:-/dev/tty}"
        start_directory "$PWD"
    )
    builtin unset CLEAT_CHANNEL CLEAT_ZDOTDIR CLEAT_STARTUP __cleat_secret
    __cleat[is_new]=yes
fi
__cleat[channel]=${cleat_shell[channel]}

# Reads all of this file if part of the hooks is missing: a command has removed it, or it is read on
# first use. This is kept as text too, for where no function can be counted on.
__cleat[load]='
    ((${+__cleat[channel]} && ${+functions[__cleat_prepare]} && ${+options})) || () {
        \builtin emulate -L zsh
        \builtin setopt no_aliases
        ((${+functions} && ${+options})) || \builtin zmodload -u zsh/parameter
        \builtin zmodload zsh/parameter
        \builtin source $cleat_shell[hook_file]
    }'
functions=(__cleat_load "${__cleat[load]}")

# Undoes what a command or a start-up file may have done to the hooks.
__cleat_repair() {
    # The hooks need room for their calls.
    ((${FUNCNEST:--1} < 0 || FUNCNEST > 15)) || FUNCNEST=16
    __cleat_claim_builtins
    ((${+__cleat[channel]} && ${+options})) || __cleat_load
}

# Sets `$?` to $1.
__cleat_return() {
    builtin return "$1"
}

# Sends a mark of kind $1, with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    # Percent-encodes what would end the mark, or be changed by the terminal.
    if [[ ${3-} == *[%[:cntrl:]]* ]]; then
        3="${3//\%/%25}"
        3="${3//$'\a'/%07}"
        3="${3//$'\n'/%0A}"
        3="${3//$'\e'/%1B}"
    fi
    builtin print -rn -- $'\e]133;'"$1;cleat=${cleat_shell[secret]};$2${3-}"$'\a' >|/dev/tty
}

# Gives the session's clients a notice, which is the arguments joined by spaces.
__cleat_notice() {
    __cleat_mark P 'notice;' "${(j: :)@}"
}

# Waits for a line from the daemon, and puts it in __cleat[reply]. Fails if no daemon is left.
__cleat_await_daemon() {
    builtin read -r '__cleat[reply]' <"${__cleat[channel]}.reply"
}

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
__cleat_pagers_off() {
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@
    fi
}
