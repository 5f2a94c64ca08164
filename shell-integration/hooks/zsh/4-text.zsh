# Makes the text that `eval` gets.

# What a text leaves when it reaches its end: its status, its last argument and its $pipestatus.
typeset -gaH __cleat_result

# Sets __cleat[parsed] to the code of the text $1, or to nothing if that has an error. Assigning to
# $functions has zsh parse a text without running it, and reading it back gives the code.
__cleat_parse() {
    builtin eval 'functions=(__cleat_parsed "$1")'
    __cleat[parsed]="${functions[__cleat_parsed]-}"
    builtin unfunction __cleat_parsed
}

# The command has been parsed with a word after it, which shows whether it is complete.
__cleat_compose_text() {
    builtin emulate -L zsh -o extended_glob
    builtin local text=$__cleat_command[text] code=$__cleat[parsed]
    __cleat[parsed]=
    if [[ ${code[-21, -1]} == $'\n\t__cleat_end_of_text' && $code != *TRAPDEBUG* ]]; then
        # `eval` would flatten $pipestatus. A function without a name leaves that and `$_` alone
        # until its arguments are expanded. A TRAPDEBUG that the text defines would see this.
        text+=$'\n\n() { __cleat_result=("$@"); } $? "$_" "${pipestatus[@]}" 2>"/dev/null"'
    elif [[ -z $code && $text == *'|'[[:space:]]# ]]; then
        # `eval` fails with no message when the text ends in a pipe. This makes it print one.
        text+=$'\n;'
    fi
    if ! __cleat_is_plain && __cleat_load; then
        __cleat[was_plain]=
        __cleat_command+=(text "$__cleat_supervision" supervised_text "$text" code "$code")
    else
        __cleat[was_plain]=yes
        # An exported variable can be changed by `cd`, by arithmetic, and by `print` with `-v` or
        # `%n`, which an expansion or an escape may hide.
        builtin local arithmetic='([{\(\[]|print)*(=|++|--)'
        builtin local printing='print*(-[[:alpha:]]#v|%[^[:alpha:]]#[hlL]#n|[$`]|\\[0-9xuU])'
        [[ $code == *(cd|$~arithmetic|$~printing)* ]] || __cleat[was_plain]=inert
        # This is on the text's first line, and gives it the `$?` and `$_` of the command before.
        # `(qqqq)` quotes in a way that no option alters.
        builtin local start="\\__cleat_return $__cleat[status] ${(qqqq)__cleat[last_argument]}"
        __cleat_command[text]="$start && ((1)); $text"
    fi
}

# Succeeds if the caller's $code cannot start a job, end in a special way, or change anything that
# the hooks depend on. Any word counts as a command here, since a mistake that way only costs time.
__cleat_is_plain() {
    builtin local word harmless='(echo|print|printf|cd|pwd|test|\[|true|false|:)' \
        job=$' &[^&>]|\tcoproc' definition='\(\)' assignment='[[:blank:]][[:IDENT:]]##[[+=]' \
        loop=$'\tdo' required_variable='${*\?' computed_name=$'\t"#$'
    builtin local syntax="*($job|$definition|$assignment|$loop|$required_variable|$computed_name)*"
    if [[ $#code -gt 2000 || $code == $~syntax || $cleat_options[xtrace] == on ]]; then
        builtin return 1
    fi
    for word in ${(s: :)${code//[$'\t\n;()`"\'\\']/ }}; do
        if [[ $word != $~harmless && -n ${functions[$word]+yes}${builtins[$word]+yes} ]]; then
            builtin return 1
        fi
    done
}
