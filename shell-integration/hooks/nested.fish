# The hooks for a nested fish. They are typed into it, without these comments, and live in its
# memory alone. docs/nested-shells.md describes the exchange.

set -g __cleat_secret @SECRET@

function __cleat_mark -a kind fields
    printf '\e]133;%s;cleat=%s;%s\a' $kind $__cleat_secret "$fields" >/dev/tty
end

function __cleat_return
    return $argv[1]
end

# Fails in any other shell than the one that the command is meant for, or if a piece is missing.
function __cleat_begin
    test $argv[1]:$argv[3] = $__cleat_secret:(string length -- "$__cleat_text"); or return 1
    set -g __cleat_text (printf "$__cleat_text" | string collect)
    set -g __cleat_status $argv[2]
    __cleat_mark C
end

set -g __cleat_run '__cleat_return $__cleat_status; eval "$__cleat_text"; __cleat_end $status'

function __cleat_end
    __cleat_mark D "$argv[1];;"(jobs --query; and echo yes; or echo)";$PWD"
    return $argv[1]
end

function __cleat_prompt --on-event fish_prompt
    __cleat_end $status
    __cleat_mark A $PWD
end

export @PAGERS@
