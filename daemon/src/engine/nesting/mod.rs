//! Nested shells: finding them, giving them hooks, and noticing their end.
//! `docs/nested-shells.md` gives the rules.
//!
//! While there are nested shells, the session's phase, directory and running command are those of
//! the innermost. Each has a secret of its own, so a mark from an outer shell is proof that the
//! inner ones have ended.

mod awareness;
mod delivery;
mod finding;
mod front;
mod inference;
mod saving;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::Size;
use cleat_shell_integration::{Dialect, probe as shell_test};

use self::awareness::Awareness;
use self::delivery::Delivery;
pub use self::front::{Awaited, Front, LocalShell, Multiplexer, Program};
pub use self::inference::{infer_behind_relay, is_at_editor, judge_prompt};
use super::launchers::Launcher;
use super::terminal::Terminal;
use super::view::{NestingView, View};
use super::{Caller, Moment};

/// How long a line that was typed into a nested shell may go unanswered, in silence.
pub const ANSWER_TIME: Duration = Duration::from_secs(4);

const ACKNOWLEDGE: &str = "Call interrupt to acknowledge that.";

/// A nested shell that has cleat's hooks, or is being given them.
struct NestedShell {
    /// The start of the command that opened it, unless the start-up files did.
    opener: Option<String>,
    /// Whether it took the place of the shell around it, which then ends with it.
    replaces_outer: bool,
    /// The directory of the shell around it.
    outer_directory: PathBuf,
    /// Its process, if that is on this terminal and not behind a relay.
    process: Option<u32>,
    secret: String,
    /// Known once it has answered the test.
    dialect: Option<Dialect>,
}

/// The running command, as one that may open a shell.
struct Candidate {
    /// The start of its text, for messages only.
    brief: String,
    /// What its whole text ends in: a launcher, and `exec`.
    ends_in_launcher: bool,
    ends_in_exec: bool,
    /// Whether it has been seen to show a shell's prompt.
    has_opened_shell: bool,
}

/// What answered the test is no shell that cleat has hooks for.
#[derive(Debug, PartialEq)]
pub struct UnknownShell;

/// What follows from the end of some nested shells.
#[derive(Debug, Default)]
pub struct Departure {
    /// The directory of the shell that has the terminal again.
    pub directory: Option<PathBuf>,
    pub notice: Option<String>,
    /// If the end was unexpected: the refusal for the writes that were meant for them.
    pub refusal: Option<String>,
}

#[derive(Default)]
pub struct Nesting {
    /// The outermost is first.
    shells: Vec<NestedShell>,
    candidate: Option<Candidate>,
    delivery: Option<Box<Delivery>>,
    /// The secret for the next shell. It is random, so no machine can work out another's.
    spare_secret: Option<String>,
    /// Whether the last test went unanswered, with nothing typed since.
    test_failed: bool,
    /// Whether there is output that may end in a new shell's first prompt.
    has_new_output: bool,
    /// The process group that showed such a prompt, unless something has been typed at it since.
    prompt_owner: Option<u32>,
    awareness: Awareness,
}

/// Where a write would land.
impl Nesting {
    pub fn view(&self) -> NestingView {
        NestingView {
            depth: self.depth(),
            process: self.shells.last().and_then(|shell| shell.process),
            is_delivering: self.delivery.is_some(),
            expects_new_shell: self.candidate.as_ref().is_some_and(|it| it.ends_in_launcher),
            has_new_shell: self.new_shells_opener().is_some(),
        }
    }

    pub fn depth(&self) -> usize {
        self.shells.len()
    }

    /// The command that opened the innermost shell that has hooks.
    pub fn opener(&self) -> Option<&str> {
        self.shells.last()?.opener.as_deref()
    }

    fn new_shells_opener(&self) -> Option<&str> {
        let candidate = self.candidate.as_ref().filter(|candidate| candidate.has_opened_shell);
        candidate.map(|candidate| candidate.brief.as_str())
    }

