//! What is particular to zsh.

use serde_json::json;

use crate::support::*;

/// Runs `test` with an agent whose shell has a variable that a replacement would lack.
fn with_zsh(rc: &str, test: impl Fn(&User, &Agent)) {
    each(&[Shell::Zsh], |user| {
        user.rc(rc);
        let agent = user.agent();
        agent.out("kept=yes");
        test(&user, &agent);
        assert_eq!(agent.out("echo $kept"), "yes", "the shell was replaced");
    });
}

/// Requires each command's output and status, and that it leaves nothing behind for the next.
fn check(cases: &[(&str, &str, i32)]) {
    with_zsh("", |_, agent| {
        // To name a builtin would call for its stand-in.
        let state = "trap; setopt; echo ${(k)functions[(I)se?|tra?|exi?|wai?|kil?]}; test -t 0";
        let before = agent.out(state);
        for (command, stdout, status) in cases {
            println!("{command}");
            let expected = json!({"stdout": stdout, "exit_code": status, "notices": null});
            assert_has(&agent.run(command), expected);
            assert_eq!(agent.out(state), before);
        }
    });
}

/// zsh runs no trap before a fatal error makes it exit under `set -e`.
#[test]
fn a_fatal_error_ends_a_script_and_not_the_shell() {
    let unset = "zsh: absent: parameter not set";
    check(&[
        ("set -eu; echo $absent; echo no", unset, 1),
        ("setopt err_exit no_unset; echo $absent; echo no", unset, 1),
        ("set -e; value=${absent?}; echo no", unset, 1),
        ("(exit 3); : ${absent?}; echo no", unset, 1),
        ("set -e; trap 'echo tidied' EXIT; : $((1 / 0))", "zsh: division by zero\ntidied", 1),
    ]);
}

#[test]
fn set_e_keeps_its_meaning_behind_the_stand_ins() {
    check(&[
        ("set -e; set -- a 'b c'; echo $#; inner() { set -- x; }; inner; echo $2", "2\nb c", 0),
        ("set -e; set +e; false; echo on; set -e; (exit 3); echo no", "on", 3),
        ("set -e; inner() { emulate -L zsh; false; echo on; }; inner; false; echo no", "on", 1),
        ("set -e; inner() { false; echo on; }; if inner; then echo yes; fi", "on\nyes", 0),
        ("inner() { setopt local_options err_exit; false; echo no; }; inner; echo no", "", 1),
        ("set -e; value=$(false; echo no); echo no", "", 1),
        ("set -e; set -o | grep -c 'errexit  *on'", "1", 0),
        ("set -e; [[ $- == *e* ]] && echo on", "on", 0),
        ("set -e; false | true; echo $pipestatus", "1 0", 0),
        ("set -e; yes | while read line; do false; done; echo no", "", 1),
        ("flag=-e; set $flag; false; echo no", "", 1),
        ("set -ex; test -z traced; echo no", "+(eval):1> test -z traced", 1),
    ]);
}

#[test]
fn a_scripts_traps_run_as_under_zsh_c() {
    check(&[
        ("set -e; inner() { trap 'echo left' EXIT; }; inner; echo after", "left\nafter", 0),
        ("set -e; TRAPEXIT() { echo left; }; echo worked", "worked\nleft", 0),
        ("set -e; trap 'code=$?; echo left; exit $((code + 1))' EXIT; (exit 4)", "left", 5),
        ("set -e; trap 'echo failed' ERR; trap; false", "trap -- 'echo failed' ERR\nfailed", 1),
        ("set -e; trap '' ERR; false; echo no", "", 1),
        ("set -e; exec >log; trap 'echo late; cat log >&2' EXIT; echo early", "early\nlate", 0),
    ]);
    // The hooks abandon a script with SIGINT, which must not reach the user's trap.
    with_zsh("trap 'echo interrupted' INT", |_, agent| {
        let result = agent.run("set -e; inner() { false; echo no; }; inner; echo no");
        assert_has(&result, json!({"stdout": "", "exit_code": 1}));
        assert_eq!(agent.out("trap"), "trap -- 'echo interrupted' INT");
    });
}

