# The hooks for a nested fish. They are typed into it, without these comments, and live in its
# memory alone. docs/hooks.md describes the exchange.
#
# The names `__cleat_text`, `__cleat_mark`, `__cleat_begin` and `__cleat_run` must never change, nor
# their arguments: a daemon types them into shells that got their hooks from an earlier release.
#
# `builtin` gets past a function of the user's, which must not get the secret.

set -g __cleat_secret @SECRET@

function __cleat_mark -a kind fields
    builtin printf '\e]133;%s;cleat=%s;%s\a' $kind $__cleat_secret "$fields" >/dev/tty
end

# Sets $status.
function __cleat_return
    return $argv[1]
end

# Decodes $__cleat_text, which is a format for printf, and sends the start mark. It fails in any
# other shell than the one that the command is meant for, or if a piece of the text is missing.
function __cleat_begin -a secret previous_status length
    builtin test $secret:$length = $__cleat_secret:(string length -- "$__cleat_text")
    or return 1
    set -g __cleat_text (builtin printf "$__cleat_text" | string collect)
    set -g __cleat_status $previous_status
    __cleat_mark C
end

# It is evaluated and is not a function, because the command's variables must outlive it.
set -g __cleat_run '__cleat_return $__cleat_status; eval "$__cleat_text"; __cleat_end $status'

function __cleat_end -a command_status
    set -l has_jobs
    if builtin jobs --query
        set has_jobs yes
    end
    __cleat_mark D "$command_status;;$has_jobs;$PWD"
    return $command_status
end

# The end mark here is for a command that Ctrl-C cut short. The daemon ignores a second one.
function __cleat_prompt --on-event fish_prompt
    __cleat_end $status
    __cleat_mark A $PWD
end

# These were meant only for the start-up files, which have started this shell.
for __cleat_name in (string split --no-empty ' ' -- "$CLEAT_STARTUP_ONLY") CLEAT_STARTUP_ONLY
    set -e $__cleat_name
end

export @PAGERS@
