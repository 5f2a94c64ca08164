//! Pins the wire bytes. A line of `protocol-1.hex` or `protocol-2.hex` never changes once it is
//! released. A new row in protocol 2's tables changes none, since defaults are not sent.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

use std::fmt::Debug;

use bytes::BytesMut;
use cleat_proto::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder};

fn size() -> Size {
    Size { cols: Cells::nearest(300), rows: Cells::nearest(24) }
}

fn to_daemon() -> Vec<ToDaemon> {
    let name = || "web".parse::<SessionName>().unwrap();
    let command = || CommandText::try_from("echo é".to_owned()).unwrap();
    let (timeout, max_chars) = (Timeout::from_seconds(1.5).unwrap(), MaxChars::default());
    let wait = || Wait {
        timeout,
        max_chars,
        pattern: Some("p".into()),
        port: 8080.try_into().ok(),
        until_exit: true,
    };
    let identity = |role| Identity {
        id: ClientId(u64::MAX),
        role,
        project: "/p".into(),
        directory: "/p/d".into(),
        environment: vec![("A".into(), "1".into())],
        umask: 0o22,
        pinned: Some(name()),
        inside: Some(SessionId(3)),
    };
    let attach = |access| Action::Attach(Attach { size: Some(size()), access, device: (1, 2) });
    let actions = [
        Action::Run(Run { command: command(), wait: wait(), recover: true, exact: false }),
        Action::ReadNew { timeout, max_chars },
        Action::ReadStored(Page {
            command_id: Some(4),
            from_line: Some(-5),
            lines: Some(6),
            grep: Some("x".into()),
            max_chars,
        }),
        Action::Wait(wait()),
        Action::SendKeys(Keys {
            text: "q".into(),
            paste: true,
            press: vec!["F1".into()],
            enter: true,
            pattern: Some("p".into()),
            wants_output: false,
            timeout,
            confirm_password_prompt: false,
        }),
        Action::ReadScreen { format: ScreenFormat::Plain, scrollback: 0 },
        Action::ReadScreen { format: ScreenFormat::Ansi, scrollback: 1 },
        Action::ReadScreen { format: ScreenFormat::Png, scrollback: 2 },
        Action::Start(
            Start {
                command: vec!["c".into()],
                directory: Some("d".into()),
                environment: vec![("A".into(), "1".into())],
                shell: Some("s".into()),
                skip_rc: true,
                size: size(),
            },
            timeout,
        ),
        Action::Restart(timeout),
        Action::Describe,
        Action::Resize(size()),
        Action::Watch(Some("src".into())),
        Action::Interrupt { force: true },
        Action::Close,
        Action::History(5),
        Action::Log { command_id: Some(4), follow: true, style: Style::Plain },
        attach(Access::Shared),
        attach(Access::ReadOnly),
        attach(Access::Exclusive),
        Action::Stream { command: command(), recover_after: Some(timeout), style: Style::Terminal },
        Action::Stream { command: command(), recover_after: None, style: Style::Plain },
    ];
    let requests = [
        Request::Welcome,
        Request::Status,
        Request::Stop { force: true },
        Request::Restart("/bin/cleatd".into()),
        Request::List { all: true, history: 9 },
        Request::Session(Target::Name(name()), Action::Close),
        Request::Session(Target::Id(SessionId(7)), Action::Close),
    ];
    let requests =
        requests.into_iter().chain(actions.map(|action| Request::Session(Target::Default, action)));
    let others = [
        ToDaemon::Hello(identity(Role::Agent)),
        ToDaemon::Hello(identity(Role::Person)),
        ToDaemon::Cancel { sequence: 2 },
        ToDaemon::Again {
            sequence: 2,
            request: Request::Status,
            mark: Some(9),
            sent: std::time::Duration::from_millis(1500),
        },
        ToDaemon::Viewer { sequence: 2, event: ViewerEvent::Typed(vec![0xff, 3]) },
        ToDaemon::Viewer { sequence: 2, event: ViewerEvent::Resized(size()) },
    ];
    others
        .into_iter()
        .chain(requests.map(|request| ToDaemon::Call { sequence: 300, request }))
        .collect()
}

