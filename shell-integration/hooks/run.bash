{ __cleat_begin || \builtin return 0; } 23>&2 2>/dev/null; __cleat_open_pipes; { __cleat_enter "${__cleat_last_argument-}" && ((__cleat_true)); } 2>/dev/null; for __cleat_once in 1; do \builtin eval -- "$__cleat_text"; done; { __cleat_leave "$?"; } 2>/dev/null; __cleat_end with-errexit
# Runs the agent's command, unless `__cleat_choose_place` leaves that to the prompt hook. The run
# line sources this file, and does not call a function, so that the command's declarations are
# global. The loop is there for the error trap to break out of.
#
# It is one line, since bash counts the command's lines from that of the `eval`. So all of it is
# also parsed before a syntax error in the command can confuse the parser.
