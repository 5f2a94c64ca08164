//! Conversions between the protocols, so that the daemon and the clients work in one set of types.
//!
//! Protocol 1 is frozen, so a new row in either table needs no change here: a new argument keeps
//! its default, and a new field is left out of a protocol 1 reply.

use super::argument::refuse_value;
use super::{
    Arguments, Attach, Call, Close, Describe, Field, History, Interrupt, List, Log, OnTimeout,
    ReadOutput, ReadScreen, Refusal, Report, Resize, Restart, RestartDaemon, Run, SendKeys, Start,
    Status, StopDaemon, Until, View, Wait, Watch, Welcome, field,
};
use crate::limits::Pattern;
use crate::v1::{self, Action, Request};
use crate::{Cells, Size, Target};

/// It fails only for a pattern that is past the limit, or a `from_line` of 0.
impl TryFrom<Request> for Call {
    type Error = Refusal;

    fn try_from(request: Request) -> Result<Self, Refusal> {
        Ok(match request {
            Request::Welcome => Welcome::default().into(),
            Request::Status => Status::default().into(),
            Request::Stop { force } => StopDaemon::default().force(force).into(),
            Request::Restart(program) => RestartDaemon::default().program(program).into(),
            Request::List { all, history } => List::default().all(all).history(history).into(),
            Request::Session(session, action) => from_action(session, action)?,
        })
    }
}

fn from_action(session: Target, action: Action) -> Result<Call, Refusal> {
    Ok(match action {
        Action::Run(v1::Run { command, wait, recover, exact }) => Run::default()
            .session(session)
            .command(command)
            .timeout(wait.timeout)
            .on_timeout(on_timeout(recover))
            .exact(exact)
            .max_chars(wait.max_chars)
            .pattern(pattern("pattern", wait.pattern)?)
            .port(wait.port)
            .until(until(wait.until_exit))
            .into(),
        Action::Stream { command, recover_after, style } => Run::default()
            .session(session)
            .command(command)
            .timeout(recover_after.unwrap_or(Run::default().timeout))
            .on_timeout(on_timeout(recover_after.is_some()))
            .stream(Some(style))
            .into(),
        Action::ReadNew { timeout, max_chars } => {
            ReadOutput::default().session(session).timeout(timeout).max_chars(max_chars).into()
        }
        Action::ReadStored(page) => {
            let read = ReadOutput::default()
                .session(session)
                .stored(true)
                .max_chars(page.max_chars)
                .command_id(page.command_id)
                .from_line(page.from_line)
                .lines(page.lines)
                .grep(pattern("grep", page.grep)?);
            read.check()?;
            read.into()
        }
        Action::Wait(wait) => Wait::default()
            .session(session)
            .timeout(wait.timeout)
            .max_chars(wait.max_chars)
            .pattern(pattern("pattern", wait.pattern)?)
            .port(wait.port)
            .until(until(wait.until_exit))
            .into(),
        Action::SendKeys(keys) => SendKeys::default()
            .session(session)
            .keys(keys.text)
            .paste(keys.paste)
            .press(keys.press)
            .enter(keys.enter)
            .pattern(pattern("pattern", keys.pattern)?)
            .view(if keys.wants_output { View::Output } else { View::Screen })
            .timeout(keys.timeout)
            .confirm_password_prompt(keys.confirm_password_prompt)
            .into(),
        Action::ReadScreen { format, scrollback } => {
            ReadScreen::default().session(session).format(format).scrollback(scrollback).into()
        }
        Action::Resize(Size { cols, rows }) => {
            Resize::default().session(session).cols(cols).rows(rows).into()
        }
        Action::Watch(path) => {
            // An empty path means the shell's directory in protocol 1, and "stop" in protocol 2.
            let path = path.map(|path| if path.is_empty() { ".".into() } else { path });
            Watch::default().session(session).path(path.unwrap_or_default()).into()
        }
        Action::Interrupt { force } => Interrupt::default().session(session).force(force).into(),
        Action::Close => Close::default().session(session).into(),
        Action::Attach(v1::Attach { size, access, device: (file_system, inode) }) => {
            let mut attach = Attach::default().session(session).access(access);
            attach.set_size(size);
            attach.file_system(file_system).inode(inode).into()
        }
        Action::History(last) => History::default().session(session).last(last).into(),
        Action::Log { command_id, follow, style } => Log::default()
            .session(session)
            .command_id(command_id)
            .follow(follow)
            .style(style)
            .into(),
        Action::Start(start, timeout) => Start::default()
            .session(session)
            .words(start.command)
            .cwd(start.directory)
            .env(start.environment)
            .shell(start.shell)
            .rc(!start.skip_rc)
            .cols(start.size.cols)
            .rows(start.size.rows)
            .timeout(timeout)
            .into(),
        Action::Restart(timeout) => Restart::default().session(session).timeout(timeout).into(),
        Action::Describe => Describe::default().session(session).into(),
    })
}

