//! Generated commands give the same output and status in cleat as in the plain shell, and leave the
//! session clean for the next.
//!
//! `CLEAT_COMMANDS=5000 CLEAT_SEED=2 cargo test --test e2e differential` tries more, and others.

mod allowed;
mod grammar;

use std::collections::BTreeMap;
use std::fs;
use std::io::{pipe, read_to_string};
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult, TestError, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

/// Prints what a command must leave as it was: the shell itself, its descriptors, the options that
/// last for one command, its traps and its separators.
const STATE: &str = r#"
    echo "${unexported-}"
    for descriptor in 0 1 2; do test -t $descriptor || echo "$descriptor is redirected"; done
    ls /dev/fd
    for option in errexit nounset pipefail xtrace errtrace; do
        if [[ -o $option ]] 2>/dev/null; then echo $option; fi
    done
    trap
    printf '%q\n' "$IFS"
"#;

/// What a text has done.
#[derive(Debug, PartialEq)]
struct Outcome {
    output: Vec<String>,
    stderr: Vec<String>,
    status: Option<i64>,
    files: BTreeMap<String, Vec<String>>,
}

#[test]
fn bash_commands_run_as_under_bash_c() {
    each(&[Shell::Bash, Shell::Bash3], |user| try_commands(user, true));
}

#[test]
fn zsh_commands_run_as_under_zsh_c() {
    each(&[Shell::Zsh], |user| try_commands(user, true));
}

#[test]
fn on_pipes_each_stream_is_the_same() {
    each(&[Shell::Bash, Shell::Zsh], |user| try_commands(user, false));
}

fn try_commands(user: User, tty: bool) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("CLEAT_SEED", 1);
    let mut runner = TestRunner::new(ProptestConfig {
        cases: setting("CLEAT_COMMANDS", 60),
        rng_seed: RngSeed::Fixed(seed.into()),
        max_shrink_iters: 1000,
        max_shrink_time: 20_000,
        max_local_rejects: u32::MAX,
        failure_persistence: None,
        ..Default::default()
    });
    // Some systems' own start-up files define this, and `-c` reads none.
    user.rc("unset -f command_not_found_handle 2>/dev/null");
    let agent = user.agent();
    let is_known = allowed::known_differences(user.shell);
    let commands =
        grammar::command(user.shell).prop_filter("a known difference", |text| !is_known(text));
    match runner.run(&commands, |text| try_command(&user, &agent, &text, tty)) {
        Err(TestError::Fail(reason, text)) => {
            panic!("With CLEAT_SEED={seed}:\n\n{text}\n\n{reason}")
        }
        result => result.unwrap(),
    }
}

fn try_command(user: &User, agent: &Agent, text: &str, tty: bool) -> TestCaseResult {
    let expected = in_plain_shell(user, text, tty);

    agent.out("unexported=kept");
    let state = agent.out(STATE);
    let result = agent.run_with(text, json!({"until": "exit", "timeout": 10, "tty": tty}));
    let streams = [stdout(&result), result["stderr"].as_str().unwrap_or_default()];
    let found = outcome(streams, result["exit_code"].as_i64(), &user.project);
    let verdict =
        if found == expected || allowed::zsh_skipped_exit_trap(user.shell, text, &expected) {
            check_session(agent, text, &state)
        } else {
            Err(TestCaseError::fail(format!("cleat: {found:?}\nplain: {expected:?}")))
        };
    agent.call("close_session", json!({}));
    verdict
}

/// Checks that the commands after `text` print nothing but their own output, and find `state`.
fn check_session(agent: &Agent, text: &str, state: &str) -> TestCaseResult {
    // These rightly last, so they are undone first. A `DEBUG` trap reports its own removal.
    let mut undo =
        "trap - DEBUG INT TERM; exec 3>&-; setopt no_ksh_arrays 2>/dev/null || :".to_owned();
    if !grammar::STRICT_MODES.iter().any(|first_line| text.starts_with(first_line)) {
        undo += r"; trap - ERR; IFS=$' \t\n'${ZSH_VERSION+$'\0'}";
    }
    if text.contains(grammar::EXIT) {
        undo += "; unexported=kept";
    }
    let result = agent.run(&undo);
    prop_assert!(matches!(stdout(&result), "" | "step"), "the next command gave {result}");
    let result = agent.run(STATE);
    prop_assert_eq!(stdout(&result), state, "the session's state after the command, and before");
    Ok(())
}

fn in_plain_shell(user: &User, text: &str, is_merged: bool) -> Outcome {
    let ((stdout, writer), (stderr, own_writer)) = (pipe().unwrap(), pipe().unwrap());
    // Where the streams share a terminal in cleat, they share a pipe here.
    let writers = [own_writer, writer.try_clone().unwrap()];
    let mut shell = user
        .command(if user.shell == Shell::Zsh { "zsh" } else { "bash" })
        .args(allowed::options(user.shell))
        .args(["-c", text])
        .stdout(writer)
        .stderr(writers.into_iter().nth(is_merged.into()).unwrap())
        .spawn()
        .unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|pipe| read_to_string(pipe).unwrap());
    outcome([&stdout, &stderr], shell.wait().unwrap().code().map(i64::from), &user.project)
}

/// Takes the files that a text has written out of `folder`, which the next then finds empty.
fn outcome(streams: [&str; 2], status: Option<i64>, folder: &Path) -> Outcome {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let contents = fs::read_to_string(entry.path()).unwrap();
        files.insert(entry.file_name().into_string().unwrap(), allowed::comparable(&contents));
        fs::remove_file(entry.path()).unwrap();
    }
    let [output, stderr] = streams.map(allowed::comparable);
    Outcome { output, stderr, status, files }
}

fn stdout(result: &Value) -> &str {
    result["stdout"].as_str().unwrap()
}
