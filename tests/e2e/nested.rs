//! Commands inside other shells, on this machine and over ssh.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn open(agent: &Agent, opener: &str) {
    let result = agent.run(opener);
    assert_eq!(result["completed"], false, "{result}");
    assert_mentions(&result, "opened a shell");
}

/// Opens a bash that [`kill_nested_bash`] can end.
const KILLABLE_BASH: &str = "sh -c 'echo $$ > ~/pid; exec bash --norc'";

fn kill_nested_bash(user: &User) {
    signal(user.read(user.home.join("pid")).trim().parse().unwrap(), Signal::KILL);
}

/// Everything that must hold in a POSIX shell that `opener` opens.
fn holds_inside(agent: &Agent, opener: &str) {
    println!("{opener}");
    agent.out("cd");
    open(agent, opener);
    assert_has(
        &agent.run("inner=yes; cd /usr"),
        json!({"stdout": "", "exit_code": 0, "state": "idle", "inside": opener, "cwd": "/usr"}),
    );
    let long = "é'\\%!\t".repeat(400);
    assert_has(
        &agent.run(&format!("cat <<'E'\n{long}.\nE\n(exit 5)")),
        json!({"stdout": format!("{long}."), "exit_code": 5}),
    );
    assert_eq!(agent.out("echo $? $inner; printf tail"), "5 yes\ntail");
    assert_ne!(agent.run("echo 'open")["exit_code"], 0);

    let stopped =
        agent.run_with("sleep 90; echo late", json!({"timeout": 1, "on_timeout": "recover"}));
    assert_has(&stopped, json!({"recovered": "interrupt", "exit_code": 130}));
    agent.call("send_keys", json!({"keys": "echo half"}));
    assert_eq!(agent.out("echo $inner"), "yes");
    assert_lacks(agent.screen(), "cleat_");

    assert_eq!(agent.run("exit 9")["exit_code"], 9);
    assert_has(&agent.run("echo \"outer$inner\""), json!({"stdout": "outer", "inside": null}));
}

#[test]
fn local_shells_give_real_statuses() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish4], |user| {
        let agent = user.agent();
        for opener in ["bash --norc", "dash", "zsh -f"] {
            holds_inside(&agent, opener);
        }
    });
}

#[test]
fn remote_shells_give_real_statuses_and_keep_nothing() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    for remote in ["far", "-t far dash", "-t far zsh"] {
        holds_inside(&agent, &format!("{} {remote}", sshd.ssh));
    }
    let history = std::fs::read_to_string(sshd.home.join(".bash_history"));
    assert_lacks(history.unwrap_or_default(), "cleat_");
}

#[test]
fn a_nested_fish_works() {
    each(FISH, |user| {
        let agent = user.agent();
        open(&agent, &format!("exec {}", user.environment["SHELL"]));
        assert_has(&agent.run("set kept 'é\\'s'; false"), json!({"stdout": "", "exit_code": 1}));
        assert_eq!(
            agent.run_with("sleep 90", json!({"timeout": 1, "on_timeout": "recover"}))["recovered"],
            "interrupt"
        );
        assert_eq!(agent.out("echo $kept"), "é's");
    });
}

#[test]
fn a_shell_replaced_by_exec_goes_on_working() {
    each(POSIX, |user| {
        let agent = user.agent();
        open(&agent, "exec zsh");
        assert_eq!(agent.run("(exit 4)")["exit_code"], 4);
        assert_eq!(agent.run("exit 5")["exit_code"], 5);
        assert_eq!(agent.out("echo again"), "again");
    });
    let user = User::new();
    user.rc("exec zsh");
    assert_eq!(
        user.agent().run("echo ${ZSH_VERSION:+zsh}"),
        json!({"stdout": "zsh", "exit_code": 0, "completed": true, "state": "idle"})
    );
}

#[test]
fn shells_nest_to_any_depth_and_set_e_spares_them() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    open(&agent, &format!("{} far", sshd.ssh));
    agent.out("level=far");
    open(&agent, "zsh -f");
    for level in ["", "far"] {
        assert_has(&agent.run("set -e; (exit 3); echo no"), json!({"stdout": "", "exit_code": 3}));
        assert_eq!(agent.out("false; echo $level"), level);
        assert_eq!(agent.run("exit 7")["exit_code"], 7);
    }
    assert_has(&agent.run("true"), json!({"exit_code": 0, "inside": null}));
}

#[test]
fn a_lost_shell_stops_every_write_until_it_is_acknowledged() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    let refused = || {
        assert_mentions(
            agent.refusal("run_command", json!({"command": "touch wrong"})),
            "interrupt",
        );
        assert_mentions(
            agent.refusal("send_keys", json!({"keys": "touch wrong", "enter": true})),
            "has ended",
        );
        agent.call("interrupt", json!({}));
        assert_eq!(agent.out("ls"), "");
    };

    open(&agent, &format!("{} far", sshd.ssh));
    let dying = agent.begin(
        "run_command",
        json!({"command": format!("touch begun; {}; kill -9 $$", until_exists("go"))}),
    );
    eventually("the command starts", || sshd.home.join("begun").exists());
    let queued = agent.begin("run_command", json!({"command": "touch wrong"}));
    agent.screen();
    std::fs::write(sshd.home.join("go"), "").unwrap();
    assert_eq!(agent.finish(dying).unwrap()["exit_code"], 255);
    assert_mentions(agent.finish(queued).unwrap_err(), "has ended");
    refused();

    // One that ends before anything has run in it.
    open(&agent, KILLABLE_BASH);
    kill_nested_bash(&user);
    user.await_state("idle");
    refused();

    open(&agent, "dash");
    agent.run("false || exit 1");
    refused();
}

