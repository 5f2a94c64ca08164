{ __cleat_begin && \builtin :; } 2>/dev/null; \builtin eval -- "$__cleat_text"; { __cleat_end "$?"; } 2>/dev/null
# The typed line sources this file, so that `return` can stop a command and yet its declarations
# are global. All of it is on line 1, where bash starts the line numbers in its messages, and is
# parsed before a syntax error in the command can confuse the parser.
