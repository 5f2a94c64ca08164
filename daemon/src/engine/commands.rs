//! The commands of a session: the one that runs, how recent ones ended, and where their output is.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::{Recovery, Role};
use nix::sys::signal::Signal;

use super::keys::has_signal_byte;
use super::launchers::starts_interactive_program;
use super::outcome::{Details, Outcome};
use super::text::{FORGOTTEN, brief};
use super::transcript::{Entry, Past, Source, Transcript};
use super::{Began, Moment, escape};
use crate::saved::{Bytes, v2 as saved};

/// How many commands' details are kept, and how many of those are in a checkpoint.
const MOST_RECENT: usize = 64;
const MOST_SAVED: usize = 2;

/// Death by SIGPIPE, which is how `yes | head` is meant to end.
const BROKEN_PIPE: i32 = 141;

/// The signals that Ctrl-C, Ctrl-\, Ctrl-Z and a hang-up send.
const TERMINAL_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP, Signal::SIGHUP];

/// The command that has the terminal.
#[derive(Debug)]
struct Command {
    id: u64,
    /// The start of its text, for messages only.
    brief: String,
    by: Role,
    started: Moment,
    /// Where it started.
    directory: PathBuf,
    /// The command that opened the nested shell in which it runs.
    inside: Option<String>,
    /// Whether input that it leaves unread is a person's type-ahead, which the shell should get.
    keeps_input: bool,
    /// Whether its output is over, though its end mark is still to come.
    output_ended: bool,
    forged_marks: u64,
    /// Whether cleat has had the terminal send it a signal.
    was_signalled: bool,
    /// Whether it starts a program that takes keys, and none have been sent yet.
    expects_keys: bool,
}

/// A command that has ended.
#[derive(Debug)]
struct Recent {
    id: u64,
    brief: String,
    details: Details,
}

/// How a command ends.
#[derive(Debug, Default)]
pub struct Ending {
    pub status: i32,
    /// The statuses in its last pipeline.
    pub pipeline: Vec<i32>,
    pub recovered: Option<Recovery>,
}

impl Ending {
    pub fn new(status: i32, recovered: Option<Recovery>) -> Self {
        Self { status, pipeline: Vec::new(), recovered }
    }
}

pub struct Finished {
    pub outcome: Outcome,
    /// If the person gave the command: what agents are told of it.
    pub persons_notice: Option<String>,
    pub brief: String,
    pub by: Role,
    pub took: Duration,
}

#[derive(Debug)]
pub struct Commands {
    running: Option<Command>,
    recent: VecDeque<Recent>,
    next_id: u64,
    last_status: i32,
    /// When the last command ended, or else the session began.
    last_end: Moment,
    transcript: Transcript,
    /// After this offset the log has only the shell's own output, white space and escape codes.
    text_end: u64,
    /// Whether the latest command failed while it expected keys, and none have been refused since.
    has_failed_start: bool,
}

impl Commands {
    /// The commands of a session that follows the `past` ones of its name.
    pub fn new(now: Moment, past: Past) -> Self {
        Self {
            running: None,
            recent: VecDeque::new(),
            next_id: past.last_id + 1,
            last_status: 0,
            last_end: now,
            transcript: Transcript::new(past),
            text_end: 0,
            has_failed_start: false,
        }
    }

    pub fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    /// Starts a command, in the nested shell that `inside` opened if there is one.
    pub fn begin(&mut self, now: Moment, began: &Began, inside: Option<&str>) {
        self.transcript.begin(began.id, began.cols);
        self.running = Some(Command {
            id: began.id,
            brief: brief(&began.text),
            by: began.by,
            started: now,
            directory: began.directory.clone(),
            inside: inside.map(String::from),
            keeps_input: false,
            output_ended: false,
            forged_marks: 0,
            was_signalled: false,
            expects_keys: began.by == Role::Agent && starts_interactive_program(&began.text),
        });
        self.has_failed_start = false;
    }

    /// Notes keys that a call sends to the running command.
    pub fn note_keys(&mut self, keys: &[u8]) {
        if let Some(command) = &mut self.running {
            command.expects_keys = false;
            command.was_signalled |= has_signal_byte(keys);
        }
    }

    /// Notes that the session is about to hang up on the running command.
    pub fn note_hang_up(&mut self) {
        if let Some(command) = &mut self.running {
            (command.was_signalled, command.expects_keys) = (true, false);
        }
    }

    /// If the next keys may be meant for a program that has failed to start: the news of that. It
    /// is given once.
    pub fn take_failed_start(&mut self) -> Option<String> {
        let has_failed = std::mem::take(&mut self.has_failed_start);
        self.end_notice(self.last_ended().filter(|_| has_failed)?)
    }

    /// Says whether the shell should get the input that the running command leaves unread.
    pub fn set_keeps_input(&mut self, keeps_input: bool) {
        self.running.iter_mut().for_each(|command| command.keeps_input = keeps_input);
    }

    pub fn note_forgery(&mut self) {
        self.running.iter_mut().for_each(|command| command.forged_marks += 1);
    }

