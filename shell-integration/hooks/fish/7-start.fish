# Undoes whatever the user's start-up files did that the hooks cannot allow.

__cleat_settle_exports
set -g __cleat_status 0
__cleat_pagers_off
