//! `cleatctl run` as a unix program: in a pipeline, under signals, and on the person's terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use rustix::process::Signal;

use crate::support::*;

/// Every byte value and some that a terminal would act on, in a period that divides no buffer.
fn awkward_bytes(length: usize) -> Vec<u8> {
    let period = (0..=255).chain(*b"\r\n\x1b]133;D;0\x07\x1b[?000h\x1b[6n\n");
    period.cycle().take(length).collect()
}

fn start(user: &User, arguments: &[&str]) -> Child {
    let mut run = user.command("cleatctl");
    run.arg("run").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn every_byte_goes_in_and_comes_out_on_its_own_stream() {
    each(ALL, |user| {
        let input = awkward_bytes(300_000);
        user.write("input", &input);
        for flags in [&[][..], &["--fork"]] {
            let mut run = user.command("cleatctl");
            run.args(["run", "--stdin", "--no-tty"]).args(flags);
            run.arg("sh -c 'cat; printf \"error\\r\" >&2; exit 5'");
            let done = run.stdin(File::open(user.project.join("input")).unwrap()).output().unwrap();
            assert_eq!((done.status.code(), &done.stderr[..]), (Some(5), &b"error\r"[..]));
            assert!(done.stdout == input, "{flags:?} gave {} bytes", done.stdout.len());
        }
    });
}

#[test]
fn stdin_alone_leaves_the_terminal_as_output_and_need_not_be_read() {
    each(ALL, |user| {
        let script = "printf 'b\\na\\n' | cleatctl run --stdin 'test -t 1 && sort'
                      yes | cleatctl run --stdin 'head -n 1'
                      yes | cleatctl run --stdin 'echo unread'
                      cleatctl run 'test -t 0 && echo restored'";
        let done = user.command("sh").args(["-c", script]).output().unwrap();
        assert_eq!(
            String::from_utf8_lossy(&done.stdout),
            "a\nb\ny\nunread\nrestored\n",
            "{done:?}"
        );
    });
}

#[test]
fn a_reader_that_stalls_holds_the_command_back_and_loses_nothing_to_a_crash_or_a_restart() {
    let user = User::new();
    let input = awkward_bytes(20 << 20);
    let mut run = start(&user, &["--stdin", "--no-tty", "cat; touch ended"]);
    let (mut stdin, mut stdout) = (run.stdin.take().unwrap(), run.stdout.take().unwrap());
    std::thread::scope(|scope| {
        let input = &input;
        let writer = scope.spawn(move || stdin.write_all(input).unwrap());
        let mut output = vec![0; 3 << 20];
        for (round, part) in output.chunks_mut(1 << 20).enumerate() {
            stdout.read_exact(part).unwrap();
            match round {
                1 => drop(user.ctl_text(&["daemon", "restart"])),
                _ => user.crash(),
            }
            assert_eq!(user.ctl_text(&["run", "-s", "other", "echo free"]), "free\n");
        }
        assert!(!writer.is_finished() && !user.has("ended"));
        stdout.read_to_end(&mut output).unwrap();
        assert!(output == *input, "{} bytes came", output.len());
    });
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_stops_the_command_quietly() {
    let user = User::new();
    for flags in ["--no-tty", "--no-tty --fork"] {
        let script = format!("cleatctl run {flags} yes | head -n 1");
        let done = user.command("sh").args(["-c", &script]).output().unwrap();
        assert_eq!((&done.stdout[..], &done.stderr[..]), (&b"y\n"[..], &b""[..]), "{flags}");
    }
    assert_eq!(user.ctl_text(&["run", "echo free"]), "free\n");
}

#[test]
fn input_that_cannot_be_read_is_not_taken_for_complete() {
    let user = User::new();
    let script = "cleatctl run --stdin 'cat && touch complete' < /";
    let done = user.command("sh").args(["-c", script]).output().unwrap();
    assert_mentions(String::from_utf8_lossy(&done.stderr), "cannot read stdin");
    assert!(done.status.code() == Some(1) && !user.has("complete"));
}

#[test]
fn a_stage_that_waits_for_the_session_says_so() {
    let user = User::new();
    let mut first = start(&user, &["--stdin", "--no-tty", "touch begun; cat"]);
    eventually("the first starts", || user.has("begun"));
    let second = Lines::of(user.command("sh").args(["-c", "cleatctl run --no-tty echo on 2>&1"]));
    assert_mentions(second.next(), "--fork");
    drop(first.stdin.take());
    assert!(first.wait().unwrap().success());
    assert_eq!(second.next(), "on");
}

#[test]
fn a_syntax_error_is_told_on_stderr() {
    each(ALL, |user| {
        let done = user.ctl(&["run", "--no-tty", "echo \"open"]);
        assert!(!done.status.success() && !done.stderr.is_empty(), "{done:?}");
    });
}

#[test]
fn exact_output_still_masks_a_secret() {
    let user = User::new();
    let script = "echo made-up-value | cleatctl secret set KEY
                  cleatctl run --no-tty 'printf made-up-; sleep 0.05; printf value
                                         printf made >&2'";
    let done = user.command("sh").args(["-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stdout), "[secret KEY]");
    assert!(done.stderr.starts_with(b"made"), "{done:?}");
}

#[test]
fn a_signal_stops_the_command_unless_the_run_is_plain() {
    let user = User::new();
    let stop = |flags: &[&str], kind| {
        let command = "sh -c 'echo $$ > pid; echo ready; exec sleep 90'";
        let mut run = start(&user, &[flags, &[command]].concat());
        run.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).unwrap();
        signal(run.id() as i32, kind);
        let status = run.wait().unwrap().code();
        (status, user.read("pid").trim().to_owned())
    };
    for flag in ["--stdin", "--no-tty", "--fork"] {
        for (kind, expected) in
            [(Signal::TERM, Some(143)), (Signal::HUP, Some(129)), (Signal::KILL, None)]
        {
            let (status, pid) = stop(&[flag], kind);
            assert_eq!(status, expected, "{flag}");
            eventually(format_args!("{kind:?} with {flag} ends the command"), || !is_alive(&pid));
            user.await_state("idle");
        }
    }
    let (_, pid) = stop(&[], Signal::TERM);
    user.await_state("running");
    assert!(is_alive(pid));
}

#[test]
fn an_interactive_run_has_the_persons_keys_and_size_until_it_ends() {
    each(ALL, |user| {
        let script = "cleatctl run -i \"sh -c 'stty size; read x; echo got-\\$x; exit 6'\"
                      echo status-$?; cleatctl run -i 'vim note'; echo back
                      read line; echo $line-2; read x";
        let tmux = Tmux::start(&user, (70, 20), &["sh", "-c", script]);
        tmux.expect("20 70");
        tmux.press(&["hello", "Enter"]);
        tmux.expect("\"note\"");
        tmux.press(&["itext", "Escape", ":wq", "Enter"]);
        tmux.expect("got-hello\nstatus-6\nback");
        tmux.press(&["own", "Enter"]);
        tmux.expect("own\nown-2");
        assert_eq!(user.read("note"), "text\n");
    });
}
