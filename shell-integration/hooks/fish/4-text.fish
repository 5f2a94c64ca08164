# Prepares the agent's text. It runs in the run key's binding, where the line editor can be asked
# about fish's syntax.

function __cleat_prepare_text
    builtin commandline --replace -- "$__cleat_text"
    # fish can parse `set -euo pipefail` and `[[`, but would fail on them and go on. They count
    # only ahead of any quote, which could hold a script for another shell.
    set -l bash_only '^([^\'"]*[\n;&|])? *(set( [-+][euxE]+| [-+][euxE]*o [a-z]+)+ *($|[\n;])|\[\[ )'
    if not builtin commandline --is-valid; or string match -qr -- $bash_only "$__cleat_text"
        if __cleat_is_valid_in_bash
            set -g __cleat_bash_text $__cleat_text
            set __cleat_text __cleat_run_in_bash
        else if string match -q -- '*pipes*' "$__cleat_request"; and not builtin commandline --is-valid
            # This shell would print the syntax error on the terminal.
            set -g __cleat_sourced_text $__cleat_text
            set -l checker (string escape -- (status fish-path))' --no-config --no-execute'
            set __cleat_text 'builtin printf %s $__cleat_sourced_text | command '$checker
        end
        return
    end
    if string match -q -- '*&*' "$__cleat_text"
        __cleat_detach_jobs
    end
    # `return` leaves a sourced file, and not an `eval`.
    if string match -qr -- '\breturn\b' "$__cleat_text"
        set -g __cleat_sourced_text $__cleat_text
        set __cleat_text 'builtin source (builtin printf %s $__cleat_sourced_text | psub)'
    end
    # `eval` flattens $pipestatus, and the run line cannot end a command that erases functions. So
    # the end hook goes inside such a text.
    if string match -qr -- '\||functions' "$__cleat_text"
        set __cleat_text "$__cleat_text"'

            set -g __cleat_line_statuses $status $pipestatus
            builtin functions --query __cleat_end
            or builtin source $__cleat_hook_file
            __cleat_end $__cleat_line_statuses'
    end
end

function __cleat_is_valid_in_bash
    command --query bash
    and builtin printf '%s\n' "$__cleat_text" | command bash -n 2>/dev/null
end

# An argument cannot be as long as a command can, so the text goes through a pipe. Its own input
# waits meanwhile as descriptor 3.
function __cleat_run_in_bash
    set -l __cleat_script $__cleat_bash_text
    set -e __cleat_bash_text
    __cleat_notice "This command is in bash's syntax, so it ran in a new bash. Its changes to the" \
        "directory and variables do not last. For those, use fish's syntax or a bash session."
    begin
        builtin printf %s "$__cleat_script" | command bash -c '__cleat_text=$(</dev/stdin)
            exec <&3 3<&-
            (exit '$__cleat_status'); eval "$__cleat_text"'
    end 3<&0
end

# Gives each background job /dev/null as its input, as other shells do in a script. The terminal
# would stop one that read from it. This goes backwards, so that earlier positions stay right.
function __cleat_detach_jobs
    # Each match is the place of a lone `&`, counted from 1, and its length.
    set -l matches (string match --all --regex --index -- '(?<![&|<>])&(?![&|>])' "$__cleat_text")
    # Each costs a parse of the whole text, so one that is mostly data is left alone.
    if not set -q matches[1]; or set -q matches[101]
        return
    end
    for match in $matches[-1..1]
        set -l position (builtin math (string split --fields 1 ' ' -- $match) - 1)
        builtin commandline --cursor $position
        set -l job (__cleat_ask_editor --current-job)
        # An `&` in quotes or in a comment does not end its job.
        if test "$job" != (__cleat_ask_editor --current-job --cut-at-cursor)
            continue
        end
        builtin commandline --cursor (builtin math $position - (string length -- "$job"))
        set -l first_process (__cleat_ask_editor --current-process)
        if not string match -qr -- '<|^\s*(#|$)' "$first_process"
            set -l length (string length -- "$first_process")
            builtin commandline --cursor (builtin math (builtin commandline --cursor) + $length)
            builtin commandline --insert ' </dev/null '
            set __cleat_text (__cleat_ask_editor)
        end
    end
    __cleat_silence_job_summaries
end

# Prints a part of the line as one value, however many lines it has.
function __cleat_ask_editor
    builtin commandline $argv | string collect --allow-empty
end

# fish calls `fish_job_summary` to announce that a job has ended or stopped. This keeps it from
# announcing a background job in the output of the agent's command.
function __cleat_silence_job_summaries
    if not builtin functions --query __cleat_job_summary
        and builtin functions --copy fish_job_summary __cleat_job_summary
        function fish_job_summary -a number is_in_foreground
            if test "$__cleat_running" != agent; or test $is_in_foreground = 1
                __cleat_job_summary $argv
            end
        end
    end
end

# Succeeds if more jobs are stopped than at the last call.
function __cleat_has_newly_stopped_job
    set -l before $__cleat_stopped_jobs
    set -g __cleat_stopped_jobs (builtin jobs | string match -- '*'\t'stopped'\t'*' | builtin count)
    test $__cleat_stopped_jobs -gt "$before"
end