    /// Notes that what follows is the shell's output. If the shell `has_own_end_mark`, as fish 4
    /// does, it has just printed one without the secret, which does not count as forged.
    pub fn end_output(&mut self, has_own_end_mark: bool) {
        if let Some(command) = &mut self.running {
            command.output_ended = true;
            command.forged_marks = command.forged_marks.saturating_sub(has_own_end_mark.into());
        }
    }

    /// Drops what is kept of the text of the command with this `id`, or else of all.
    pub fn forget_text(&mut self, id: Option<u64>) {
        let running = self.running.iter_mut().map(|command| (command.id, &mut command.brief));
        let all = running.chain(self.recent.iter_mut().map(|it| (it.id, &mut it.brief)));
        for (_, brief) in all.filter(|(own, _)| id.is_none_or(|id| id == *own)) {
            *brief = FORGOTTEN.into();
        }
    }

    /// The start of the text of command `id`, if it is running or has ended recently.
    pub fn brief_of(&self, id: u64) -> Option<&str> {
        let running = self.running().filter(|(own, _)| *own == id).map(|(_, brief)| brief);
        running.or_else(|| Some(&self.find_recent(id)?.brief))
    }

    /// For each command in a nested shell, the text of the command that opened that shell.
    pub fn openers_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let running = self.running.iter_mut().map(|command| &mut command.inside);
        running.chain(self.recent.iter_mut().map(|recent| &mut recent.details.inside)).flatten()
    }

    /// Notes more `bytes` in the log.
    pub fn note_output(&mut self, bytes: &[u8], source: Source) {
        self.transcript.append(bytes.len(), source);
        if source != Source::Shell && escape::has_visible_text(bytes) {
            self.text_end = self.transcript.end();
        }
    }

    /// The offset in the log after which no command or job has printed anything visible.
    pub fn text_end(&self) -> u64 {
        self.text_end
    }

    /// Ends the running command, if there is one. It leaves the shell in `directory`.
    pub fn finish(&mut self, now: Moment, ending: Ending, directory: &Path) -> Option<Finished> {
        let (command, Ending { status, pipeline, recovered }) = (self.running.take()?, ending);
        let Command { id, brief, by, .. } = command;
        let took = now - command.started;
        self.transcript.finish(status);
        (self.last_status, self.last_end) = (status, now);
        let hid_failure = status == 0
            && pipeline.last() == Some(&0)
            && pipeline.iter().any(|stage| !matches!(*stage, 0 | BROKEN_PIPE));
        let signal = Signal::try_from(status - 128).ok().filter(|signal| {
            recovered.is_none() && !(command.was_signalled && TERMINAL_SIGNALS.contains(signal))
        });
        self.has_failed_start = command.expects_keys && status != 0 && recovered.is_none();
        let details = Details {
            signal,
            duration_ms: Some(took.as_millis() as u64).filter(|ms| *ms >= 1000),
            directory: (command.directory != directory).then(|| directory.into()),
            forged_marks: command.forged_marks,
            recovered,
            pipeline: hid_failure.then_some(pipeline),
            inside: command.inside,
        };
        let persons_notice = (by == Role::Person).then(|| {
            let moved = details.directory.as_ref();
            let moved = moved.map(|path| format!(" The directory is now {}.", path.display()));
            let moved = moved.unwrap_or_default();
            format!("The person ran `{brief}` (status {status}, command_id {id}).{moved}")
        });
        if self.recent.len() >= MOST_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(Recent { id, brief: brief.clone(), details });
        Some(Finished { outcome: self.outcome(id)?, persons_notice, brief, by, took })
    }

    /// Sets the status that the next command finds in `$?`, or that a program has exited with.
    pub fn set_last_status(&mut self, status: i32) {
        self.last_status = status;
    }

    pub fn last_status(&self) -> i32 {
        self.last_status
    }

    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    /// The running command's number, and the start of its text.
    pub fn running(&self) -> Option<(u64, &str)> {
        self.running.as_ref().map(|command| (command.id, command.brief.as_str()))
    }

    /// Who gave the running command.
    pub fn author(&self) -> Option<Role> {
        self.running.as_ref().map(|command| command.by)
    }

    /// The command that output belongs to just now.
    pub fn printing(&self) -> Option<u64> {
        self.running.as_ref().filter(|command| !command.output_ended).map(|command| command.id)
    }

    pub fn keeps_input(&self) -> bool {
        self.running.as_ref().is_some_and(|command| command.keeps_input)
    }

    pub fn last_ended(&self) -> Option<u64> {
        self.recent.back().map(|recent| recent.id)
    }

    /// When a command last started or ended.
    pub fn last_change(&self) -> Moment {
        self.running.as_ref().map_or(self.last_end, |command| command.started)
    }

    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// Where the output of command `id` is, once it has started. A retry brings the outcome that
    /// was `recalled` for it, since the transcript may have lost the command.
    pub fn entry<'a>(&'a self, id: u64, recalled: Option<&'a Outcome>) -> Option<&'a Entry> {
        let recalled = recalled.map(|outcome| &outcome.entry).filter(|entry| entry.id == id);
        recalled.or_else(|| self.transcript.entry(id))
    }

    /// How command `id` ended, if that was recently.
    pub fn outcome(&self, id: u64) -> Option<Outcome> {
        let details = self.find_recent(id)?.details.clone();
        Some(Outcome { entry: self.transcript.entry(id)?.clone(), details })
    }

    pub fn has_ended_recently(&self, id: u64) -> bool {
        self.find_recent(id).is_some()
    }

    /// If command `id` has ended: the notice of that.
    pub fn end_notice(&self, id: u64) -> Option<String> {
        let status = self.transcript.entry(id)?.status?;
        let name = self.find_recent(id).map_or("A command".into(), |it| format!("`{}`", it.brief));
        Some(format!(
            "{name} has ended with status {status}; read_output with command_id {id} gives its \
             output."
        ))
    }

    fn find_recent(&self, id: u64) -> Option<&Recent> {
        self.recent.iter().rfind(|recent| recent.id == id)
    }

    pub fn save(&self) -> saved::Commands<'_> {
        let running = self.running.as_ref().map(|command| saved::Command {
            id: command.id,
            brief: command.brief.as_str().into(),
            by: command.by,
            started: command.started.nanoseconds(),
            directory: Bytes::of_path(&command.directory),
            inside: command.inside.as_deref().map(Into::into),
            keeps_input: command.keeps_input,
            output_ended: command.output_ended,
            forged_marks: command.forged_marks,
            was_signalled: command.was_signalled,
            expects_keys: command.expects_keys,
        });
        let recent = self.recent.range(self.recent.len().saturating_sub(MOST_SAVED)..);
        let recent = recent.map(|Recent { id, brief, details }| saved::Recent {
            id: *id,
            brief: brief.into(),
            details: details.save(),
        });
        saved::Commands {
            running,
            recent: recent.collect(),
            next_id: self.next_id,
            last_status: self.last_status,
            last_end: self.last_end.nanoseconds(),
            transcript: self.transcript.save(),
            has_failed_start: self.has_failed_start,
        }
    }

    pub fn restore(saved: saved::Commands) -> Self {
        let running = saved.running.map(|command| Command {
            id: command.id,
            brief: command.brief.into(),
            by: command.by,
            started: Moment::from_nanoseconds(command.started),
            directory: command.directory.into_path(),
            inside: command.inside.map(Into::into),
            keeps_input: command.keeps_input,
            output_ended: command.output_ended,
            forged_marks: command.forged_marks,
            was_signalled: command.was_signalled,
            expects_keys: command.expects_keys,
        });
        let recent = saved.recent.into_iter().map(|saved::Recent { id, brief, details }| Recent {
            id,
            brief: brief.into(),
            details: Details::restore(details),
        });
        let transcript = Transcript::restore(saved.transcript);
        Self {
            running,
            recent: recent.collect(),
            next_id: saved.next_id,
            last_status: saved.last_status,
            last_end: Moment::from_nanoseconds(saved.last_end),
            text_end: transcript.end(),
            transcript,
            has_failed_start: saved.has_failed_start,
        }
    }

    /// Completes restored commands with the earlier ones that the store has.
    pub fn refill(&mut self, past: Past) {
        self.transcript.refill(past);
    }
}

