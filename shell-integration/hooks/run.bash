{ __cleat_begin && \builtin :; } 2>/dev/null; \builtin eval -- "$__cleat_text"
__cleat_end "$?"
# The typed line sources this file, so that `return` can stop a command and yet its declarations
# are global. `eval` stays on line 1, where bash starts the line numbers in its messages.
# shellcheck shell=bash