fn to_client() -> Vec<ToClient> {
    let text = || "t".to_owned();
    let texts = [
        Field::Stdout,
        Field::Output,
        Field::StdoutExact,
        Field::Cwd,
        Field::Screen,
        Field::Project,
        Field::Command,
        Field::Version,
        Field::Socket,
        Field::Shell,
    ];
    let counts = [Field::DurationMs, Field::CommandId, Field::SpoofedMarks, Field::SessionCount];
    let states = [
        State::Idle,
        State::Running,
        State::AwaitingInput,
        State::PossiblyAwaitingInput,
        State::Password,
        State::Tui,
        State::Exited,
    ];
    let changes = FileChanges {
        created: vec!["c".into()],
        modified: vec!["m".into()],
        deleted: vec!["d".into()],
        truncated: true,
    };
    let reports = [
        texts.map(|field| field(text())).to_vec(),
        counts.map(|field| field(1000)).to_vec(),
        states.map(Field::State).to_vec(),
        [Recovery::Interrupt, Recovery::Kill, Recovery::Respawn].map(Field::Recovered).to_vec(),
        vec![
            Field::ExitCode(Some(-1)),
            Field::Completed(true),
            Field::Truncated { total_lines: 1, total_bytes: 2 },
        ],
        vec![
            Field::Pipestatus(vec![3, 0]),
            Field::Ports(vec![8080]),
            Field::Inside(text()),
            Field::Matched(true),
        ],
        vec![Field::History(vec![Report(vec![
            Field::By(Role::Person),
            Field::StartedMs(1 << 40),
        ])])],
        vec![
            Field::Highlighted(vec![text()]),
            Field::Png(vec![0x89]),
            Field::OpenedIn(text()),
            Field::AgeMs(5),
            Field::Viewers(2),
            Field::Config(text()),
        ],
        vec![Field::Cursor(1, 2), Field::Size(size()), Field::Resized(size())],
        vec![
            Field::FilesChanged(changes),
            Field::WatchRoot(Some(text())),
            Field::Notices(vec![text()]),
        ],
        vec![
            Field::Session("web".parse().unwrap()),
            Field::Id(SessionId(7)),
            Field::Pid(Some(9)),
            Field::Closed,
        ],
        vec![Field::Sessions(vec![Report(vec![Field::YourDefault])])],
    ];
    let others = [
        ToClient::Reply { sequence: 1, result: Err(Refusal::Other(text())) },
        ToClient::Reply { sequence: 1, result: Err(Refusal::NoSession(text())) },
        ToClient::Reply { sequence: 1, result: Err(Refusal::Full(text())) },
        ToClient::Hello { lineage: 7, version: text() },
        ToClient::Output { sequence: 1, bytes: vec![0xff], mark: Some(9) },
        ToClient::Notice { sequence: 1, text: text() },
    ];
    others
        .into_iter()
        .chain(reports.map(|fields| ToClient::Reply { sequence: 1, result: Ok(Report(fields)) }))
        .collect()
}

/// A line of hex for each message, after checking that its bytes decode to it again.
fn hex<M: Serialize + DeserializeOwned + PartialEq + Debug>(messages: Vec<M>) -> String {
    let line = |message: M| {
        let (mut codec, mut bytes) = (Codec::<M>::default(), BytesMut::new());
        codec.encode(&message, &mut bytes).unwrap();
        let line = format!("{bytes:x}\n");
        assert_eq!(codec.decode(&mut bytes).unwrap(), Some(message));
        line
    };
    messages.into_iter().map(line).collect()
}

#[test]
fn the_handshake_never_changes() {
    assert_eq!(&handshake::greeting(1), b"cleat\0\0\x01");
}

