# cleat's start-up file for bash. docs/shells.md describes the exchange with the daemon.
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

# Waits for a line from the daemon. It fails if the pipe has been closed or removed.
__cleat_await_release() {
    builtin local line
    # shellcheck disable=SC2034
    builtin read -r line <"$__cleat_channel.reply"
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    __cleat_await_release || builtin exit
}

# Sets every pager to `cat`. The daemon fills in the variables, and what they should expand to.
__cleat_pagers_off() {
    # shellcheck disable=SC2050
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@ 2>/dev/null || builtin :
    fi
}

#--- command
# The start and the end of a command. run.bash evaluates the agent's text between them.

__cleat_text=("")             # the agent's command
__cleat_status=(0)            # the status of the latest command
__cleat_end_mark_is_due=("")  # set from the prompt until the end mark has been sent
__cleat_has_syntax_error=("") # set while the agent's command is one that does not parse
# During the agent's command: `$-` as it was before, and then `|` if pipefail was on.
__cleat_saved_options=("")

# Takes the command from the daemon and sends the start mark. Returns the status before it.
__cleat_begin() {
    __cleat_saved_options=$-
    builtin set +x
    if [[ :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_saved_options+=' |'
    fi
    until {
        IFS= builtin read -r __cleat_status
        IFS= builtin read -r -d '' __cleat_text || builtin :
    } <"$__cleat_channel.command"; do
        __cleat_await_daemon
    done
    __cleat_pagers_off

    # `eval` flattens PIPESTATUS, so the end hook goes inside the text. That is only safe when
    # the text is complete. The empty line keeps a backslash at its end from joining the two.
    if __cleat_text_parses; then
        __cleat_text+=$'\n\n{ __cleat_end "$?" "${PIPESTATUS[@]}"; } 2>/dev/null'
    else
        __cleat_has_syntax_error=yes
        __cleat_reset_parser
    fi
    # Tracing comes back on inside the text, so that the `eval` itself is not traced.
    if [[ $__cleat_saved_options == *x* ]]; then
        __cleat_text="{ \\builtin set -x; __cleat_return $__cleat_status && \\builtin :; } 2>/dev/null; $__cleat_text"
    fi
    [[ $__cleat_text != *trap* ]] || __cleat_shadow_trap
    # Lets the error trap see failures inside functions.
    builtin set -E
    __cleat_is_unwinding=
    __cleat_end_mark_is_due=yes
    __cleat_mark C ''
    builtin return "$__cleat_status"
}

# Succeeds if the agent's command is complete and valid, without running it: bash parses a whole
# line before it runs any of it, and the first thing on this one returns.
__cleat_text_parses() {
    builtin eval "\\builtin return 0; { :"$'\n'"$__cleat_text"$'\n}'
}

# A syntax error leaves the parser confused until the next `eval`. After one inside `$(`, bash 5.2
# also writes outside its stack of quotes, and in the end aborts. A plain error resets that stack.
__cleat_reset_parser() {
    if [[ -n $__cleat_has_syntax_error ]]; then
        builtin eval ')' || builtin eval :
    fi
}

# Ends the command with status $1 and pipeline statuses $2... There are several ways to get here,
# since a command can skip any one of them, and only the first call counts.
__cleat_end() {
    [[ -z $__cleat_end_mark_is_due ]] || __cleat_send_end_mark "$@"
}

# Sends the end mark, and waits until the daemon has thrown away input that the command left unread.
__cleat_send_end_mark() {
    builtin set +ex
    [[ -z $__cleat_has_syntax_error ]] || __cleat_reset_parser
    builtin local IFS=' ' jobs=''
    __cleat_end_mark_is_due=
    __cleat_has_syntax_error=
    __cleat_status=$1
    __cleat_text=
    # `%%` is the current job, so this asks whether there is any, without a fork.
    if builtin kill -0 %%; then
        jobs=yes
    fi
    __cleat_mark D "$1;${*:2};$jobs;" "${PWD-}"
    __cleat_report_exports
    __cleat_await_release

    if [[ -n $__cleat_trap_is_shadowed ]]; then
        builtin unset -f trap
        __cleat_trap_is_shadowed=
    fi
    # Usually none of the options was on before or is on now, and only our `set -E` needs undoing.
    if [[ $__cleat_saved_options$- == *[uvx\|]* || $__cleat_saved_options == *E* ||
        :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_restore_options
    elif [[ -n $__cleat_saved_options ]]; then
        builtin set +E
    fi
    __cleat_saved_options=
}

# Undoes the agent's changes to the options that last for one command. A person's changes stay.
__cleat_restore_options() {
    [[ -n $__cleat_saved_options ]] || builtin return 0
    builtin local option
    if [[ $__cleat_saved_options == *'|' ]]; then
        builtin set -o pipefail
    else
        builtin set +o pipefail
    fi
    for option in u E v x; do
        if [[ $__cleat_saved_options == *$option* ]]; then
            builtin set "-$option"
        else
            builtin set "+$option"
        fi
    done
}

# The last thing on the run line. It gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_end "$?"
    # Resets the parser, in case the command has sourced a file with a syntax error.
    builtin eval :
    __cleat_install
    if [[ -z $__cleat_has_prompt_hooks ]]; then
        __cleat_prompt
    fi
    builtin return "$__cleat_status"
} 2>/dev/null

#--- exports
# The exported variables. The daemon gets them after each command, and gives the latest to the shell
# that replaces this one.

# Writes them to the daemon's pipe as declarations, followed by a NUL.
__cleat_report_exports() {
    # Once the daemon has removed the pipe, they would land in a new file on disk.
    [[ -p $__cleat_channel.exports ]] || builtin return 0
    {
        builtin export -p
        builtin printf '\0'
    } >|"$__cleat_channel.exports"
}

# Part of the exit trap. The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_report_exit() {
    __cleat_mark X '' "${PWD-}" && __cleat_report_exports
}

# Makes way for the variables that the previous shell reported, which may have unset some.
__cleat_unset_exports() {
    builtin local name
    for name in $(builtin compgen -e); do
        if [[ $name != PWD ]]; then
            builtin unset "$name"
        fi
    done
} 2>/dev/null

#--- traps
# The error trap, which keeps `set -e` from ending the shell, and the exit trap. Each also runs the
# user's own trap for that signal.

__cleat_is_unwinding=("")     # set while a failure under `set -e` is ending the command
__cleat_trap_is_shadowed=("") # set while `trap` is a function of ours
__cleat_trap_depth=(0)        # how many of the user's functions ran when the error trap was set
__cleat_trap_action=("")      # the result of __cleat_read_trap

# Part of the error trap. Under `set -e` it succeeds, so that the trap returns from each function in
# turn and then from run.bash, where bash would have exited.
__cleat_must_unwind() {
    # A subshell may exit as usual.
    if [[ $- != *e* || $BASH_SUBSHELL != 0 || ${BASHPID-$$} != "$$" ]]; then
        builtin return 1
    fi
    # At the top level there is nothing to return from.
    if ((${#BASH_SOURCE[@]} == 1)); then
        builtin set +e
        builtin return 1
    fi
    __cleat_is_unwinding=yes
}

# Succeeds if the user's error trap would run here, had `set -E` not been turned on for ours.
__cleat_user_trap_applies() {
    builtin local errtrace='set +-[a-zA-Z]*E|errtrace'
    if [[ -z $__cleat_saved_options ]]; then
        # The command is a person's, so `set -E` is as they left it.
        builtin return 0
    elif [[ -n $__cleat_is_unwinding ]]; then
        # Their trap has already run for this failure.
        builtin return 1
    elif [[ $__cleat_saved_options == *E* || $__cleat_text =~ $errtrace ]]; then
        builtin return 0
    fi
    __cleat_function_depth
    (($? <= __cleat_trap_depth && BASH_SUBSHELL == 0))
}

# Returns, as its status, how many of the user's functions are running.
__cleat_function_depth() {
    builtin local name depth=0
    for name in "${FUNCNAME[@]}"; do
        if [[ $name != source && $name != trap && $name != __cleat_* ]]; then
            depth=$((depth + 1))
        fi
    done
    builtin return "$depth"
}

# Sets our trap for $1, ERR or EXIT, so that it also runs the user's text $2.
__cleat_wrap_trap() {
    # The first line has no quotes, so that it is safe to parse after a syntax error.
    builtin local save_status='{ __cleat_status=$?; __cleat_reset_parser; } 2>/dev/null'$'\n'
    # The user's text finds in `$?` the status that set the trap off.
    builtin local user_part='{ __cleat_return "$__cleat_status" && \builtin :; } 2>/dev/null'
    user_part+=$'\n'$2$'\n'
    if [[ $1 == EXIT ]]; then
        builtin local report='{ __cleat_report_exit || \builtin :; } 2>/dev/null'
        builtin trap -- "$save_status$report; $user_part" EXIT
        builtin return
    fi
    builtin local unwind='{ __cleat_must_unwind && \builtin return "$__cleat_status"; } 2>/dev/null'
    user_part="if { __cleat_user_trap_applies; } 2>/dev/null; then $user_part fi"
    [[ -n $2 ]] || user_part=
    __cleat_trap_depth=0
    __cleat_function_depth || __cleat_trap_depth=$?
    builtin trap -- "$save_status$user_part"$'\n'"$unwind" ERR
}

# Makes `trap` a function for one command, so that the command's traps do not replace ours.
__cleat_shadow_trap() {
    # A RETURN or DEBUG trap that a function sets is not the same as one set outside it. POSIX mode
    # allows no function called `trap`, and one of the user's must stay.
    if [[ $__cleat_text != *RETURN* && $__cleat_text != *DEBUG* && :$SHELLOPTS: != *:posix:* ]] &&
        ! builtin declare -F trap >/dev/null; then
        __cleat_trap_is_shadowed=yes
        builtin eval 'function trap { { __cleat_trap "$@"; } 3>&2 2>/dev/null; }'
    fi
}

# Does what `trap` does, and then wraps the error and exit traps. Descriptor 3 is the real stderr.
__cleat_trap() {
    # shellcheck disable=SC2064
    builtin trap "$@" 2>&3 || builtin return
    builtin local action signal
    [[ ${1-} != -- ]] || builtin shift
    # A subshell's traps are its own. Without arguments or with these flags, `trap` only prints.
    if [[ $BASH_SUBSHELL != 0 || ${1--p} == -[lpP]* ]]; then
        builtin return 0
    fi
    # `trap SIGNAL` and `trap - SIGNAL...` both remove the user's action.
    if [[ $# == 1 ]]; then
        builtin set -- - "$1"
    fi
    action=$1
    [[ $action != - ]] || action=
    for signal in "${@:2}"; do
        case $signal in
        ERR | err) __cleat_wrap_trap ERR "$action" ;;
        EXIT | exit | 0) __cleat_wrap_trap EXIT "$action" ;;
        esac
    done
}

# Sets __cleat_trap_action from `trap -- ACTION SIGNAL`, which has been printed to the command file.
# That file is free until the first prompt, and using it saves a fork.
__cleat_read_trap() {
    builtin local printed
    builtin local -a words
    IFS= builtin read -r -d '' printed <"$__cleat_channel.command"
    builtin eval "words=($printed)"
    __cleat_trap_action=${words[2]-}
    # In POSIX mode a dash stands for no trap.
    if [[ $__cleat_trap_action == - ]]; then
        __cleat_trap_action=
    fi
}

#--- prompt
# The prompt hooks. They mark each prompt, and the start and the end of a command that was typed.

__cleat_typing=("")              # set from the prompt until the run key, so a line is a typed one
__cleat_has_prompt_hooks=("")    # set unless PROMPT_COMMAND is read-only
__cleat_installed_settings=("")  # the variables that hold the hooks, as they were last left
__cleat_next_history_number=("") # what a line that is typed at this prompt would get

# The first prompt hook. It ends a command that was typed, or that Ctrl-C cut short.
__cleat_first() {
    builtin local status="$?"
    __cleat_end "$status"
    builtin return "$status"
} 2>/dev/null

# The last prompt hook.
__cleat_prompt() {
    builtin set +e
    __cleat_install
    __cleat_end_mark_is_due=yes
    # Without prompt hooks nothing would end a typed command, so none is announced.
    __cleat_typing=$__cleat_has_prompt_hooks
    __cleat_next_history_number=${HISTCMD-}
    __cleat_mark A '' "${PWD-}"
} 2>/dev/null

# Sends the start mark of a typed command, from PS0. History holds the only copy of the text.
# If it did not grow, its last entry may be an older command, and the mark says so.
__cleat_announce() {
    builtin local entry freshness=old
    entry=$(HISTTIMEFORMAT='' builtin history 1)
    # An entry is its number, a `*` or a space, a space, and the text.
    if [[ $entry =~ ^\ *([0-9]+).\ (.*) ]]; then
        entry=${BASH_REMATCH[2]}
        # In bash 4, a prompt hook always finds 1 in HISTCMD.
        if [[ ${BASH_REMATCH[1]} == "$__cleat_next_history_number" &&
            $__cleat_next_history_number != 1 ]]; then
            freshness=new
        fi
    fi
    __cleat_mark T "$freshness;" "$entry"
} 2>/dev/null

# Succeeds if the variable named $1 is not read-only. Assigning to one that is would abort the hook.
__cleat_is_writable() {
    builtin local "$1"
}

# Puts the hooks back if a start-up file or a command has changed a variable that holds them.
__cleat_install() {
    [[ ${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS == "$__cleat_installed_settings" ]] ||
        __cleat_reinstall
}

__cleat_reinstall() {
    builtin local first='__cleat_first && \builtin :'
    if __cleat_is_writable PROMPT_COMMAND; then
        __cleat_has_prompt_hooks=yes
        # Each hook goes to its own end, and `:` takes the place of an earlier copy.
        if [[ ${PROMPT_COMMAND-} != "$first"* ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND-}
            PROMPT_COMMAND=$first$'\n'${PROMPT_COMMAND//"$first"/:}
        fi
        if ((__cleat_version >= 501)); then
            # It can be an array. This element outlives `PROMPT_COMMAND=text`, which sets the first.
            PROMPT_COMMAND[999]=__cleat_prompt
        elif [[ $PROMPT_COMMAND != *$'\n__cleat_prompt' ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND//__cleat_prompt/:}$'\n__cleat_prompt'
            # A nested shell would inherit it, and has no such functions.
            builtin export -n PROMPT_COMMAND
        fi
    else
        __cleat_has_prompt_hooks=
    fi
    # bash expands PS0 after it has read a line and before it runs it.
    if ((__cleat_version >= 404)) && [[ ${PS0-} != *__cleat_announce* ]]; then
        if builtin shopt -q promptvars && __cleat_is_writable PS0; then
            PS0=${PS0-}'${__cleat_typing:+$(__cleat_announce)}'
        fi
    fi
    # Keeps the run line out of the user's history.
    if [[ ${HISTIGNORE-} != *__cleat_runner* ]] && __cleat_is_writable HISTIGNORE; then
        HISTIGNORE=${HISTIGNORE:+$HISTIGNORE:}'*"$__cleat_runner"*'
    fi
    # The daemon's keys need a line editor.
    if [[ :$SHELLOPTS: != *:emacs:* && :$SHELLOPTS: != *:vi:* ]]; then
        builtin set -o emacs
    fi
    __cleat_installed_settings=${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS
} 2>/dev/null

#--- keys
# The keys that the daemon presses, which `shell.rs` names: `\e[24;8~` runs the command on offer,
# `\e[24;7~` sets a half-typed line aside, and `\e[24;6~` puts that back.

__cleat_saved_line=("")  # the person's half-typed line
__cleat_saved_cursor=(0) # where the cursor was in it

__cleat_insert_run_line() {
    __cleat_typing=
    READLINE_LINE='@RUN_LINE@'
} 2>/dev/null

__cleat_set_line_aside() {
    # bash 3 cannot reach the line, and says so.
    if ((__cleat_version < 400)); then
        __cleat_mark P ''
        builtin return
    fi
    __cleat_saved_cursor=$((${#__cleat_saved_line} + READLINE_POINT))
    __cleat_saved_line+=$READLINE_LINE
    READLINE_LINE=
    __cleat_mark P kept
} 2>/dev/null

__cleat_put_line_back() {
    READLINE_LINE=$__cleat_saved_line$READLINE_LINE
    READLINE_POINT=$__cleat_saved_cursor
    __cleat_saved_line=
} 2>/dev/null

# One key cannot both call a function and accept the line. So the run key is a macro that presses
# private keys: `\e[24;71~` prepares the line, and `\e[24;70~` accepts it.
__cleat_bind_keys() {
    builtin local keymap run_line='@RUN_LINE_AS_MACRO@'
    for keymap in emacs vi-insert vi-command; do
        builtin bind -m "$keymap" '"\e[24;70~": accept-line'
        builtin bind -m "$keymap" -x '"\e[24;7~": __cleat_set_line_aside'
        builtin bind -m "$keymap" -x '"\e[24;6~": __cleat_put_line_back'
        if ((__cleat_version >= 400)); then
            builtin bind -m "$keymap" -x '"\e[24;71~": __cleat_insert_run_line'
            builtin bind -m "$keymap" '"\e[24;8~": "\e[24;71~\e[24;70~"'
        else
            # bash 3 has no READLINE_LINE, so the macro clears the line and types the new one.
            builtin bind -m "$keymap" '"\e[24;71~": kill-whole-line'
            builtin bind -m "$keymap" '"\e[24;8~": "\e[24;71~'"$run_line"'\e[24;70~"'
        fi
    done
    # vi's command mode would take that typing for commands, so the macro leaves the mode first.
    if ((__cleat_version < 400)); then
        builtin bind -m vi-command '"\e[24;72~": vi-insertion-mode'
        builtin bind -m vi-command '"\e[24;8~": "\e[24;72~\e[24;8~"'
    fi
} 2>/dev/null

#--- start
# Loads the user's start-up files, and then undoes whatever they did that the hooks cannot allow.
# This is not in a function, because the declarations in those files must be global.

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
    \builtin set +e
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

    [[ -e $__cleat_channel.command ]] || __cleat_await_daemon
    # A function would not see the error trap, so the traps are printed here.
    \builtin trap -p ERR >|"$__cleat_channel.command"
    __cleat_read_trap
    __cleat_wrap_trap ERR "$__cleat_trap_action"
    \builtin trap -p EXIT >|"$__cleat_channel.command"
    __cleat_read_trap
    __cleat_wrap_trap EXIT "$__cleat_trap_action"

    __cleat_install
    __cleat_bind_keys
    __cleat_pagers_off
    if [[ -z $__cleat_has_prompt_hooks ]]; then
        __cleat_prompt
    fi
} 2>/dev/null
