# `set -e`, which must end the command and not the shell.
#
# zsh runs the error trap just before ERR_EXIT makes it exit, and there the hooks turn the option
# off and abandon the command. But after a fatal error, such as an unset variable under `set -u`,
# zsh exits without running any trap. So where they can, stand-ins for `set` and `setopt` keep
# ERR_EXIT off, and *conceal* it in CSH_JUNKIE_HISTORY. That option does nothing in a script, and
# is inherited, made local and reset by `emulate` just as ERR_EXIT is.
#
# These keys of __cleat_command are used:
#
#   is_script           whether the command has turned on `set -e`
#   conceals_errexit    whether the stand-ins may conceal it
#   separators          `=` and the earlier IFS, or nothing if that was unset
#   function_exit_trap  the EXIT trap of the function in which the script has failed

__cleat_prepare_script() {
    builtin local name
    # Patterns for the command's code.
    builtin local -a turns_it_on runs_other_text needs_real_option
    turns_it_on=('set(opt|) ([-+][[:alpha:]_ ]#)#-[[:alpha:]]#e' '(#i)err(_|)exit')
    runs_other_text=($'(\t|[&|)f] )(.|source|eval|autoload) ' 'set "#$')
    # Code that reads the option, or can get past the stand-ins or the trap. Other text is among
    # it, because zsh runs no error trap for an `eval` or `source` that a fatal error has ended.
    needs_real_option=(
        $runs_other_text '$({|)-' 'options\[' '\[ (! |)-o ' 'builtin (trap|set|unsetopt)'
        'TRAP(Z|)ERR' '(unfunction|unhash|unset) -[[:alpha:]]#m'
    )
    __cleat_code_matches $turns_it_on $runs_other_text || builtin return 0
    __cleat_command[guards_errors]=yes
    __cleat_command[separators]="${IFS+=$IFS}"
    __cleat_code_matches $turns_it_on || builtin return 0
    for name in set setopt unsetopt; do
        __cleat_stand_in_at_callers_level $name || builtin return 0
    done
    if ! __cleat_code_matches $needs_real_option; then
        __cleat_command[conceals_errexit]=yes
        __cleat_queue unsetopt csh_junkie_history
    fi
}

# Succeeds if the user has `set -e` on, and notes that the command is a script.
__cleat_note_errexit() {
    if [[ -o errexit || -n ${__cleat_command[conceals_errexit]-} && -o cshjunkiehistory ]]; then
        __cleat_command[is_script]=yes
    else
        builtin return 1
    fi
}

__cleat_reveal_errexit() {
    if __cleat_note_errexit && [[ ! -o errexit ]]; then
        __cleat_queue setopt errexit no_csh_junkie_history
    fi
}

__cleat_conceal_errexit() {
    if __cleat_note_errexit && [[ -n ${__cleat_command[conceals_errexit]-} ]]; then
        __cleat_queue setopt no_errexit csh_junkie_history
    fi
}

# Our part of the error trap, for the status $1.
__cleat_on_error() {
    if ! __cleat_note_errexit; then
        __cleat_on_tolerated_error
        builtin return 0
    fi
    __cleat_claim_builtins
    builtin unsetopt local_options
    if ((ZSH_SUBSHELL)); then
        # A subshell may exit, and zsh looks at the option after the trap.
        builtin setopt errexit
    else
        builtin unsetopt errexit
        __cleat_abandon_script "$1"
    fi
}

__cleat_exit_script() {
    ((ZSH_SUBSHELL == 0)) || builtin exit "$1"
    builtin unsetopt local_options errexit
    __cleat_abandon_script $(($1 & 255))
}

# zsh takes SIGINT as the order to leave every function, file and `eval`, unless it is trapped.
__cleat_abandon_script() {
    builtin emulate -L zsh
    builtin local REPLY
    __cleat_command[failure]=$1
    __cleat_read_traps
    __cleat_find_trap EXIT
    __cleat_command[function_exit_trap]=$__cleat_traps[$REPLY]
    # The `always` block around a user's error trap would otherwise forget the signal.
    TRY_BLOCK_INTERRUPT=1
    builtin trap - INT
    builtin kill -INT $$
}

# A script's IFS ends with it.
__cleat_end_script() {
    if [[ -z $__cleat_command[is_script] ]] || ((!${+__cleat_command[separators]})); then
        builtin return 0
    fi
    builtin typeset -g +r IFS
    if [[ -n $__cleat_command[separators] ]]; then
        IFS=${__cleat_command[separators]#=}
    else
        builtin unset IFS
    fi
}