#[test]
fn protocol_1_never_changes() {
    let actual = hex(to_daemon()) + "\n" + &hex(to_client());
    assert!(actual == include_str!("protocol-1.hex"), "the bytes are now:\n{actual}.");
}

/// Every call and result above as protocol 2 sends it, and the messages that only it has.
fn protocol_2() -> (Vec<v2::ToDaemon>, Vec<v2::ToClient>) {
    let invoke = |call: v2::Call, retry, acknowledged| {
        let invoke = v2::Invoke::new(300, &call, retry, acknowledged);
        assert_eq!(invoke.call(), Ok(call));
        v2::ToDaemon::Invoke(invoke)
    };
    let retry = v2::Retry::new(Some(9), std::time::Duration::from_millis(1500));
    let acknowledged = v2::Acknowledged::new(300, [3, 4, 299]);
    let mut calls = vec![invoke(v2::Status::default().into(), Some(retry), acknowledged)];
    for message in to_daemon() {
        if let ToDaemon::Call { request, .. } = message {
            calls.push(invoke(request.try_into().unwrap(), None, v2::Acknowledged::default()));
        }
    }
    let resources = [("stack".into(), [8 << 20, v2::ProcessLimits::UNLIMITED])];
    calls.push(v2::ToDaemon::Limits(v2::ProcessLimits::new(Some(-5), resources.into())));

    let mut replies = vec![
        v2::ToClient::Item(v2::Item::new(1, "k", &v2::Report(vec![v2::Field::CommandId(2)]))),
        v2::ToClient::Done(v2::Done::new(1, &Err(v2::Refusal::Unsupported("t".into())))),
    ];
    for message in to_client() {
        if let ToClient::Reply { result, .. } = message {
            let result = result.map(Into::into).map_err(Into::into);
            let done = v2::Done::new(1, &result);
            assert_eq!(done.clone().result(), Ok(result));
            replies.push(v2::ToClient::Done(done));
        }
    }
    (calls, replies)
}

#[test]
fn protocol_2_never_changes() {
    let (calls, replies) = protocol_2();
    let actual = hex(calls) + "\n" + &hex(replies);
    assert!(actual == include_str!("protocol-2.hex"), "the bytes are now:\n{actual}.");
}

/// The bytes of each message, after a round trip through the type `New`.
fn reencoded<New: Serialize + DeserializeOwned + PartialEq + Debug>(
    messages: Vec<impl Serialize>,
) -> String {
    let decode = |message| {
        let frame = v2::Frame::new(message).unwrap();
        Codec::<New>::default().decode(&mut frame.as_bytes().into()).unwrap().unwrap()
    };
    hex(messages.iter().map(decode).collect())
}

#[test]
fn protocol_2_carries_the_messages_of_protocol_1_unchanged() {
    assert_eq!(reencoded::<v2::ToDaemon>(to_daemon()), hex(to_daemon()));
    assert_eq!(reencoded::<v2::ToClient>(to_client()), hex(to_client()));
}

#[test]
fn a_reply_to_protocol_1_loses_nothing_in_the_adapter() {
    for message in to_client() {
        if let ToClient::Reply { sequence, result } = message.clone() {
            let frame = v2::Form::V1.reply(sequence, result.map(Into::into).map_err(Into::into));
            assert_eq!(frame, v2::Frame::new(&message).unwrap(), "{message:?}");
        }
    }
}

#[test]
fn hostile_frames_are_errors() {
    let huge_frame = &b"\xff\xff\xff\xff"[..];
    let huge_vector = b"\0\0\0\x0c\x03\x01\x00\xfd\xff\xff\xff\xff\xff\xff\xff\x7f";
    let bad_name = b"\0\0\0\x08\x01\x01\x04\x01\x02..\x09";
    for frame in [huge_frame, huge_vector, bad_name] {
        assert!(Codec::<ToDaemon>::default().decode(&mut frame.into()).is_err(), "{frame:?}");
    }
}