    /// The command that opened the shell in which clients expect their writes to land. One that
    /// the start-up files opened is the session's own, as far as they know.
    pub fn place(&self) -> Option<&str> {
        self.new_shells_opener().or(self.opener())
    }

    /// The same for a message that is about some nested shell.
    pub fn place_name(&self) -> &str {
        self.place().unwrap_or("the start-up files")
    }

    pub fn outermost_directory(&self) -> Option<&Path> {
        Some(&self.shells.first()?.outer_directory)
    }

    /// Refuses a write that would land somewhere that the caller does not expect.
    pub fn check_write(&mut self, caller: &Caller) -> Result<(), String> {
        let place = self.place().map(String::from);
        self.awareness.check_write(caller, place.as_deref())
    }

    /// Notes a command or keys from `caller`, or else from an attached terminal.
    pub fn note_write(&mut self, caller: Option<&Caller>) {
        self.awareness.note_write(caller);
        self.prompt_owner = None;
    }

    /// Notes the command or the line that the last write gave.
    pub fn note_text(&mut self, text: &str) {
        self.awareness.note_text(text);
    }

    pub fn acknowledge_loss(&mut self, caller: &Caller) {
        self.awareness.acknowledge_loss(caller);
    }
}

/// Typing into a shell. Each method that starts a delivery returns its first line.
impl Nesting {
    pub fn set_spare_secret(&mut self, secret: String) {
        self.spare_secret = Some(secret);
    }

    pub fn take_spare_secret(&mut self) -> Option<String> {
        self.spare_secret.take()
    }

    /// Starts to test whether the prompt is a shell's. The shell around it is in `directory`.
    pub fn start_test(
        &mut self,
        secret: String,
        view: &View,
        directory: &Path,
        size: Size,
    ) -> Option<Vec<u8>> {
        let probe = view.probe.as_ref()?;
        let line = shell_test(&secret);
        self.shells.push(NestedShell {
            opener: self.candidate.as_ref().map(|candidate| candidate.brief.clone()),
            replaces_outer: self.candidate.as_ref().is_some_and(|candidate| candidate.ends_in_exec),
            outer_directory: directory.into(),
            process: probe.foreground.filter(|_| probe.launcher != Some(Launcher::Relay)),
            secret,
            dialect: None,
        });
        self.deliver(vec![line], size, true)
    }

    /// Starts to give the innermost shell a command, if that is a nested one.
    pub fn start_command(&mut self, text: &str, status: i32, size: Size) -> Option<Vec<u8>> {
        let shell = self.shells.last()?;
        self.deliver(shell.dialect?.command(text, status, &shell.secret), size, false)
    }

    fn deliver(&mut self, lines: Vec<Vec<u8>>, size: Size, is_entry: bool) -> Option<Vec<u8>> {
        self.delivery.insert(Box::new(Delivery::new(lines, size, is_entry))).next_line()
    }

