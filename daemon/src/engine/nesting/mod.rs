//! Nested shells: finding them, giving them hooks, and noticing their end.
//! `docs/nested-shells.md` gives the rules.
//!
//! While there are nested shells, the session's phase, directory and running command are those of
//! the innermost. Each has a secret of its own, so a mark from an outer shell is proof that the
//! inner ones have ended.
//!
//! A shell that `exec` has put in the place of the session's own is *adopted*. It counts as nested
//! only until it has loaded the full hooks, and is then the session's own.

mod awareness;
mod delivery;
mod fallback;
mod finding;
mod front;
mod inference;
mod saving;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::Size;
use cleat_shell_integration::{Dialect, Shell, UNREACHABLE, probe as shell_test};

use self::awareness::Awareness;
use self::delivery::Delivery;
pub use self::fallback::{Fallback, give_obstacle_time};
use self::finding::adoptable;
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
    /// Its [`LocalShell::instance`], if it is on this machine.
    instance: Option<u64>,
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

/// What follows an answer from the innermost shell.
#[derive(Debug, PartialEq)]
pub enum NextStep {
    Type(Vec<u8>),
    /// It is to be adopted, and needs the hooks of its kind.
    PrepareHooks(Shell),
    Wait,
    /// What answered the test is no shell that cleat has hooks for.
    GiveUp,
}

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
    /// The instance of the latest new shell, and the character that its first prompt ended in.
    first_prompt: Option<(u64, Option<char>)>,
    /// The kind of the shell that is being adopted, and the instance of the last one that was.
    adopting: Option<Shell>,
    adopted: Option<u64>,
    awareness: Awareness,
    pub fallback: Fallback,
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

    /// The text of each command that has opened a shell, or may be about to.
    pub fn openers_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let entered = self.shells.iter_mut().filter_map(|shell| shell.opener.as_mut());
        entered.chain(self.candidate.as_mut().map(|candidate| &mut candidate.brief))
    }

    /// Whether the innermost shell is known to be on this machine.
    pub fn is_local(&self) -> bool {
        self.shells.last().is_some_and(|shell| shell.instance.is_some())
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
        first_outer_directory(&self.shells)
    }

    /// Whether the start-up files have opened a shell that is nested, and not adopted.
    pub fn has_start_up_shell(&self) -> bool {
        self.shells.first().is_some_and(|shell| shell.opener.is_none())
    }

    /// Refuses a write that would land somewhere that the caller does not expect.
    pub fn check_write(&mut self, caller: &Caller) -> Result<(), String> {
        let place = self.place().map(String::from);
        self.awareness.check_write(caller, place.as_deref())
    }

    /// Refuses a `caller` who may believe that a lost shell is still there.
    pub fn check_loss(&self, caller: &Caller) -> Result<(), String> {
        self.awareness.check_loss(caller)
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
        let front = probe.front.as_ref();
        let is_relayed =
            probe.launcher == Some(Launcher::Relay) || front.is_some_and(|front| front.is_relayed);
        let process = probe.foreground.filter(|_| !is_relayed);
        let ends_in_exec = self.candidate.as_ref().is_some_and(|candidate| candidate.ends_in_exec);
        self.adopting = adoptable(view);
        self.shells.push(NestedShell {
            opener: self.candidate.as_ref().map(|candidate| candidate.brief.clone()),
            replaces_outer: ends_in_exec || process.is_some() && process == view.nesting.process,
            outer_directory: directory.into(),
            process,
            instance: front.and_then(Front::shell).and_then(|shell| shell.instance),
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

    /// The innermost shell has answered the test, or taken a line.
    pub fn on_answer(&mut self, answer: &str, size: Size) -> NextStep {
        let Some(shell) = self.shells.last_mut() else { return NextStep::Wait };
        let is_first = shell.dialect.is_none();
        let Some(dialect) = shell.dialect.or(Dialect::of(answer)) else { return NextStep::GiveUp };
        shell.dialect = Some(dialect);
        let is_unreachable = self.adopting.take_if(|_| answer == UNREACHABLE).is_some();
        let line = match self.adopting {
            Some(kind) if is_first => return NextStep::PrepareHooks(kind),
            _ if is_first || is_unreachable => {
                let hooks = dialect.hooks(&shell.secret);
                self.deliver(hooks, size, true)
            }
            _ => self.delivery.as_mut().and_then(|delivery| delivery.next_line()),
        };
        line.map_or(NextStep::Wait, NextStep::Type)
    }

    /// The kind of the shell that is being adopted, and the secret of its answers.
    pub fn adoptee(&self) -> Option<(Shell, &str)> {
        Some((self.adopting?, &self.shells.last()?.secret))
    }

    /// Starts to type the `lines` that have that shell load the full hooks.
    pub fn start_adoption(&mut self, lines: Vec<Vec<u8>>, size: Size) -> Option<Vec<u8>> {
        self.deliver(lines, size, true)
    }

    /// The depth of the shell that printed a mark with the secret for `depth`. One that is being
    /// adopted has the secret of the session's own already.
    pub fn depth_of_mark(&self, depth: usize) -> usize {
        let has_answered = || self.shells.last().is_some_and(|shell| shell.dialect.is_some());
        if self.adopting.is_some() && has_answered() { self.depth() } else { depth }
    }

    /// A prompt was marked while lines were being typed. Says whether that was after the last line
    /// of the hooks, so that the shell now has them.
    pub fn finish_entry(&mut self) -> bool {
        if self.delivery.take_if(|it| it.is_entry() && it.is_all_typed()).is_none() {
            return false;
        }
        self.prompt_owner = None;
        if self.adopting.take().is_some() {
            self.adopted = self.shells.pop().and_then(|shell| shell.instance);
        }
        true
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
        self.adopting = None;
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
        (self.delivery, self.adopting) = (None, None);
        let directory = first_outer_directory(&ended).map(PathBuf::from);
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

    /// Forgets a shell that ended while its start-up files had opened another.
    pub fn on_shell_gone(&mut self) {
        self.shells.clear();
        (self.delivery, self.adopting, self.test_failed) = (None, None, false);
    }

    /// Notes that the session follows one which ended inside the shell that `opener` opened.
    pub fn note_earlier_loss(&mut self, opener: &str) {
        self.awareness.open_loss(format!(
            "Nothing was sent. The shell that `{opener}` opened ended with the earlier session. \
             Commands now run in this machine's own shell. {ACKNOWLEDGE}"
        ));
    }
}

/// The directory around the outermost of `shells`. One that the start-up files have opened on this
/// machine counts as the session's own, so the next shell starts where it was.
fn first_outer_directory(shells: &[NestedShell]) -> Option<&Path> {
    let outermost = shells.iter().find(|it| it.opener.is_some() || it.instance.is_none())?;
    Some(&outermost.outer_directory)
}