#[cfg(test)]
impl Commands {
    /// Starts the next command at time 0, in `/`.
    pub fn begin_for_test(&mut self, by: Role) {
        let (id, text, directory) = (self.take_id(), "job".into(), "/".into());
        self.begin(Moment::default(), &Began { id, text, directory, by, cols: 80, rows: 24 }, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(commands: &mut Commands, by: Role, pipeline: &[i32], directory: &str) -> Finished {
        commands.begin_for_test(by);
        let ending = Ending { pipeline: pipeline.into(), ..Ending::default() };
        commands.finish(Moment::default(), ending, directory.as_ref()).unwrap()
    }

    #[test]
    fn only_what_is_unusual_becomes_a_detail() {
        let mut commands = Commands::new(Moment::default(), Past::default());
        let plain = run(&mut commands, Role::Agent, &[BROKEN_PIPE, 0], "/");
        assert_eq!((plain.outcome.details, plain.persons_notice), (Details::default(), None));
        let unusual = run(&mut commands, Role::Person, &[1, 0], "/usr");
        assert_eq!(unusual.outcome.details.pipeline, Some(vec![1, 0]));
        assert_eq!(
            unusual.persons_notice.unwrap(),
            "The person ran `job` (status 0, command_id 2). The directory is now /usr."
        );
    }

    #[test]
    fn an_older_command_keeps_its_status_without_its_details() {
        let mut commands = Commands::new(Moment::default(), Past::default());
        (0..=MOST_RECENT).for_each(|_| drop(run(&mut commands, Role::Agent, &[], "/")));
        assert_eq!(commands.outcome(1), None);
        assert!(commands.end_notice(1).unwrap().starts_with("A command has ended with status 0"));
    }
}
