{ __cleat_begin && \builtin :; } 2>/dev/null; \builtin eval -- "$__cleat_text"; { __cleat_end "$?"; } 2>/dev/null
# Runs the agent's command. The run line sources this file, and does not call a function, so that
# `return` can stop a command and yet the command's declarations are global.
#
# The three statements share line 1, since bash's messages count the command's lines from that of
# the `eval`. They are also parsed before a syntax error in the command can confuse the parser.
