# cleat's start-up file for bash. docs/shells.md describes the exchange with the daemon.
#
# The functions are defined before the user's files load, so their aliases and `set -a` do not
# reach them. `builtin` gets past their functions. `2>/dev/null` keeps them out of `set -x`.
#
# State lives in one-element arrays, which bash never exports. `$name` is that element.
#
# bash copies a function's whole body for each call, so rare work has functions of its own.
# shellcheck shell=bash disable=SC2128,SC2178,SC2179
# Quoted dollars are expanded later, by a trap, a prompt or the typed line.
# shellcheck disable=SC2016

__cleat_channel=("$CLEAT_CHANNEL")
__cleat_runner=("${BASH_SOURCE[0]%/*}/run.bash")
__cleat_secret=("")
__cleat_text=("")    # the agent's command
__cleat_status=(0)   # the status of the latest command
__cleat_open=("")    # set from the prompt until the end mark
__cleat_typing=("")  # set from the prompt until the agent's key
__cleat_options=("") # `$-` and pipefail, as they were before the agent's command
__cleat_hooked=("")  # set while PROMPT_COMMAND calls the hooks
__cleat_aside=("")   # the person's half-typed line
__cleat_point=(0)    # where the cursor was in it
__cleat_directory=("$PWD")
__cleat_trap_depth=(0) # how deep in functions the user's error trap runs
__cleat_unwinding=("") # set while `set -e` ends the command
__cleat_traps=("")     # set while a function stands in for `trap`
__cleat_broken=("")    # set while the command is one that does not parse
__cleat_installed=("") # the variables that hold the hooks, as they were last left
__cleat_next_entry=("")
__cleat_exports=("")
__cleat_version=($((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1])))
if [[ -n ${CLEAT_BASH_3-} ]]; then
    __cleat_version=302
fi
__cleat_startup=("${CLEAT_STARTUP-}")
unset CLEAT_CHANNEL CLEAT_STARTUP

{
    IFS= read -r __cleat_secret
    IFS= read -r -d '' __cleat_exports
} <"$__cleat_channel.reply"

__cleat_return() {
    builtin return "$1"
}

