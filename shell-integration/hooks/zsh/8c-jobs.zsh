# Background jobs, which must behave as in a script.
#
# Turning MONITOR off would do that, but would leave jobs in the shell's process group, where a
# Ctrl-C at the prompt reaches them, and would disable Ctrl-Z and `fg`. So it stays on, and the
# hooks make up the three differences: a job reads /dev/null in place of the terminal, zsh does not
# announce its start or end, and the first job is %1.
#
# These keys of __cleat_command are used:
#
#   watches_jobs  whether our debug trap looks out for statements that start a job
#   statements    the command's code without its indentation
#   is_detached   whether the shell has been set up for a job, and is still to be put back
#   has_no_input  whether /dev/null has replaced the terminal as the shell's input
#   is_muted      whether zsh's announcements go to a spare terminal

# The `eval` and the blocks around a command take up zsh's lowest job numbers. So the agent gets
# numbers of its own, and element N of this array is zsh's number for its job N.
typeset -gaH __cleat_jobs

__cleat_prepare_jobs() {
    builtin local name
    if __cleat_mentions '&|&\||coproc' && ! __cleat_may_replace_builtin; then
        __cleat_command[watches_jobs]=yes
        # `exec` does its part below only under SHIN_STDIN, which is off in a sourced file and
        # cannot be set. But a function that `emulate -c` has defined always has those options.
        builtin emulate zsh -o shin_stdin -c '__cleat_as_at_prompt() { "$@"; }'
        __cleat_command[statements]=$'\n'${(F)${(f)code}##$'\t'#}$'\n'
    fi
    if [[ -z $__cleat_command[watches_jobs]$jobstates && $code != *%* ]]; then
        builtin return 0
    fi
    for name in wait jobs kill fg bg disown; do
        if __cleat_mentions $name && [[ $name == (wait|jobs) || $code == *%* ]]; then
            __cleat_stand_in_for_jobs $name
        fi
    done
}

# Our debug trap, which zsh runs before each statement.
#
# zsh 5.9 mixes up two flags when it has a debug trap. It then skips a subshell's EXIT trap, and
# runs the shell's too early after an error trap. Where that could happen, the hooks stop watching.
__cleat_before_statement() {
    ((ZSH_SUBSHELL == 0 && !${+__cleat_in_stand_in})) || builtin return 0
    builtin emulate -L zsh
    builtin local statement=${ZSH_DEBUG_CMD//$'\t'} follows_a_job=$__cleat_command[is_muted]
    builtin local subshell_trap=$'*(\\(\n|[$<>=]\\(|`)*trap*(EXIT| 0)*'
    __cleat_reattach
    if [[ -z $__cleat_command[watches_jobs] || $statement == $~subshell_trap ]]; then
        __cleat_stop_watching_jobs
    elif [[ $statement == 'coproc '* ]] || __cleat_is_in_background $statement; then
        # In `one & two &` the second is %2, however soon the first has ended.
        [[ -n $follows_a_job ]] || __cleat_free_job_numbers
        __cleat_number_jobs
        __cleat_as_at_prompt __cleat_detach
    fi
    builtin return 0
}

# zsh gives the debug trap a statement without its `&`, so this looks for it in the code. That has
# the `&` after the statement's last line, or after its first if a here-document follows.
__cleat_is_in_background() {
    builtin local newline=$'\n' before=$'(\n|[)] |eval [\'"])'
    [[ $__cleat_command[statements] == *${~before}($1|${1%%$newline*})' &'[^\&\>]* ]]
}

# Sets the shell up for a statement that starts a job.
#
# zsh writes announcements to a descriptor of its own. `exec <FILE` has it open that again, on its
# input or else its output, whichever is a terminal. /dev/ptmx is a new terminal that nobody reads.
# Without MONITOR, zsh does not try to become its foreground.
__cleat_detach() {
    builtin setopt extended_glob no_monitor
    builtin local outer_lines=${(F)${(f)ZSH_DEBUG_CMD}:#$'\t'*}
    builtin local -a words
    words=(${(z)outer_lines##(cd [^ ]## \&\& )#})
    __cleat_command[is_detached]=yes
    if [[ -t 0 ]]; then
        __cleat_command[has_no_input]=yes
        builtin exec </dev/null
    fi
    # Of `first && second &` zsh runs the first in the foreground. Unless that is only a `cd`, it
    # needs the real terminal.
    if ((!$words[(Ie)&&] && !$words[(Ie)||])); then
        __cleat_command[is_muted]=yes
        { builtin exec </dev/null; } <&0 1<>/dev/ptmx
    fi
}

# Undoes that.
__cleat_reattach() {
    [[ -z $__cleat_command[is_detached] ]] || __cleat_as_at_prompt __cleat_reopen_terminal
}

__cleat_reopen_terminal() {
    builtin setopt no_monitor
    { builtin exec <>$cleat_shell[terminal]; } <&0
    __cleat_command[is_muted]=
    # A redirection may have come into force since. The input then has to wait until that ends.
    if [[ -n $__cleat_command[has_no_input] && /dev/fd/0 -ef /dev/null ]]; then
        __cleat_command[has_no_input]=
        builtin exec <>$cleat_shell[terminal]
    fi
    # If the left side of a pipeline has ended meanwhile, zsh has tried in vain to take the terminal
    # back, and may have turned MONITOR off for the rest of the command. Under MONITOR this `exec`
    # takes the terminal, which is safe once the pipeline is over.
    if [[ -t 0 ]]; then
        __cleat_command[is_detached]=
        builtin setopt monitor
        { builtin exec <>$cleat_shell[terminal]; } <&0
    fi
}

__cleat_stop_watching_jobs() {
    builtin setopt local_options no_local_traps
    __cleat_reattach
    __cleat_command[watches_jobs]=
    [[ $functions[TRAPDEBUG] != *__cleat_before_statement* ]] || builtin unfunction TRAPDEBUG
}

# The error trap has run, and the command goes on.
__cleat_on_tolerated_error() {
    [[ -n ${__cleat_command[watches_jobs]-} ]] || builtin return 0
    builtin emulate -L zsh
    builtin setopt no_local_traps
    if [[ $__cleat_command[code] == *trap* || -n $__cleat_earlier_traps[(I)*EXIT] ]]; then
        __cleat_stop_watching_jobs
    fi
}

# Inside a pipeline zsh would also forget that, and close a descriptor that has a new use by then.
__cleat_free_job_numbers() {
    __cleat_number_jobs
    [[ -p /dev/fd/0 ]] || __cleat_forget_ended_jobs
}

# Gives each new job the lowest number that is free.
__cleat_number_jobs() {
    builtin emulate -L zsh
    builtin local -i number
    # Before zsh 5.9, a subshell can list its parent's jobs but does not have them in $jobstates.
    ((ZSH_SUBSHELL == 0 || $#jobstates)) || builtin return 0
    for ((number = 1; number <= $#__cleat_jobs; number++)); do
        ((${+jobstates[$__cleat_jobs[number]]})) || __cleat_jobs[number]=
    done
    # `(ie)` gives the index of the first empty element, or else of the one after the last.
    for number in ${(kn)jobstates}; do
        (($__cleat_jobs[(Ie)$number])) || __cleat_jobs[$__cleat_jobs[(ie)]]=$number
    done
}

# Gives the builtin $1 a stand-in that takes the agent's job numbers. Without MONITOR, `wait` and
# `jobs` announce nothing.
__cleat_stand_in_for_jobs() {
    builtin local call='\builtin '$1' "${__cleat_arguments[@]}"'
    case $1 in
    wait) call='\builtin setopt local_options no_monitor notify && '$call ;;
    jobs) call='\__cleat_list_jobs "${__cleat_arguments[@]}"' ;;
    esac
    __cleat_stand_in $1 '
        \builtin local -a __cleat_arguments
        \__cleat_translate_jobs '$1' "$@" && '$call' && ((1))
        \__cleat_return $? && ((1))'
}

# Sets __cleat_arguments to the arguments $2... of the builtin $1, with zsh's numbers for the jobs.
# Fails for a job that is not there: zsh might take it for one of the hooks', and kill the shell.
__cleat_translate_jobs() {
    builtin emulate -L zsh
    builtin local argument number state
    [[ $1 == wait ]] || __cleat_free_job_numbers
    __cleat_number_jobs
    for argument in "${@:2}"; do
        case $argument in
        %<->) number=$__cleat_jobs[${argument#%}] ;;
        # A job's state has a `+` if it is the current one, and a `-` if it is the previous one.
        % | %% | %+) number=${${(k)jobstates[(r)*:+:*]}:-${${(kOn)jobstates}[1]}} ;;
        %-) number=${(k)jobstates[(r)*:-:*]} ;;
        *)
            __cleat_arguments+=("$argument")
            builtin continue
            ;;
        esac
        if [[ -z $number ]]; then
            builtin print -ru2 -- "$1: $argument: no such job"
            [[ $1 != kill ]] || builtin return 1
            builtin return 127
        fi
        # zsh keeps the status of a job that has ended only under its last process's id. A job can
        # end before `wait` gets to it, so that id also stands for any job of one process.
        state=$jobstates[$number]
        if [[ $1 == wait && ($state == done:* || $state == running:* && $state != *=*=*) ]]; then
            __cleat_arguments+=(${${state##*:}%=*})
        else
            __cleat_arguments+=(%$number)
        fi
    done
}

# Does what `jobs` does, with the agent's numbers.
__cleat_list_jobs() {
    builtin emulate -L zsh
    builtin setopt extended_glob no_monitor notify
    builtin local REPLY line
    builtin local -a match mbegin mend
    # In a subshell zsh 5.9 can leave the last job out, unless it is named.
    if ((ZSH_SUBSHELL)) && [[ $* != *(%|-[[:alpha:]]#[rs])* ]]; then
        builtin set -- "$@" %${(kn)^jobstates}
    fi
    __cleat_capture jobs "$@" || builtin return
    for line in ${(f)REPLY}; do
        builtin print -r -- ${line/(#b)(#s)\[(<->)\]/[$__cleat_jobs[(Ie)$match[1]]]}
    done
}

__cleat_end_jobs() {
    __cleat_stop_watching_jobs
    __cleat_number_jobs
}
