//! What each side of protocol 2 does with a message from a later release, or a damaged one.
//!
//! The messages are built from tuples, which bincode encodes as it does structs and enums.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

use bytes::BytesMut;
use cleat_proto::limits::{MAX_FRAME, MAX_PATTERN};
use cleat_proto::v2::*;
use cleat_proto::{Action, MaxChars, Page, Request, Target, Timeout};
use serde::Serialize;
use tokio_util::codec::Decoder;

const INVOKE: u32 = 5;
const DONE: u32 = 4;
const SEQUENCE: u64 = 7;

fn bincode(value: impl Serialize) -> Vec<u8> {
    Frame::new(&value).unwrap().as_bytes()[4..].to_vec()
}

fn framed(message: impl Serialize) -> BytesMut {
    Frame::new(&message).unwrap().as_bytes().into()
}

fn call(name: &str, arguments: &[(&str, bool, Vec<u8>)]) -> Result<Call, Refusal> {
    let message = (INVOKE, SEQUENCE, name, arguments, None::<Retry>, Acknowledged::default());
    match FrameReader::default().decode(&mut framed(message)).unwrap() {
        Some(Ok(ToDaemon::Invoke(invoke))) => invoke.call(),
        other => panic!("{other:?}"),
    }
}

type Sent<'a> = Result<Vec<(&'a str, Vec<u8>)>, (&'a str, &'a str)>;

fn result_in(mut frame: BytesMut) -> Result<Result<Report, Refusal>, String> {
    match FrameReader::default().decode(&mut frame).unwrap() {
        Some(Ok(ToClient::Done(done))) => done.result(),
        other => panic!("{other:?}"),
    }
}

fn result(sent: Sent) -> Result<Result<Report, Refusal>, String> {
    result_in(framed((DONE, SEQUENCE, sent)))
}

#[test]
fn what_the_daemon_lacks_is_refused_by_name() {
    for (refusal, name) in [
        (call("teleport", &[]), "call `teleport`"),
        (call("run_command", &[("in_jail", true, bincode(true))]), "argument `in_jail`"),
        (call("wait_for", &[("until", true, bincode("dawn"))]), "\"dawn\" of `until`"),
    ] {
        let is_named = matches!(&refusal, Err(Refusal::Unsupported(text)) if text.contains(name));
        assert!(is_named, "{refusal:?}");
    }
}

#[test]
fn an_unknown_argument_is_skipped_if_its_sender_allows_that() {
    let arguments = [("hint", false, bincode(1)), ("force", true, bincode(true))];
    assert_eq!(call("interrupt", &arguments), Ok(Interrupt::default().force(true).into()));
}

#[test]
fn a_bad_value_is_refused_by_name() {
    let long = "x".repeat(MAX_PATTERN + 1);
    let page = Page { grep: Some(long.clone()), ..Page::default() };
    let too_long = "`grep` is 4097 bytes, and the limit is 4096.";
    for (refusal, text) in [
        (call("resize", &[("cols", true, bincode(1_i64))]), "`cols` must be from 2 to 500."),
        (call("read_output", &[("grep", true, bincode(Some(long)))]), too_long),
        (Request::Session(Target::Default, Action::ReadStored(page)).try_into(), too_long),
        (call("interrupt", &[("force", false, vec![1, 1])]), "`force` has bytes left over."),
    ] {
        assert_eq!(refusal, Err(text.into()));
    }
}

#[test]
fn line_0_is_refused_in_protocol_1_too() {
    let page = Page { from_line: Some(0), ..Page::default() };
    let call = Call::try_from(Request::Session(Target::Default, Action::ReadStored(page)));
    assert_eq!(call, Err("`from_line` counts from 1, or from -1 at the end.".into()));
}

/// Both sides fill in what was not sent, so they must agree on it across releases.
#[test]
fn released_defaults_never_change() {
    let Ok(Call::Run(run)) = call("run_command", &[]) else { panic!() };
    assert_eq!(
        (run.timeout, Ok(run.max_chars)),
        (Timeout::seconds(30), MaxChars::try_from(20_000))
    );
    let seconds = |timeout: Timeout| timeout.duration().as_secs();
    let (start, restart) = (Start::default(), Restart::default());
    assert_eq!(
        [Wait::default().timeout, start.timeout, restart.timeout].map(seconds),
        [30, 10, 10]
    );
    assert_eq!([ReadOutput::default().timeout, SendKeys::default().timeout].map(seconds), [2, 2]);
    assert_eq!([start.cols.get(), start.rows.get()], [120, 40]);
    assert_eq!((Resize::default().size(), History::default().last), (start.size(), 50));
}

#[test]
fn unknown_fields_and_names_in_a_result_are_skipped() {
    let entry = vec![("mood", bincode("calm")), ("command_id", bincode(3_u64))];
    let fields = vec![
        ("weather", bincode("fine")),
        ("state", bincode("hibernating")),
        ("history", bincode(vec![entry])),
    ];
    let history = Field::History(vec![Report(vec![Field::CommandId(3)])]);
    assert_eq!(result(Ok(fields)), Ok(Ok(Report(vec![history]))));
    assert_eq!(result(Err(("too_hot", "why"))), Ok(Err("why".into())));
}

#[test]
fn a_damaged_field_is_an_error_and_not_left_out() {
    let fault = result(Ok(vec![("stdout", vec![1, 0xff])])).unwrap_err();
    assert!(fault.starts_with("`stdout` cannot be decoded"), "{fault}");
}

#[test]
fn an_undecodable_frame_names_its_call_and_spares_the_next() {
    let cancel = ToDaemon::Cancel { sequence: 1 };
    let frames = [framed((INVOKE, SEQUENCE)), framed((99_u32, SEQUENCE)), framed(&cancel)];
    let (mut reader, mut bytes) = (FrameReader::default(), BytesMut::from(&frames.concat()[..]));
    let mut next = || reader.decode(&mut bytes).unwrap().unwrap().map_err(|fault| fault.call);
    assert_eq!([next(), next(), next()], [Err(Some((SEQUENCE, Form::V2))), Err(None), Ok(cancel)]);
}

#[test]
fn a_result_past_the_frame_limit_becomes_a_refusal() {
    let report = Report(vec![Field::Stdout("x".repeat(MAX_FRAME))]);
    let frame = Form::V2.reply(SEQUENCE, Ok(report));
    let refusal = result_in(frame.as_bytes().into()).unwrap().unwrap_err();
    assert!(refusal.to_string().contains("the limit is 48 MiB"), "{refusal}");
}