# Sends mark $1 with fields $2 and free text $3. /dev/tty works after `exec >file`.
__cleat_mark() {
    builtin local text="${3-}"
    if [[ $text == *[%[:cntrl:]]* ]]; then
        text=${text//\%/%25}
        text=${text//$'\a'/%07}
        text=${text//$'\n'/%0A}
        text=${text//$'\e'/%1B}
    fi
    builtin printf '\033]133;%s;cleat=%s;%s%s\007' "$1" "$__cleat_secret" "$2" "$text" >|/dev/tty
}

__cleat_pagers_off() {
    # shellcheck disable=SC2050
    if [[ "@PAGERS_NOW@" != @PAGERS_OFF@ ]]; then
        builtin export @PAGERS@ 2>/dev/null || builtin :
    fi
}

# The command file goes with a daemon that crashes. The next brings it back, and sends a line.
__cleat_await_daemon() {
    builtin local released
    builtin read -r released <"$__cleat_channel.reply" || builtin exit
}

# Takes the command from the daemon and sends the start mark. Returns the status before it.
__cleat_begin() {
    __cleat_options=$-
    builtin set +x
    if [[ :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_options+=' |'
    fi
    until {
        IFS= builtin read -r __cleat_status
        IFS= builtin read -r -d '' __cleat_text || builtin :
    } <"$__cleat_channel.command"; do
        __cleat_await_daemon
    done
    __cleat_pagers_off

    # `eval` flattens PIPESTATUS, so the end hook goes inside the text. That is only safe when
    # the text is complete.
    if __cleat_parses; then
        __cleat_text+=$'\n\n{ __cleat_end "$?" "${PIPESTATUS[@]}"; } 2>/dev/null'
    else
        __cleat_broken=yes
        __cleat_mend_parser
    fi
    if [[ $__cleat_options == *x* ]]; then
        __cleat_text="{ \\builtin set -x; __cleat_return $__cleat_status && \\builtin :; } 2>/dev/null; $__cleat_text"
    fi
    [[ $__cleat_text != *trap* ]] || __cleat_stand_in_for_trap
    # Lets the error trap see failures inside functions.
    builtin set -E
    __cleat_unwinding=
    __cleat_open=yes
    __cleat_mark C ''
    builtin return "$__cleat_status"
}

# The command's own traps must not take the place of ours. A function cannot set the other two.
__cleat_stand_in_for_trap() {
    if [[ $__cleat_text != *RETURN* && $__cleat_text != *DEBUG* && :$SHELLOPTS: != *:posix:* ]] &&
        ! builtin declare -F trap >/dev/null; then
        __cleat_traps=yes
        builtin eval 'function trap { { __cleat_trap "$@"; } 3>&2 2>/dev/null; }'
    fi
}

# A syntax error leaves the parser confused until the next `eval`. After one inside `$(`, bash 5.2
# also writes outside its stack of quotes, and in the end aborts. A plain error resets that stack.
__cleat_mend_parser() {
    if [[ -n $__cleat_broken ]]; then
        builtin eval ')' || builtin eval :
    fi
}

# bash parses a whole line before it runs any of it, and the first thing that it runs returns.
__cleat_parses() {
    builtin eval "\\builtin return 0; { :"$'\n'"$__cleat_text"$'\n}'
}

# Ends the command, if that has not been done, with status $1 and pipeline statuses $2...
__cleat_end() {
    [[ -z $__cleat_open ]] || __cleat_close "$@"
}

# Sends the end mark, then waits until the daemon has thrown away input that the command left unread.
__cleat_close() {
    builtin set +ex
    [[ -z $__cleat_broken ]] || __cleat_mend_parser
    builtin local IFS=' ' jobs='' released
    __cleat_open=
    __cleat_broken=
    __cleat_status=$1
    __cleat_text=
    if builtin kill -0 %%; then
        jobs=yes
    fi
    __cleat_mark D "$1;${*:2};$jobs;" "${PWD-}"
    __cleat_report_exports
    # shellcheck disable=SC2034
    builtin read -r released <"$__cleat_channel.reply"

    if [[ -n $__cleat_traps ]]; then
        builtin unset -f trap
        __cleat_traps=
    fi
    if [[ $__cleat_options$- == *[uvx\|]* || $__cleat_options == *E* || :$SHELLOPTS: == *:pipefail:* ]]; then
        __cleat_restore_options
    elif [[ -n $__cleat_options ]]; then
        builtin set +E
    fi
    __cleat_options=
}

__cleat_restore_options() {
    [[ -n $__cleat_options ]] || builtin return 0
    builtin local option
    if [[ $__cleat_options == *'|' ]]; then
        builtin set -o pipefail
    else
        builtin set +o pipefail
    fi
    for option in u E v x; do
        if [[ $__cleat_options == *$option* ]]; then
            builtin set "-$option"
        else
            builtin set "+$option"
        fi
    done
}

# The test keeps the variables from landing in a new file, once the daemon has removed the pipe.
__cleat_report_exports() {
    if [[ -p $__cleat_channel.exports ]]; then
        {
            builtin export -p
            builtin printf '\0'
        } >|"$__cleat_channel.exports"
    fi
}

# The mark fails if the daemon has gone, and then nobody would read the pipe.
__cleat_exiting() {
    __cleat_mark X '' "${PWD-}" && __cleat_report_exports
}

# Ends the typed line, and gives the command's status to the user's prompt hooks.
__cleat_finish() {
    __cleat_end "$?"
    builtin eval : # in case the command has sourced something with a syntax error
    __cleat_install
    if [[ -z $__cleat_hooked ]]; then
        __cleat_prompt
    fi
    builtin return "$__cleat_status"
} 2>/dev/null

# The error trap. Under `set -e` it succeeds, so that the trap returns from each function in
# turn and then from run.bash, where bash would have exited.
__cleat_must_unwind() {
    if [[ $- != *e* || $BASH_SUBSHELL != 0 || ${BASHPID-$$} != "$$" ]]; then
        builtin return 1
    fi
    if ((${#BASH_SOURCE[@]} == 1)); then
        builtin set +e
        builtin return 1
    fi
    __cleat_unwinding=yes
}

# Succeeds if the user's error trap would run here, had `set -E` not been turned on for ours.
__cleat_trap_applies() {
    builtin local errtrace='set +-[a-zA-Z]*E|errtrace'
    if [[ -n $__cleat_unwinding && -n $__cleat_options ]]; then
        builtin return 1
    elif [[ -z $__cleat_options || $__cleat_options == *E* || $__cleat_text =~ $errtrace ]]; then
        builtin return 0
    fi
    __cleat_depth
    (($? <= __cleat_trap_depth && BASH_SUBSHELL == 0))
}

# Returns how many of the user's functions are running.
__cleat_depth() {
    builtin local name depth=0
    for name in "${FUNCNAME[@]}"; do
        if [[ $name != source && $name != trap && $name != __cleat_* ]]; then
            depth=$((depth + 1))
        fi
    done
    builtin return "$depth"
}

# Sets the trap for $1, ERR or EXIT, so that it also runs the user's text $2.
__cleat_wrap_trap() {
    # The first line has no quotes, so that it is safe to parse.
    builtin local save='{ __cleat_status=$?; __cleat_mend_parser; } 2>/dev/null'$'\n'
    builtin local own='{ __cleat_return "$__cleat_status" && \builtin :; } 2>/dev/null'$'\n'"$2"$'\n'
    if [[ $1 == EXIT ]]; then
        builtin trap -- "$save{ __cleat_exiting || \\builtin :; } 2>/dev/null; $own" EXIT
        builtin return
    fi
    own="if { __cleat_trap_applies; } 2>/dev/null; then $own fi"
    [[ -n $2 ]] || own=
    __cleat_trap_depth=0
    __cleat_depth || __cleat_trap_depth=$?
    builtin trap -- "$save$own"'
{ __cleat_must_unwind && \builtin return "$__cleat_status"; } 2>/dev/null' ERR
}

# Stands in for `trap` during one command. Descriptor 3 is the real stderr.
__cleat_trap() {
    # shellcheck disable=SC2064
    builtin trap "$@" 2>&3 || builtin return
    builtin local action signal
    [[ ${1-} != -- ]] || builtin shift
    if [[ $BASH_SUBSHELL != 0 || ${1--p} == -[lpP]* ]]; then
        builtin return 0
    fi
    action=$1
    if [[ $# == 1 || $1 == - ]]; then
        action=
    fi
    for signal in "${@:$# > 1 ? 2 : 1}"; do
        case $signal in
        ERR | err) __cleat_wrap_trap ERR "$action" ;;
        EXIT | exit | 0) __cleat_wrap_trap EXIT "$action" ;;
        esac
    done
}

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
    __cleat_open=yes
    __cleat_typing=$__cleat_hooked
    __cleat_next_entry=${HISTCMD-}
    __cleat_mark A '' "${PWD-}"
} 2>/dev/null

# Sends the start mark of a typed command, from PS0. History holds the only copy of the text.
# If it did not grow, its last entry may be an older command, and the mark says so.
__cleat_announce() {
    builtin local entry freshness=old
    entry=$(HISTTIMEFORMAT='' builtin history 1)
    if [[ $entry =~ ^\ *([0-9]+).\ (.*) ]]; then
        entry=${BASH_REMATCH[2]}
        # In bash 4, a prompt hook always finds 1 in HISTCMD.
        if [[ ${BASH_REMATCH[1]} == "$__cleat_next_entry" && $__cleat_next_entry != 1 ]]; then
            freshness=new
        fi
    fi
    __cleat_mark T "$freshness;" "$entry"
} 2>/dev/null

# Succeeds if variable $1 can be assigned. Assigning a read-only one would abort the hook.
__cleat_writable() {
    builtin local "$1"
}

# Puts back whatever a start-up file or a command has overwritten.
__cleat_install() {
    [[ ${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS == "$__cleat_installed" ]] || __cleat_reinstall
}

__cleat_reinstall() {
    builtin local first='__cleat_first && \builtin :'
    if __cleat_writable PROMPT_COMMAND; then
        __cleat_hooked=yes
        if [[ ${PROMPT_COMMAND-} != "$first"* ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND-}
            PROMPT_COMMAND=$first$'\n'${PROMPT_COMMAND//"$first"/:}
        fi
        if ((__cleat_version >= 501)); then
            # This element outlives `PROMPT_COMMAND=text`, which sets only the first.
            PROMPT_COMMAND[999]=__cleat_prompt
        elif [[ $PROMPT_COMMAND != *$'\n__cleat_prompt' ]]; then
            PROMPT_COMMAND=${PROMPT_COMMAND//__cleat_prompt/:}$'\n__cleat_prompt'
            # A nested shell has no such functions.
            builtin export -n PROMPT_COMMAND
        fi
    else
        __cleat_hooked=
    fi
    if ((__cleat_version >= 404)) && [[ ${PS0-} != *__cleat_announce* ]]; then
        if builtin shopt -q promptvars && __cleat_writable PS0; then
            PS0=${PS0-}'${__cleat_typing:+$(__cleat_announce)}'
        fi
    fi
    if [[ ${HISTIGNORE-} != *__cleat_runner* ]] && __cleat_writable HISTIGNORE; then
        HISTIGNORE=${HISTIGNORE:+$HISTIGNORE:}'*"$__cleat_runner"*'
    fi
    if [[ :$SHELLOPTS: != *:emacs:* && :$SHELLOPTS: != *:vi:* ]]; then
        builtin set -o emacs
    fi
    __cleat_installed=${PROMPT_COMMAND[*]-}:${PS0-}:${HISTIGNORE-}:$SHELLOPTS
} 2>/dev/null

__cleat_load() {
    __cleat_typing=
    READLINE_LINE='@LINE@'
} 2>/dev/null

# bash 3 cannot reach the line, and says so.
__cleat_set_aside() {
    if ((__cleat_version < 400)); then
        __cleat_mark P ''
        builtin return
    fi
    __cleat_point=$((${#__cleat_aside} + READLINE_POINT))
    __cleat_aside+=$READLINE_LINE
    READLINE_LINE=
    __cleat_mark P kept
} 2>/dev/null

__cleat_give_back() {
    READLINE_LINE=$__cleat_aside$READLINE_LINE
    READLINE_POINT=$__cleat_point
    __cleat_aside=
} 2>/dev/null

__cleat_bind_key() {
    builtin local map line='@MACRO@'
    for map in emacs vi-insert vi-command; do
        builtin bind -m "$map" '"\e[24;70~": accept-line'
        builtin bind -m "$map" -x '"\e[24;7~": __cleat_set_aside'
        builtin bind -m "$map" -x '"\e[24;6~": __cleat_give_back'
        if ((__cleat_version >= 400)); then
            builtin bind -m "$map" -x '"\e[24;71~": __cleat_load'
            builtin bind -m "$map" '"\e[24;8~": "\e[24;71~\e[24;70~"'
        else
            # bash 3 has no READLINE_LINE, so a macro clears the line and types the new one.
            builtin bind -m "$map" '"\e[24;71~": kill-whole-line'
            builtin bind -m "$map" '"\e[24;8~": "\e[24;71~'"$line"'\e[24;70~"'
        fi
    done
    if ((__cleat_version < 400)); then
        builtin bind -m vi-command '"\e[24;72~": vi-insertion-mode'
        builtin bind -m vi-command '"\e[24;8~": "\e[24;72~\e[24;8~"'
    fi
} 2>/dev/null

# Sets __cleat_text to the action of the trap that has been printed to the command file. That
# file is free until the first prompt, and using it saves a fork.
__cleat_read_trap() {
    builtin local -a words
    IFS= builtin read -r -d '' __cleat_text <"$__cleat_channel.command"
    builtin eval "words=($__cleat_text)"
    __cleat_text=${words[2]-}
    # In POSIX mode a dash stands for no trap.
    if [[ $__cleat_text == - ]]; then
        __cleat_text=
    fi
}

# Makes way for the exported variables that the previous shell reported.
__cleat_drop_exports() {
    builtin local name
    for name in $(builtin compgen -e); do
        if [[ $name != PWD ]]; then
            builtin unset "$name"
        fi
    done
} 2>/dev/null

__cleat_bind_key
# If Ctrl-C stops the user's files, nothing below runs, and the prompt must still be marked.
__cleat_install

if [[ $__cleat_startup == login ]]; then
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

# bash parses this after the user's aliases exist. A backslash gets past them.
# shellcheck disable=SC1001,SC2064
{
    \builtin set +e
    # A start-up file may have changed directory.
    [[ $PWD == "$__cleat_directory" ]] || \builtin cd -- "$__cleat_directory" || \builtin :
    if [[ -n $__cleat_exports ]]; then
        __cleat_drop_exports
        __cleat_text=$PWD
        \builtin eval "$__cleat_exports"
        PWD=$__cleat_text
        __cleat_exports=
    fi

    [[ -e $__cleat_channel.command ]] || __cleat_await_daemon
    # A function would not see the error trap.
    \builtin trap -p ERR >|"$__cleat_channel.command"
    __cleat_read_trap
    __cleat_wrap_trap ERR "$__cleat_text"
    \builtin trap -p EXIT >|"$__cleat_channel.command"
    __cleat_read_trap
    __cleat_wrap_trap EXIT "$__cleat_text"

    __cleat_install
    __cleat_bind_key
    __cleat_pagers_off
    if [[ -z $__cleat_hooked ]]; then
        __cleat_prompt
    fi
} 2>/dev/null