#[test]
fn an_agent_that_inherits_a_nested_shell_is_warned_once() {
    let user = User::new();
    let first = user.agent();
    open(&first, "dash");
    first.out("inner=yes");
    drop(first);
    let second = user.agent();
    assert_mentions(&second.hello["instructions"], "inside `dash`");
    assert_mentions(
        second.refusal("run_command", json!({"command": "touch early"})),
        "inside `dash`",
    );
    assert_eq!(second.out("ls; echo $inner"), "yes");
}

#[test]
fn a_command_is_never_typed_into_a_remote_program() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    std::fs::write(
        sshd.home.join("impostor"),
        "while printf '$ '; read line; do echo \"$line\" >> ~/heard; done",
    )
    .unwrap();
    for (program, state) in [
        ("python3 -q", "possibly-awaiting-input"),
        ("vim -u NONE", "tui"),
        ("'printf Password:; stty -echo; read x'", "password"),
        ("'sh ~/impostor'", "possibly-awaiting-input"),
    ] {
        assert_has(
            &agent.run(&format!("{} -t far {program}", sshd.ssh)),
            json!({"completed": false, "state": state}),
        );
        assert_mentions(
            agent.refusal("run_command", json!({"command": "touch mistake"})),
            "Nothing ran",
        );
        assert_lacks(agent.screen(), "mistake");
        assert_eq!(agent.call("interrupt", json!({"force": true}))["completed"], true);
        agent.call("interrupt", json!({}));
    }
    assert_lacks(user.read(sshd.home.join("heard")), "mistake");
}

#[test]
fn a_remote_repl_is_driven_inside_a_nested_shell() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    let opener = format!("{} far", sshd.ssh);
    open(&agent, &opener);
    assert_has(
        &agent.run("python3 -q"),
        json!({"state": "possibly-awaiting-input", "inside": opener}),
    );
    assert_mentions(agent.refusal("run_command", json!({"command": "ls"})), "python3");
    assert_mentions(&agent.enter("6*7")["screen"], "42");
    assert_has(&agent.enter("exit(3)"), json!({"completed": true, "exit_code": 3}));
    assert_eq!(agent.out("echo back"), "back");
}

#[test]
fn only_force_ends_a_nested_shell() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    let stubborn = "sh -c 'trap \"\" INT QUIT TERM; echo ready; sleep 20'";
    open(&agent, "bash --norc");
    assert_eq!(agent.call("interrupt", json!({}))["completed"], false);
    agent.leave_running(stubborn);
    assert_has(
        &agent.call("interrupt", json!({})),
        json!({"recovered": "kill", "inside": "bash --norc"}),
    );
    agent.run("exit");

    open(&agent, &format!("{} far", sshd.ssh));
    agent.leave_running(stubborn);
    assert_eq!(agent.call("interrupt", json!({}))["completed"], false);
    assert_has(
        &agent.call("interrupt", json!({"force": true})),
        json!({"completed": true, "recovered": "kill"}),
    );
    assert_has(&agent.run("true"), json!({"exit_code": 0, "inside": null}));
}

#[test]
fn a_batch_ssh_is_at_work() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    for (flags, text) in [("", "ready for password:"), ("-t", "ready")] {
        agent.leave_running(&format!("{} {flags} far 'printf \"{text} \"; sleep 20'", sshd.ssh));
        assert_eq!(agent.call("wait_for", json!({"timeout": 0.6}))["state"], "running");
        agent.call("interrupt", json!({}));
    }
}

#[test]
fn a_loss_is_noticed_however_the_shell_was_opened_or_left() {
    let user = User::new();
    let agent = user.agent();
    let refused = || {
        assert_mentions(
            agent.refusal("run_command", json!({"command": "touch wrong"})),
            "has ended",
        );
        agent.call("interrupt", json!({}));
    };

    // An `exit` that is never reached, and a person's `interrupt`, which is not the agent's.
    open(&agent, KILLABLE_BASH);
    agent.run("kill -9 $$; exit 0");
    user.ctl_text(&["interrupt", "main"]);
    refused();

    // Another shell takes the place of one that was never entered.
    open(&agent, &format!("{KILLABLE_BASH}; PS1='second$ ' dash"));
    kill_nested_bash(&user);
    eventually("the second prompt", || agent.screen().ends_with("second$"));
    refused();
    assert!(!user.has("wrong"));
}