fn pattern(name: &str, text: Option<String>) -> Result<Option<Pattern>, Refusal> {
    text.map(Pattern::try_from).transpose().map_err(|invalid| refuse_value(name, invalid))
}

fn on_timeout(recover: bool) -> OnTimeout {
    if recover { OnTimeout::Recover } else { OnTimeout::Keep }
}

fn until(until_exit: bool) -> Until {
    if until_exit { Until::Exit } else { Until::Attention }
}

impl From<v1::Refusal> for Refusal {
    fn from(refusal: v1::Refusal) -> Self {
        match refusal {
            v1::Refusal::Other(text) => Self::Other(text),
            v1::Refusal::NoSession(text) => Self::NoSession(text),
            v1::Refusal::Full(text) => Self::Full(text),
        }
    }
}

impl From<Refusal> for v1::Refusal {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoSession(text) => Self::NoSession(text),
            Refusal::Full(text) => Self::Full(text),
            other => Self::Other(other.to_string()),
        }
    }
}

/// Defines the conversions of reports, given the fields that are the same in both protocols.
macro_rules! convert_reports {
    ($($same:ident),* $(,)?) => {
        impl From<v1::Report> for Report {
            fn from(old: v1::Report) -> Self {
                let mut report = Self::default();
                for field in old.0 {
                    match field {
                        $(v1::Field::$same(value) => report.push(Field::$same(value)),)*
                        v1::Field::Sessions(all) => report.push(Field::Sessions(convert(all))),
                        v1::Field::History(all) => report.push(Field::History(convert(all))),
                        v1::Field::Cursor(col, row) => report.push(Field::Cursor([col, row])),
                        v1::Field::Closed => report.push(Field::Closed(true)),
                        v1::Field::YourDefault => report.push(Field::YourDefault(true)),
                        v1::Field::Resized(Size { cols, rows }) => {
                            report.0.extend([Field::Cols(cols.get()), Field::Rows(rows.get())]);
                        }
                        v1::Field::Truncated { total_lines, total_bytes } => {
                            report.push_truncated(total_lines, total_bytes);
                        }
                    }
                }
                report
            }
        }

        impl From<Report> for v1::Report {
            fn from(new: Report) -> Self {
                let (mut truncated, mut resized) = (truncated(&new), resized(&new));
                let fields = new.0.into_iter().filter_map(|field| match field {
                    $(Field::$same(value) => Some(v1::Field::$same(value)),)*
                    Field::Sessions(all) => Some(v1::Field::Sessions(convert(all))),
                    Field::History(all) => Some(v1::Field::History(convert(all))),
                    Field::Cursor([col, row]) => Some(v1::Field::Cursor(col, row)),
                    Field::Closed(true) => Some(v1::Field::Closed),
                    Field::YourDefault(true) => Some(v1::Field::YourDefault),
                    Field::Cols(_) => resized.take(),
                    Field::Truncated(true) => truncated.take(),
                    _ => None,
                });
                Self(fields.collect())
            }
        }
    };
}

convert_reports! {
    Stdout, Output, StdoutExact, ExitCode, Completed, State, Cwd, DurationMs, CommandId, Screen,
    Size, FilesChanged, WatchRoot, Recovered, SpoofedMarks, Notices, Session, Id, Project, Pid,
    Command, Version, SessionCount, Socket, Shell, Pipestatus, Ports, Inside, Matched, By,
    StartedMs, Highlighted, Png, OpenedIn, AgeMs, Config, Viewers,
}

fn convert<From: Into<To>, To>(reports: Vec<From>) -> Vec<To> {
    reports.into_iter().map(Into::into).collect()
}

fn truncated(report: &Report) -> Option<v1::Field> {
    let (total_lines, total_bytes) = (*field!(report, TotalLines)?, *field!(report, TotalBytes)?);
    Some(v1::Field::Truncated { total_lines, total_bytes })
}

fn resized(report: &Report) -> Option<v1::Field> {
    let (cols, rows) = (*field!(report, Cols)?, *field!(report, Rows)?);
    Some(v1::Field::Resized(Size { cols: Cells::nearest(cols), rows: Cells::nearest(rows) }))
}
