//! Every request gets a reply, however malformed or large it is, and whatever the daemon does.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::relay::{Edits, Relay, Side, find};
use crate::support::*;

/// Sends `line` as it is, and gives every reply up to that to a ping which follows it.
fn replies_to(agent: &Agent, line: &[u8]) -> Vec<Value> {
    agent.process.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    agent.request("ping", json!({}));
    agent.unclaimed.take()
}

/// A call of `run_command` with the id 900 last, where it is hardest to find.
fn run_line(arguments: &[u8]) -> Vec<u8> {
    let start = br#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"run_command","#;
    [start, &br#""arguments":"#[..], arguments, br#"},"id":900}"#].concat()
}

/// Guards against lines that were dropped, which left their callers waiting for ever.
#[test]
fn a_request_that_cannot_be_parsed_is_refused_under_its_id() {
    let user = User::new();
    let agent = user.agent();
    let nested = format!(r#"{{"command":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    let batch = br#"[{"id":900,"method":"ping"},{"method":"x"},{"id":"b","method":"ping"}]"#;
    for (line, ids, cause) in [
        (run_line(br#"{"command":"echo \ud83d"}"#), json!([900]), "escape"),
        (run_line(b"{\"command\":\"echo \xff\"}"), json!([900]), "unicode"),
        (run_line(b"{\"command\":\"a\tb\"}"), json!([900]), "control character"),
        (run_line(br#"{"timeout":1e999}"#), json!([900]), "out of range"),
        (run_line(nested.as_bytes()), json!([900]), "recursion limit"),
        (br#"{"id":"a","method":"ping","params":{"cut"#.into(), json!(["a"]), "as JSON"),
        (br#"{"id":900,"method":"ping"}"#.into(), json!([900]), "`jsonrpc`"),
        (br#"{"jsonrpc":"2.0","id":900,"method":7}"#.into(), json!([900]), "`method`"),
        (br#"{"jsonrpc":"2.0","id":900}"#.into(), json!([900]), "`method`"),
        (br#"{"jsonrpc":"2.0","id":[],"method":"ping"}"#.into(), json!([null]), "`id` must be"),
        (batch.into(), json!([900, "b"]), "batches"),
        (b"[]".into(), json!([null]), "batches"),
        (b"hello".into(), json!([null]), "as JSON"),
        // Blank lines, notifications and responses are never answered.
        (b" \r".into(), json!([]), ""),
        (br#"{"jsonrpc":"2.0","method":"x","params":"\ud83d"}"#.into(), json!([]), ""),
        (br#"{"jsonrpc":"2.0","id":900,"result":"\ud83d"}"#.into(), json!([]), ""),
    ] {
        let replies = replies_to(&agent, &line);
        let answered: Value = replies.iter().map(|reply| reply["id"].clone()).collect();
        assert_eq!(answered, ids, "{}", line.escape_ascii());
        replies.iter().for_each(|reply| assert_mentions(&reply["error"]["message"], cause));
    }
    let call = agent.begin_request("tools/call", json!({"name": "run_command", "arguments": 5}));
    assert_mentions(agent.receive(|reply| reply["id"] == call), "expected a map");
    assert_eq!(agent.out("echo ok"), "ok");
}

/// Guards against requests that took `cleat-mcp` or the daemon past 512 MiB.
#[test]
fn a_request_past_a_limit_is_refused_with_that_limit() {
    let user = User::new();
    let agent = user.agent();
    let many = format!("[{}0]", "0,".repeat(100_000));
    for (arguments, limit) in [
        (format!(r#"{{"command":{many}}}"#), "the limit is 100000"),
        (format!(r#"{{"command":"{}"}}"#, "x".repeat(32 << 20)), "the limit is 32 MiB"),
    ] {
        let [reply] = &replies_to(&agent, &run_line(arguments.as_bytes()))[..] else { panic!() };
        assert_eq!(reply["id"], 900);
        assert_mentions(&reply["error"]["message"], limit);
    }
    assert_mentions(agent.refusal("send_keys", json!({"press": many})), "`press` must be a list");

    let long = "x".repeat(4097);
    for (tool, name) in [("wait_for", "pattern"), ("send_keys", "pattern"), ("read_output", "grep")]
    {
        let expected = format!("`{name}` is 4097 bytes, and the limit is 4096.");
        assert_eq!(agent.refusal(tool, json!({name: long})), expected);
    }
    let waited = user.ctl(&["wait", "main", "--pattern", &long]);
    assert_mentions(String::from_utf8(waited.stderr).unwrap(), "the limit is 4096");
    assert_has(&agent.run_with("echo ok", json!({"pattern": long[1..]})), json!({"stdout": "ok"}));
}

#[test]
fn the_longest_command_passes_with_every_character_escaped() {
    let user = User::new();
    let agent = user.agent();
    let start = "echo ok #";
    let escaped = r"\u0078".repeat((4 << 20) - start.len());
    let line = run_line(format!(r#"{{"timeout":90,"command":"{start}{escaped}"}}"#).as_bytes());
    agent.process.stdin.as_ref().unwrap().write_all(&[&line[..], b"\n"].concat()).unwrap();
    assert_eq!(agent.finish(900).unwrap()["stdout"], "ok");
}

/// Starts `cleatctl run` on a command that prints `before`, and then waits for the file `go`.
fn stream(user: &User, session: &str, before: &str) -> Child {
    let command = format!("{before}; touch {session}; {}; echo end", until_exists("go"));
    let mut cleatctl = user.command("cleatctl");
    cleatctl.args(["run", "-s", session, "--", &command]);
    let child = cleatctl.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the command starts", || user.has(session));
    child
}

/// Lets a stopped process go on, also if the test fails.
struct Stopped(i32);

impl Stopped {
    fn stop(pid: i32) -> Self {
        signal(pid, Signal::STOP);
        Self(pid)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        signal(self.0, Signal::CONT);
    }
}

/// Guards against calls that waited for ever. It is one test, since each case takes 12 s or more.
#[test]
fn a_stopped_daemon_fails_its_callers_but_not_those_that_were_not_listening() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    let watcher = stream(&user, "watched", "true");
    let (suspended, unread) =
        (stream(&user, "suspended", "true"), stream(&user, "unread", "seq 200000"));
    let stopped_client = Stopped::stop(suspended.id() as i32);
    let stopped_daemon = Stopped::stop(user.daemon_pid());

    let newcomer = user.command("cleatctl").arg("list").stderr(Stdio::piped()).spawn().unwrap();
    let sent = agent.begin("run_command", json!({"command": "true", "timeout": 0.5}));
    // The socket has no room for all of this one.
    let command = format!("touch blocked #{}", "x".repeat(3 << 20));
    let blocked = agent.begin("run_command", json!({"command": command}));
    assert_mentions(agent.finish(sent).unwrap_err(), "The call may have run");
    assert_mentions(agent.finish(blocked).unwrap_err(), "nothing was done");
    for (client, outcome) in [(watcher, "may have run"), (newcomer, "nothing was done")] {
        let output = client.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(String::from_utf8(output.stderr).unwrap(), outcome);
    }

    drop((stopped_client, stopped_daemon));
    user.write("go", "");
    for (client, expected) in [(suspended, "".into()), (unread, numbers(1..=200_000) + "\n")] {
        let output = client.wait_with_output().unwrap();
        assert!(output.stdout == format!("{expected}end\n").as_bytes(), "{:?}", output.stderr);
    }
    assert_eq!(agent.out("echo $kept"), "yes");
    assert!(!user.has("blocked"));
}

/// Damages each reply that holds `DAMAGE` or `CUT`, and sends a message of a later release before
/// every other.
struct Damage;

impl Edits for Damage {
    fn frame(&self, from: Side, mut frame: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        const HELLO: u8 = 3;
        if from == Side::Client || frame[0] == HELLO {
            return Some(vec![frame]);
        }
        if let Some(at) = find(&frame, "DAMAGE") {
            frame[at] = 0xff;
        }
        frame.truncate(find(&frame, "CUT").unwrap_or(frame.len()));
        Some(vec![vec![99, frame[1], 0], frame])
    }
}

/// Guards against a client that reconnected and asked again for ever.
#[test]
fn a_reply_that_cannot_be_decoded_fails_only_its_own_call() {
    let user = User::new();
    let relay = Relay::start(&user, Damage);
    let agent = Agent::start(&mut relay.command(&user, "cleat-mcp"));
    agent.out("true");
    let before = relay.connections();
    let other = agent.begin("run_command", json!({"command": until_exists("go"), "session": "b"}));
    for word in ["damage", "cut"] {
        let command = format!("echo {word} | tee -a runs | tr a-z A-Z");
        assert_mentions(agent.refusal("run_command", json!({"command": command})), "may have run");
    }
    user.write("go", "");
    assert_eq!(agent.finish(other).unwrap()["exit_code"], 0);
    assert_eq!((agent.out("cat runs").as_str(), relay.connections()), ("damage\ncut", before));
}

/// Makes each piece of stderr claim one byte more than it has.
struct DamageStderr;

impl Edits for DamageStderr {
    fn frame(&self, _: Side, mut frame: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        const FIELD: &str = "stderr_bytes";
        if let Some(at) = find(&frame, FIELD) {
            // The name is followed by the length of the encoded value, and then that of the bytes.
            frame[at + FIELD.len() + 1] += 1;
        }
        Some(vec![frame])
    }
}

#[test]
fn stderr_that_cannot_be_decoded_fails_the_call() {
    let user = User::new();
    let relay = Relay::start(&user, DamageStderr);
    let complaint = relay.ctl(&user, &["run", "--no-tty", "--", "echo oops >&2"]).unwrap_err();
    assert_mentions(complaint, "its reply was lost: `stderr_bytes`");
}

/// Ends the connection in place of each reply that holds `FATAL`, as a crash would.
struct Crash;

impl Edits for Crash {
    fn frame(&self, _: Side, frame: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        find(&frame, "FATAL").is_none().then(|| vec![frame])
    }
}

#[test]
fn a_call_that_breaks_every_connection_is_given_up_and_runs_once() {
    let user = User::new();
    let relay = Relay::start(&user, Crash);
    let agent = Agent::start(&mut relay.command(&user, "cleat-mcp"));
    agent.out("true");
    let earlier = relay.connections() - 1;
    let command = "echo fatal | tee -a runs | tr a-z A-Z";
    assert_mentions(agent.refusal("run_command", json!({"command": command})), "given up");
    assert_eq!(relay.connections() - earlier, 40);
    assert_eq!(fs::read_to_string(user.project.join("runs")).unwrap(), "fatal\n");
    assert_eq!(agent.out("echo ok"), "ok");
}