#[test]
fn the_callers_own_exit_is_no_loss_in_any_form() {
    let user = User::new();
    let agent = user.agent();
    for (inner, exit) in
        [("true", "cd / && exit"), ("true", "true; exit 3 # done"), ("exec $SHELL --norc", "exit")]
    {
        open(&agent, "bash --norc");
        agent.run(inner);
        agent.out("true");
        agent.run(exit);
        assert_has(&agent.run("true"), json!({"exit_code": 0, "inside": null}));
    }
    open(&agent, "bash --norc");
    agent.out("true");
    agent.enter("dash");
    assert_has(&agent.run("true"), json!({"exit_code": 0, "inside": "dash"}));
    agent.call("send_keys", json!({"keys": "exit"}));
    agent.call("send_keys", json!({"enter": true}));
    assert_has(&agent.run("true"), json!({"exit_code": 0, "inside": "bash --norc"}));
}

#[test]
fn a_pattern_waits_for_a_remote_background_job() {
    let user = User::new();
    let (sshd, agent) = (Sshd::start(&user), user.agent());
    open(&agent, &format!("{} far", sshd.ssh));
    agent.out(&format!("({}; echo is-$((1+1))) &", until_exists("go")));
    let waiting = agent.begin("wait_for", json!({"pattern": "is-2"}));
    agent.screen();
    std::fs::write(sshd.home.join("go"), "").unwrap();
    assert_eq!(agent.finish(waiting).unwrap()["matched"], true);
}

/// Guards against a refusal, when the prompt had been printed and the shell was not yet reading.
#[test]
fn a_command_can_follow_a_wait_for_the_prompt_at_once() {
    let user = User::new();
    let agent = user.agent();
    user.write("slow", "printf '$ '; sleep 0.2; printf '\\r'; exec bash --norc");
    agent.run_with("sh slow", json!({"pattern": "\\$"}));
    assert_has(&agent.run("echo in"), json!({"stdout": "in", "inside": "sh slow"}));
}

/// Guards against judging a command by its first 200 characters.
#[test]
fn a_long_command_that_ends_in_exec_replaces_its_shell() {
    let user = User::new();
    let agent = user.agent();
    open(&agent, "bash --norc");
    open(&agent, &format!("export NOTE={}; exec bash --norc", "x".repeat(300)));
    assert_eq!(agent.out("echo ${#NOTE}"), "300");
    agent.run("exit");
    assert_eq!(agent.out("echo ${#NOTE}"), "0");
}

#[test]
fn a_command_in_a_nested_shell_runs_as_a_script_does() {
    let user = User::new();
    user.write("data", "heading\ntouch data-ran\n");
    let agent = user.agent();
    for opener in ["bash --norc", "zsh -f", "dash"] {
        println!("{opener}");
        open(&agent, opener);
        let terminal = agent.out("kept=yes; tty");
        for fatal in [": \"${absent:?}\"", "set -u\n: \"$absent\"", "f() { : ${1:?}; }\nf"] {
            let result = agent.run(&format!("echo begun\n{fatal}\ntouch reached"));
            assert!(result["exit_code"] != 0 && !user.has("reached"), "{result}");
            assert_mentions(&result["stdout"], "begun");
        }
        assert_eq!(agent.out("exec <data 9>nine; read line; echo $line"), "heading");
        assert_eq!(agent.out("exec >log 2>&1; echo logged"), "");
        agent.out("exec <&- >&- 2>&-");
        agent.leave_running("echo ready; exec <data >/dev/null 2>&1; sleep 90");
        assert_eq!(agent.call("interrupt", json!({}))["recovered"], "interrupt");
        assert_eq!(
            agent.out("tty; echo open >&9; cat log nine; echo $kept *.absent >&2"),
            format!("{terminal}\nlogged\nopen\nyes *.absent")
        );
        assert!(!user.has("data-ran"));
        agent.run("exit");
    }
    open(&agent, "bash --norc");
    assert_eq!(agent.out("alias say=echo\nsay it\nshopt -s extglob\necho @(log)"), "it\nlog");
    assert_has(&agent.run("echo one\nfi"), json!({"exit_code": 2}));
    assert_eq!(agent.out("echo $? \\\n# only a comment"), "2");
}

/// Guards against hooks that pass the secret to whatever is called `printf`, or export it.
#[test]
fn a_nested_shells_secret_reaches_no_function_and_no_program() {
    let user = User::new();
    let agent = user.agent();
    for (opener, names) in [
        ("bash --norc -a", "printf [ test builtin unset"),
        ("zsh -f -a", "printf test"),
        ("dash -a", "printf test"),
    ] {
        open(&agent, opener);
        assert!(!agent.out("env").contains("__cleat_secret="), "{opener}");
        let wrap = |name| format!("{name}() {{ echo \"$@\" >> seen; }}\n");
        let wrappers: String = names.split(' ').map(wrap).collect();
        let secret = agent.out(&format!("{wrappers}: > seen; echo $__cleat_secret"));
        assert_eq!(agent.out(&format!(": {}; echo long", "x".repeat(2000))), "long");
        assert!(!agent.out("cat seen").contains(&secret), "{opener}");
        agent.run("exit");
    }
}