#[test]
fn jobs_read_no_terminal_and_are_not_announced() {
    check(&[
        ("cat & wait $!; test -t 0 && echo read", "read", 0),
        ("cat | cat & wait", "", 0),
        ("cd . && cat & wait", "", 0),
        ("start() { cat & }; start; wait", "", 0),
        ("start; wait", "", 0),
        ("eval 'cat & wait'", "", 0),
        ("echo 'cat & wait' >starter", "", 0),
        (". ./starter", "", 0),
        ("echo piped | { cat & wait; }", "piped", 0),
        ("feed() { echo a | { true & wait; }; }; feed; echo error >&2", "error", 0),
        ("coproc cat; echo back >&p; read -p line; echo $line; kill $!; wait", "back", 0),
        ("seq 3 | while read n; do cat </dev/null & done; wait; stty sane", "", 0),
        ("set -e; (exit 3) & wait $!; echo no", "", 3),
    ]);
}

/// Guards against `kill -9 %2` hitting the `eval` around the command, which kills the shell.
#[test]
fn jobs_count_from_one_and_no_number_leads_to_the_shell() {
    check(&[
        ("sleep 90 & sleep 91 &", "", 0),
        ("jobs", "[1]  - running    sleep 90\n[2]  + running    sleep 91", 0),
        ("kill %1; wait %1; jobs | cut -c1-3", "[2]", 0),
        ("kill -9 %1", "kill: %1: no such job", 1),
        ("kill %%; wait", "", 0),
        ("kill -9 %%", "kill: %%: no such job", 1),
        ("(exit 3) & (exit 4) & wait %2", "", 4),
    ]);
}

/// With a debug trap of the hooks' in place, zsh 5.9 would skip these or run them early.
#[test]
fn exit_traps_run_on_time_beside_jobs() {
    check(&[
        ("true & echo $(trap 'echo left' EXIT; echo in); wait", "in left", 0),
        (
            "set -e; trap 'echo left' EXIT; true & set +e; for n in 1 2; do false; echo $n; done",
            "1\n2\nleft",
            0,
        ),
    ]);
}

#[test]
fn job_control_still_works() {
    with_zsh("", |_, agent| {
        agent.leave_running("sleep 90 & server=$!; sh -c 'echo ready; exec sleep 91'");
        let stopped = agent.call("send_keys", json!({"press": ["Ctrl+Z"], "view": "output"}));
        assert_has(&stopped, json!({"exit_code": 148}));
        assert_has(
            &agent.run_with("fg", json!({"pattern": "continued"})),
            json!({"matched": true}),
        );
        assert_has(&agent.call("interrupt", json!({})), json!({"recovered": "interrupt"}));
        // A job in the shell's own group would get each Ctrl-C at the prompt.
        agent.out("test $(ps -o pgid= -p $server) -eq $server && kill $server");
    });
}

#[test]
fn what_only_an_interactive_shell_does_is_off_for_the_agent() {
    with_zsh("setopt auto_cd print_exit_value", |user, agent| {
        assert_eq!(agent.out("echo url?a=1 *.absent === x"), "url?a=1 *.absent === x");
        assert_eq!(agent.out("touch one two; rm *; ls"), "");
        assert_eq!(agent.out("pushd /; popd; cd /; cd -; false; echo $(echo a # b\n)"), "a");
        assert_has(&agent.run("mkdir folder; folder"), json!({"exit_code": 127, "cwd": null}));
        assert_eq!(
            agent.out("select word in a b; do echo $word; break; done <<<2 2>/dev/null"),
            "b"
        );
        agent.enter("[[ -o nomatch && -o equals && -o auto_cd && -o notify ]] && touch typed");
        assert!(user.has("typed"));
    });
}

#[test]
fn names_that_zsh_has_taken_get_a_notice_and_cost_nothing() {
    with_zsh("cdpath=(/usr /var)", |_, agent| {
        let settings = "echo $PATH $FPATH $CDPATH $PS1";
        let before = agent.out(settings);
        for (command, name) in [
            ("for path in one two; do echo $path; done", "`path`"),
            ("echo one two | read -r word fpath", "`fpath`"),
            ("cdpath=somewhere", "`cdpath`"),
            ("prompt='a question'", "`prompt`"),
            ("show() { local path=$1; cat $path; }; show file", "`path`"),
            ("true; status=$?", "`status`"),
        ] {
            assert_mentions(&agent.run(command)["notices"], name);
            assert_eq!(agent.out(settings), before, "after {command}");
        }
        assert_has(&agent.run("path=(/added $path)"), json!({"notices": null}));
        assert_eq!(agent.out("echo $path[1]"), "/added");
    });
}