    /// The key that brings a fresh prompt in a nested shell. fish needs Enter for that.
    pub fn clear_key(&self) -> Option<&'static [u8]> {
        Some(if self.shells.last()?.dialect? == Dialect::Fish { b"\x03\r" } else { b"\x03" })
    }

    /// The terminal that takes the output while lines are being typed.
    pub fn hidden_terminal(&self) -> Option<&Terminal> {
        self.delivery.as_ref().map(|delivery| delivery.terminal())
    }

    /// Takes the output if lines are being typed, and says whether it has.
    pub fn hide_output(&mut self, bytes: &[u8], answers: &mut Vec<u8>) -> bool {
        self.delivery.as_mut().map(|delivery| delivery.feed(bytes, answers)).is_some()
    }

    /// The innermost shell has answered the test, or taken a line. Returns the next line.
    pub fn on_answer(&mut self, answer: &str, size: Size) -> Result<Option<Vec<u8>>, UnknownShell> {
        let Some(shell @ NestedShell { dialect: None, .. }) = self.shells.last_mut() else {
            return Ok(self.delivery.as_mut().and_then(|delivery| delivery.next_line()));
        };
        shell.dialect = Dialect::of(answer);
        let hooks = shell.dialect.ok_or(UnknownShell)?.hooks(&shell.secret);
        Ok(self.deliver(hooks, size, true))
    }

    /// A prompt was marked while lines were being typed. Says whether that was after the last line
    /// of the hooks, so that the shell now has them.
    pub fn finish_entry(&mut self) -> bool {
        let entry =
            self.delivery.take_if(|delivery| delivery.is_entry() && delivery.is_all_typed());
        self.prompt_owner.take_if(|_| entry.is_some());
        entry.is_some()
    }

    /// A command has started. Says whether it was typed into a nested shell.
    pub fn finish_delivery(&mut self) -> bool {
        self.delivery.take().is_some()
    }

    /// Whether all of a command has been typed. It cannot be taken back then, and its start mark
    /// may only be slow or lost.
    pub fn is_command_typed(&self) -> bool {
        self.delivery
            .as_ref()
            .is_some_and(|delivery| !delivery.is_entry() && delivery.is_all_typed())
    }

    fn delivery_deadline(&self, view: &View) -> Option<Moment> {
        self.delivery.as_ref().map(|_| view.last_activity() + ANSWER_TIME)
    }

    pub fn is_delivery_overdue(&self, view: &View) -> bool {
        self.delivery_deadline(view).is_some_and(|deadline| deadline <= view.now)
    }

    /// Stops typing lines. Returns output that shows what they brought to the hidden terminal.
    pub fn abort_delivery(&mut self) -> Option<String> {
        let delivery = self.delivery.take()?;
        self.shells.pop_if(|_| delivery.is_entry());
        Some(delivery.into_output())
    }

    /// The same when there was no answer, after which the prompt is not tested again.
    pub fn give_up_delivery(&mut self) -> Option<String> {
        self.test_failed = self.delivery.as_ref().is_some_and(|delivery| delivery.is_entry());
        self.abort_delivery()
    }
}

/// The end of a shell.
impl Nesting {
    /// The shell at `depth` has ended a command with `status`, so any shells inside it have ended.
    /// If a forced interrupt did that, its caller is the `forcer`.
    pub fn leave(
        &mut self,
        depth: usize,
        status: i32,
        forcer: Option<&Caller>,
    ) -> Option<Departure> {
        self.prompt_owner = None;
        let unentered = self.new_shells_opener().map(String::from);
        self.candidate.iter_mut().for_each(|candidate| candidate.has_opened_shell = false);
        let ended = self.shells.split_off(depth);
        if ended.is_empty() && unentered.is_none() {
            return None;
        }
        self.delivery = None;
        let directory = ended.first().map(|outermost| outermost.outer_directory.clone());
        let Some(opener) = ended.iter().find_map(|shell| shell.opener.clone()).or(unentered) else {
            return Some(Departure { directory, ..Departure::default() });
        };
        let place = self.opener().map_or("this machine's own shell".into(), |it| format!("`{it}`"));
        let news =
            format!("The shell that `{opener}` opened has ended. Commands now run in {place}.");
        let is_one_shell = ended.iter().skip(1).all(|shell| shell.replaces_outer);
        if !self.awareness.note_departure(is_one_shell.then_some(status)) {
            return Some(Departure { directory, notice: Some(news), refusal: None });
        }
        let refusal = format!("Nothing was sent. {news} {ACKNOWLEDGE}");
        self.awareness.open_loss(refusal.clone());
        forcer.into_iter().for_each(|caller| self.awareness.acknowledge_loss(caller));
        let notice = if forcer.is_some() { news } else { format!("{news} {ACKNOWLEDGE}") };
        Some(Departure { directory, notice: Some(notice), refusal: Some(refusal) })
    }

    /// Notes that the session follows one which ended inside the shell that `opener` opened.
    pub fn note_earlier_loss(&mut self, opener: &str) {
        self.awareness.open_loss(format!(
            "Nothing was sent. The shell that `{opener}` opened ended with the earlier session. \
             Commands now run in this machine's own shell. {ACKNOWLEDGE}"
        ));
    }
}
