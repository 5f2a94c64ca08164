# The user's traps. The hooks need the error trap for `set -e` and the debug trap for jobs, and the
# user's debug trap must not see the hooks. So the user's are *wrapped* in code of ours, which a
# stand-in for `trap` keeps in place and out of listings. These keys of __cleat_command are used:
#
#   watches_traps  whether the command may change a trap that matters
#   guards_errors  whether it may turn on `set -e`
#   failure        the status that has ended it under `set -e`

# Traps, by signal if they are text and by name if they are functions: as they are, and as they were
# before the command.
typeset -gAH __cleat_traps __cleat_earlier_traps
# The user's actions that have been wrapped. A wrapper holds its action's index.
typeset -gaH __cleat_actions

# Fills __cleat_traps. It sees the caller's EXIT trap only inside a step or another trap.
__cleat_read_traps() {
    builtin emulate -L zsh
    builtin local REPLY name
    builtin local -a words
    builtin local -i index
    __cleat_traps=()
    __cleat_capture trap
    # The list has `trap -- ACTION SIGNAL` for each. `(z)` splits it, and `(Q)` takes quotes off.
    words=(${(z)REPLY})
    for ((index = 1; index + 3 <= $#words; index++)); do
        if [[ $words[index] == trap && $words[index+1] == -- ]]; then
            __cleat_traps[$words[index+3]]=${(Q)words[index+2]}
        fi
    done
    # This one is `__cleat_capture`'s own.
    builtin unset '__cleat_traps[XFSZ]'
    for name in TRAPEXIT TRAPZERR TRAPERR TRAPDEBUG; do
        ((!${+functions[$name]})) || __cleat_traps[$name]=$functions[$name]
    done
}

# Queues setting the trap $1, a key of __cleat_traps, to the action $2. Without one it is removed.
__cleat_queue_trap() {
    if (($# == 1)); then
        __cleat_queue trap - ${1#TRAP}
    elif [[ $1 == TRAP* ]]; then
        __cleat[queue]+="functions=('$1' ${(qqqq)2});"
    else
        __cleat_queue trap -- "$2" $1
    fi
}

# Sets $REPLY to the name of the trap for the signals that match $1, or to nothing.
__cleat_find_trap() {
    REPLY=${__cleat_traps[(i)(TRAP|)($1)]}
}

# Wraps the user's error and debug traps, and sets our own where there is none and one is needed.
__cleat_wrap_traps() {
    builtin emulate -L zsh
    builtin local REPLY
    __cleat_read_traps
    __cleat_find_trap 'ZERR|ERR'
    if [[ -n $REPLY && $__cleat_traps[$REPLY] != *__cleat* ]]; then
        if [[ -n $__cleat_command[guards_errors] || -n $__cleat_command[watches_jobs] ]]; then
            __cleat_wrap_trap $REPLY
        fi
    elif [[ -z $REPLY && -n $__cleat_command[guards_errors] ]]; then
        # Unlike text, a function leaves $pipestatus alone.
        __cleat_queue_trap TRAPZERR '{ \__cleat_on_error $?; } 2>"/dev/null"'
    fi
    __cleat_find_trap DEBUG
    if [[ -n $REPLY && $__cleat_traps[$REPLY] != *__cleat* ]]; then
        __cleat_wrap_trap $REPLY
    elif [[ -z $REPLY && -n $__cleat_command[watches_jobs] ]]; then
        __cleat_queue_trap TRAPDEBUG '{ \__cleat_before_statement; } 2>"/dev/null"'
    fi
}

# Wraps the user's trap $1, so that it does not run for the hooks' own commands. `case` is the one
# test that leaves `$?` and $pipestatus as they are.
__cleat_wrap_trap() {
    builtin local action=$__cleat_traps[$1]
    # `(Ie)` gives the index of an element, or 0.
    (($__cleat_actions[(Ie)$action])) || __cleat_actions+=("$action")
    builtin local label=__cleat_action_$__cleat_actions[(Ie)$action]
    builtin local subject='${ZSH_DEBUG_CMD-} ${funcstack[*]-} ${__cleat_in_stand_in+__cleat}'
    if [[ $1 == *ERR ]]; then
        subject+=' ${__cleat[error_status]::=$?}'
        action="{ $action"'
            } always { { \__cleat_on_error ${__cleat[error_status]}; } 2>"/dev/null"; }'
    fi
    __cleat_queue_trap $1 "case \"$subject\" in *__cleat* | $label) ;; *) $action"$'\n'';; esac'
}

# Takes our code out of the traps for the signals that match $1...
__cleat_unwrap_traps() {
    builtin emulate -L zsh
    builtin local REPLY signals action
    __cleat_read_traps
    for signals; do
        __cleat_find_trap $signals
        action=$__cleat_traps[$REPLY]
        if [[ $action == *__cleat_action_* ]]; then
            __cleat_queue_trap $REPLY "$__cleat_actions[${${action#*__cleat_action_}%%[^0-9]*}]"
        elif [[ $action == *__cleat_* ]]; then
            __cleat_queue_trap $REPLY
        fi
    done
}

# Notes the traps before a command that may change them.
__cleat_prepare_traps() {
    # A script can end itself with `kill $$`, which an interactive zsh ignores until told otherwise.
    if [[ $code == *kill*'$$'* ]]; then
        __cleat_read_traps
        ((${+__cleat_traps[TERM]} || ${+functions[TRAPTERM]})) || __cleat_queue trap - TERM
    fi
    if [[ -z $__cleat_command[guards_errors]$__cleat_command[watches_jobs] ]]; then
        __cleat_mentions 'trap|TRAP*' || builtin return 0
    fi
    __cleat_command[watches_traps]=yes
    __cleat_wrap_traps
    __cleat_earlier_traps=("${(@kv)__cleat_traps}")
    # The stand-in is needed where a trap has our code, or is about to get it.
    if [[ $__cleat[queue]$__cleat_traps == *__cleat_* || $code == *DEBUG* ]]; then
        __cleat_stand_in_at_callers_level trap
    fi
}

# Gives the builtin $1 a stand-in which leaves the real call to a step, so that it acts on the
# caller's scope. A step has no status, so a trial that changes nothing gives that, and any message.
# In the trial EXIT takes the place of DEBUG, which would fire at once. No step runs inside another
# trap, and there the stand-in makes the call itself.
__cleat_stand_in_at_callers_level() {
    __cleat_stand_in $1 '
        \__cleat_prepare_call '$1' "$@"
        if [[ :$ZSH_EVAL_CONTEXT == *:trap* || " ${funcstack[*]}" == *" TRAP"* ]]; then
            \__cleat_call_in_trap '$1'
            \builtin return
        fi
        \builtin setopt local_options local_traps
        {
            \builtin '$1' "${@/#%DEBUG/EXIT}" >"/dev/null" 2>&3 && ((1))
        } always {
            __cleat_in_stand_in=$?
            \builtin emulate -L zsh
            \builtin setopt no_aliases no_xtrace
            \builtin trap -- "$__cleat[call]" "EXIT"
        } 3>&2 2>"/dev/null" && ((1))
        \__cleat_return $__cleat_in_stand_in && ((1))'
}

# Sets __cleat[call] to text that calls the builtin $1 with the arguments $2..., so that the builtin
# sees the shell as the user believes it to be.
__cleat_prepare_call() {
    builtin local before=__cleat_reveal_errexit after=__cleat_conceal_errexit
    builtin local flush='\builtin eval -- "${__cleat[queue]}"; __cleat[queue]=;'
    if [[ $1 == trap ]]; then
        before=
        after=__cleat_wrap_traps
        # Without arguments, `trap` lists the traps.
        (($# > 2)) || [[ ${2---} != -- ]] || before="__cleat_unwrap_traps 'ZERR|ERR' 'DEBUG'"
    fi
    __cleat[queue]=
    __cleat[call]="$before; $flush \\builtin ${(j: :)${(@qqqq)@}[@]}; $after; $flush"
    __cleat[call]="{ { ${__cleat[call]} } && ((1)); } 2>'/dev/null'"
}

__cleat_call_in_trap() {
    # NO_LOCAL_TRAPS lets a trap outlive this function, and POSIX_TRAPS does so for an EXIT trap.
    if [[ $1 == trap ]]; then
        builtin setopt local_options no_local_traps posix_traps
    fi
    builtin eval -- "${__cleat[call]}"
}

# When the text has ended: a script's EXIT trap is due, and any other command's needs a notice. $1
# says whether the text was being traced.
__cleat_leave_traps() {
    [[ -n $__cleat_command[watches_traps] ]] || builtin return 0
    builtin local REPLY action
    __cleat_read_traps
    __cleat_find_trap EXIT
    if [[ $__cleat_traps[$REPLY] != "$__cleat_earlier_traps[$REPLY]" ]]; then
        action=$__cleat_traps[$REPLY]
    fi
    if [[ -z $__cleat_command[is_script] ]]; then
        [[ -z $action ]] || __cleat_notice \
            "The EXIT trap has not run. It stays with this session's shell, and runs when that" \
            'exits. A command that has `set -e` runs its own at its end.'
        builtin return 0
    fi
    [[ -z $action ]] || __cleat_queue_trap $REPLY
    # `exit` in the trap only sets the script's status.
    if ((!${+functions[exit]})); then
        functions[exit]='{ \__cleat_exit_script "${1:-$?}"; } 2>"/dev/null"'
        __cleat_command[stand_ins]+=' exit'
    fi
    [[ $REPLY != TRAP* ]] || action="() { $action"$'\n}'
    if [[ -n $__cleat_command[function_exit_trap] &&
        $__cleat_command[function_exit_trap] != "$__cleat_traps[$REPLY]" ]]; then
        action=$__cleat_command[function_exit_trap]$'\n'$action
    fi
    __cleat_start_of_text $__cleat_command[status] '' "$1"
    __cleat_command[exit_trap]=$REPLY$action$'\n{ __cleat_command[exit_trap]=; } 2>"/dev/null"'
}

# A script's traps end with it. Another command's stay, and a debug trap stays wrapped.
__cleat_end_traps() {
    [[ -n $__cleat_command[watches_traps] ]] || builtin return 0
    builtin local name
    __cleat_command+=(guards_errors '' watches_jobs '')
    __cleat_wrap_traps
    __cleat_unwrap_traps 'ZERR|ERR'
    if [[ $__cleat_traps[TRAPDEBUG] == *__cleat_before_statement* ]]; then
        __cleat_queue_trap TRAPDEBUG
    fi
    if [[ -n $__cleat_command[is_script] ]]; then
        for name in ${(k)__cleat_traps}; do
            __cleat_queue_trap $name
        done
        for name in ${(k)__cleat_earlier_traps}; do
            __cleat_queue_trap $name "$__cleat_earlier_traps[$name]"
        done
    fi
}
