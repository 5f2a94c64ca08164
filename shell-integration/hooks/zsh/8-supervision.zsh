# A command that is not plain. This file and those after it are read when the first one comes.
#
# The hooks look at its code, and at every function that it may call. Only where that calls for it
# do they add a trap, or a *stand-in*: a function with a builtin's name. Both end with the command.
# These keys of __cleat_command are used:
#
#   supervised_text  the command's text, which __cleat_supervision evaluates
#   code             its code, and that of what it calls
#   stand_ins        the names of the stand-ins
#   exit_trap        what is left to evaluate at the end of a script
#   filter           if it may send its output to a `>(...)`, the process of the one before

# What `eval` gets for such a command. It ends before the command's redirections are undone, since
# those hold for a script's EXIT trap. An error trap does not fire for a block that ends in a group.
typeset -gH __cleat_supervision='{
    { \__cleat_step __cleat_prepare; } >"/dev/null" 2>&1
    {
        \builtin eval -- "${__cleat_command[supervised_text]}"
        { __cleat_eval_status=($?); } 2>"/dev/null"
    } always {
        {
            __cleat_last_status=($?)
            '${__cleat[load]}'
            \__cleat_repair
            \__cleat_step __cleat_leave_text
        } >"/dev/null" 2>&1
        { \builtin eval -- "${__cleat_command[exit_trap]-}"; }
    }
} always {
    # The redirection fails in a restricted shell. That cannot write marks, so a new one is needed.
    {
        # After `set -e` the interruption was our own, and the run line goes on.
        [[ -z ${__cleat_command[failure]-} ]] || TRY_BLOCK_INTERRUPT=0
        \__cleat_repair
        \__cleat_step __cleat_clean_up
    } >"/dev/null" 2>&1 || [[ ! -o restricted ]] || \builtin exit "$__cleat_last_status"
}
\__cleat_return 0'

# Runs the command $1 as a trap of the caller's, and then what it has queued in the caller's scope.
#
# A function cannot do all that the hooks need: zsh hides the EXIT trap from it, and takes back its
# changes to that trap, to XTRACE and to the positional parameters. But a function's own EXIT trap
# runs after it has returned, and has none of those limits. Nor do the user's traps fire inside it.
__cleat_step() {
    builtin setopt local_options no_posix_traps no_aliases
    builtin trap -- "{ \\$1; \\builtin eval -- \"\${__cleat[queue]-}\"; } && ((1))" EXIT
    __cleat[queue]=
}

# Queues the builtin $1 with the arguments $2...
__cleat_queue() {
    __cleat[queue]+="\\builtin ${(j: :)${(@qqqq)@}[@]};"
}

# Sets $REPLY to what the builtin $1 prints with the arguments $2... A subshell would not see this
# shell's traps. `=(<<<'')` is an empty temporary file, for which zsh does not fork.
__cleat_capture() {
    # Under `ulimit -f 0`, writing the file must not end the shell.
    builtin setopt local_options local_traps
    builtin trap '' XFSZ
    () {
        builtin "${@:2}" >|$1
        REPLY=$(<$1)
    } =(<<<'') "$@"
}

__cleat_prepare() {
    builtin emulate -L zsh -o extended_glob
    builtin local code=$__cleat_command[code] REPLY
    builtin local -a code_words
    builtin unset __cleat_eval_status
    {
        __cleat_gather_code
        __cleat_command[code]=$code
        __cleat_prepare_jobs
        __cleat_prepare_script
        __cleat_prepare_traps
        __cleat_prepare_habits
        # With the line editor on, `select` would read the terminal in place of its input.
        if __cleat_mentions select; then
            __cleat_queue unsetopt zle
        fi
        if [[ $code == *exec*'>('* ]] && builtin zmodload -F zsh/system p:sysparams; then
            __cleat_command[filter]=$sysparams[procsubstpid]
        fi
    } always {
        # An error here, as from a full disk, must not keep the command from running.
        TRY_BLOCK_ERROR=0
    }
    __cleat_start_of_text $__cleat[status] "$__cleat[last_argument]" $cleat_options[xtrace]
    __cleat_command[supervised_text]=$REPLY$__cleat_command[supervised_text]
}