#[test]
fn a_filter_has_passed_its_output_on_by_the_end_of_the_command() {
    check(&[("exec > >(sort); echo b; echo a", "a\nb", 0)]);
}

/// Guards against a command that gets no end mark, and against hooks that print their secret.
#[test]
fn nothing_that_a_command_removes_or_replaces_breaks_the_hooks() {
    for change in [
        "unset -m '_*'",
        "unfunction -m '_*'",
        "unset -m '_*'; unfunction -m '_*'",
        "unset options functions",
        "builtin() { echo \"$@\" >>calls; }",
        "disable print read builtin",
        "FUNCNEST=1",
        "readonly IFS precmd_functions",
        "precmd() { precmd_functions=(); }",
        "precmd() { : ${absent?}; } 2>/dev/null",
        "emulate ksh",
    ] {
        println!("{change}");
        with_zsh("", |user, agent| {
            assert_has(&agent.run(&format!("{change}; echo done")), json!({"stdout": "done"}));
            let result = agent.run("set -e; echo on; sh -c 'exit 4'; echo no");
            assert_has(&result, json!({"stdout": "on", "exit_code": 4}));
            assert!(!user.has("calls"));
        });
    }
}

#[test]
fn a_function_called_builtin_serves_the_commands_that_call_it() {
    with_zsh("builtin() { echo mine $*; }", |_, agent| {
        assert_eq!(agent.out("builtin cd"), "mine cd");
        assert_mentions(&agent.enter("builtin typed")["screen"], "mine typed");
        assert!(!agent.screen().contains("cleat"), "{}", agent.screen());
    });
}

#[test]
fn all_export_exports_nothing_of_the_hooks() {
    with_zsh("setopt all_export", |_, agent| {
        agent.run("set -e; trap : ERR; true & wait; false");
        assert_eq!(agent.out("set -e; env | grep -c -e cleat_ -e ^TRAP || true"), "0");
    });
}

#[test]
fn listings_do_not_hold_the_secret() {
    with_zsh("", |_, agent| {
        agent.enter("true");
        assert_eq!(
            agent.out("{ set; typeset -p; functions; } | grep -acF $cleat_shell[secret]; :"),
            "0"
        );
    });
}

#[test]
fn the_users_hooks_and_debug_trap_see_nothing_of_cleats() {
    // Debian's zshrc has widgets for which the debug trap would rightly run.
    let rc = "zle -D zle-line-init zle-line-finish 2>/dev/null
        record() { print -r -- $1 >>~/seen; }; preexec() { record $1; }
        preexec_functions=(record); zshaddhistory_functions=(record); : >~/seen";
    with_zsh(rc, |_, agent| {
        assert_eq!(agent.out("cat ~/seen"), "");
        agent.enter("true typed");
        assert_eq!(agent.out("grep -c 'true typed' ~/seen; : >~/seen"), "3");
        agent.out("trap 'print -r -- $ZSH_DEBUG_CMD >>~/seen' DEBUG; echo one");
        agent.out("set -e; echo two");
        agent.out("trap - DEBUG");
        assert_eq!(agent.out("cat ~/seen"), "echo one\nset -e\necho two\ntrap - DEBUG");
    });
}

#[test]
fn the_keys_work_in_whichever_keymap_a_prompt_starts() {
    let rc = "bindkey -N own emacs; zle-line-init() { zle -K own; }; zle -N zle-line-init";
    with_zsh(rc, |_, agent| assert_eq!(agent.out("echo ran"), "ran"));
}

#[test]
fn tmout_is_dropped_unless_it_drives_a_trap() {
    with_zsh("readonly TMOUT=900", |_, agent| {
        assert_eq!(agent.out("echo ${TMOUT-unset}"), "unset")
    });
    with_zsh("TMOUT=900; TRAPALRM() { :; }", |_, agent| {
        assert_eq!(agent.out("echo $TMOUT"), "900")
    });
}

#[test]
fn a_script_can_end_itself_with_a_signal() {
    each(&[Shell::Zsh], |user| {
        assert_has(&user.agent().run("kill $$; echo no"), json!({"stdout": "", "exit_code": 143}));
    });
}
