# Undoes whatever the user's start-up files did that the hooks cannot allow.

if not set -q __cleat_status
    __cleat_settle_exports
    set -g __cleat_status 0
    set -g __cleat_stopped_jobs 0
    __cleat_pagers_off
    __cleat_report_exports
    builtin functions --handlers-type generic |
        string match --regex -- '^fish_prompt (?!_*fish_|__cleat_).*' |
        read -g --list __cleat_user_hooks
end