# Adds to the caller's $code the functions that it may call and the files that it sources by name,
# and sets its $code_words.
__cleat_gather_code() {
    builtin setopt local_options no_multibyte
    builtin local word added
    builtin local -a new_words sources
    # The middle of a very long command is data, as a rule, and would take seconds to search.
    if (($#code > 100000)); then
        code=${code[1, 50000]}${code[-50000, -1]}
    fi
    added=$code
    while [[ -n $added ]]; do
        # `(u)` drops repeated words, and `${one:|other}` is the elements that the other lacks.
        new_words=(${(us: :)${added//[$'\t\n;()`"\'']/ }})
        new_words=(${new_words:|code_words})
        # The lines that start with `source` or `.`, and then the second word of each.
        sources=(${(M)${(f)added}:#$'\t'##(source|.) *})
        sources=(${${sources#* }%% *})
        code_words+=($new_words)
        added=
        for word in $new_words; do
            added+=${functions[$word]:+$'\n'$functions[$word]}
            # `(L-100000)` picks a file that is shorter than that.
            if [[ -n $sources[(re)$word] && -n $word(#qN-.L-100000) ]]; then
                __cleat_parse "$(<$word)"
                added+=$'\n'$__cleat[parsed]
            fi
        done
        code+=$added
    done
}

# Succeeds if a word of the command's code matches the pattern $1.
__cleat_mentions() {
    (($code_words[(I)($1)]))
}

# Succeeds if a part of the command's code matches one of the patterns $1...
__cleat_code_matches() {
    builtin local pattern="*(${(j:|:)@})*"
    [[ $code$'\n' == $~pattern ]]
}

# Gives the builtin $1 a stand-in with the body $2, unless the user has replaced or disabled it.
# Stand-ins need `builtin`, so there are none where a function of that name may be in use.
__cleat_stand_in() {
    if ((${+functions[$1]} || $__cleat_disabled[(Ie)$1])) || __cleat_may_replace_builtin; then
        builtin return 1
    fi
    # The local variable tells a wrapped trap that this is the hooks' code.
    functions[$1]='
        { \builtin local __cleat_in_stand_in= && \builtin unsetopt xtrace; } 2>"/dev/null"
        '$2
    __cleat_command[stand_ins]+=" $1"
}

__cleat_may_replace_builtin() {
    (($__cleat_disabled[(Ie)builtin])) ||
        [[ $code == *'builtin ()'* || -n $__cleat[has_builtin_function] && $code == *builtin* ]]
}

# Sets $REPLY to what goes before a text, on its first line, so that it finds $1 in `$?` and $2 in
# `$_`. If $3 is `on`, tracing comes on there, which keeps `eval` out of the trace.
__cleat_start_of_text() {
    REPLY="\\__cleat_enter_text $1 ${(qqqq)2} && ((1));"
    if [[ $3 == on ]]; then
        REPLY="\\builtin setopt 'xtrace' && $REPLY"
    fi
    REPLY="{ $REPLY } 2>'/dev/null'; "
}

__cleat_enter_text() {
    {
        builtin return "$1"
    } always {
        __cleat_release_builtins "${__cleat_command[code]-}"
    }
}

# Works out the status, when the text has ended or been abandoned.
__cleat_leave_text() {
    builtin local tracing="${options[xtrace]}"
    __cleat_note_errexit && ((1))
    builtin emulate -L zsh
    ((ZSH_SUBSHELL == 0)) || builtin return 0
    __cleat_queue unsetopt xtrace
    builtin local result=${__cleat_result[1]:-${__cleat_eval_status:-$__cleat_last_status}}
    if [[ -n $__cleat_command[failure] ]]; then
        result=$__cleat_command[failure]
    elif ((!${+__cleat_eval_status} && result < 128)) &&
        [[ $__cleat_command[code] == *'${'*'?'* && $__cleat_command[code] != *return* ]]; then
        # Of all errors only `${name?}` gets past `eval`, and it leaves any number in `$?`.
        result=1
    fi
    __cleat_command[status]=$result
    __cleat_stop_watching_jobs
    __cleat_leave_traps $tracing
}

# Takes away what the hooks have added for the command, and what was to end with it.
__cleat_clean_up() {
    builtin emulate -L zsh
    ((ZSH_SUBSHELL == 0)) || builtin return 0
    builtin local name
    __cleat_queue unsetopt errexit errreturn xtrace
    __cleat_command[status]=${__cleat_command[failure]:-$__cleat_command[status]}
    for name in ${(s: :)__cleat_command[stand_ins]}; do
        [[ $functions[$name] != *__cleat* ]] || builtin unfunction $name
    done
    {
        __cleat_end_jobs
        __cleat_end_traps
        __cleat_end_script
        __cleat_end_habits
    } always {
        TRY_BLOCK_ERROR=0
    }
    __cleat_install
}

# After `exec > >(tee log)` the last output is still on its way. This gives the filter half a second
# to pass it on and exit. It may take longer, if a background job holds its input open.
__cleat_await_filter() {
    [[ $sysparams[procsubstpid] != $__cleat_command[filter] ]] || builtin return 0
    builtin zmodload zsh/zselect
    repeat 50; do
        builtin kill -0 $sysparams[procsubstpid] || builtin break
        builtin zselect -t 1
    done
}
