//! Nested shells: entering one, running commands in it, and noticing that it has gone.
//! `docs/nested-shells.md` gives the rules.
//!
//! While there are nests, the session's phase, directory and running command are those of the
//! innermost. Each nest has a secret of its own, so a mark from an outer shell is proof that the
//! inner ones have ended.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::{ClientId, Role};
use cleat_shell_integration::{Dialect, Scanner, probe};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::ladder::KILLED;
use super::typing::Typing;
use super::waits::Goal;
use super::{Phase, Session};
use crate::engine::launchers::{Exit, Launcher, Launchers, Prompt, replaces_shell};
use crate::engine::terminal::Terminal;
use crate::engine::{Activity, Caller, Effect, Facts, Moment, saving};

/// How long a line may go unanswered, in silence.
pub const ANSWER_TIME: Duration = Duration::from_secs(4);

/// How long a question behind a relay must stand before it is believed. Work prints `step: ` too.
const QUESTION_TIME: Duration = Duration::from_millis(300);

/// How long output must pause before it is looked at for a prompt.
const DOOR_DELAY: Duration = Duration::from_millis(60);

/// Stands for every run of `cleatctl`, since each is a new client.
const PERSON: ClientId = ClientId(0);

/// A nested shell that has cleat's hooks, or is being given them.
#[derive(Serialize, Deserialize)]
struct Nest {
    /// The start of the command that opened it, unless the start-up files did.
    opener: Option<String>,
    /// Whether it took the place of the shell around it, which then ends with it.
    replaces: bool,
    /// The directory of the shell around it.
    #[serde(with = "saving::path")]
    outer_directory: PathBuf,
    /// Its process, if that is on this terminal and not behind a relay.
    process: Option<u32>,
    secret: String,
    /// Known once it has answered the probe.
    dialect: Option<Dialect>,
}

/// Lines that are being typed into a nested shell, out of sight.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    lines: VecDeque<ByteBuf>,
    /// Takes the echo, and answers any queries in it.
    #[serde(with = "saving::terminal")]
    pub backstage: Terminal,
    /// Whether the lines bring the probe and the hooks, and not a command.
    is_entry: bool,
}

/// A session's nested shells, and who knows of them.
#[derive(Default, Serialize, Deserialize)]
pub struct Nesting {
    pub launchers: Launchers,
    /// The outer shell's secret, from which the others are derived.
    pub seed: String,
    pub delivery: Option<Box<Delivery>>,
    /// Whether the last probe went unanswered, with nothing typed since.
    pub probe_failed: bool,
    /// Who wrote last, who started the running command, and who has just given an `exit`.
    pub last_writer: Option<ClientId>,
    pub starter: Option<ClientId>,
    pub leaver: Option<(ClientId, Exit)>,
    /// Whether there is output that may end in a nested shell's first prompt.
    pub has_new_output: bool,
    /// The process group that showed such a prompt, unless something has been typed at it since.
    doorkeeper: Option<u32>,
    nests: Vec<Nest>,
    /// The clients who know that writes go to the innermost shell.
    insiders: Vec<ClientId>,
    /// The refusal for writes after a nested shell has been lost.
    loss: String,
    /// Whether nobody has acknowledged that loss, and the insiders who have not.
    is_loss_open: bool,
    unaware: Vec<ClientId>,
}

fn identity(caller: &Caller) -> ClientId {
    if caller.role == Role::Agent { caller.client } else { PERSON }
}

impl Nesting {
    pub fn new(launchers: Launchers) -> Self {
        Self { launchers, ..Self::default() }
    }

    pub fn depth(&self) -> usize {
        self.nests.len()
    }

    pub fn is_nested(&self) -> bool {
        !self.nests.is_empty()
    }

    /// The command that opened the innermost shell.
    pub fn opener(&self) -> Option<&str> {
        self.nests.last()?.opener.as_deref()
    }

    /// The innermost shell's process, if it is on this terminal.
    pub fn process(&self) -> Option<u32> {
        self.nests.last()?.process
    }

    pub fn outermost_directory(&self) -> Option<&Path> {
        Some(&self.nests.first()?.outer_directory)
    }

    /// The key that brings a fresh prompt. fish needs Enter for that.
    pub fn clear_key(&self) -> Option<&'static [u8]> {
        Some(if self.nests.last()?.dialect? == Dialect::Fish { b"\x03\r" } else { b"\x03" })
    }

    /// The lines that run `text` in the innermost shell.
    pub fn lines_for(&self, text: &str, status: i32) -> Option<Vec<Vec<u8>>> {
        let nest = self.nests.last()?;
        Some(nest.dialect?.command(text, status, &nest.secret))
    }

    /// Notes a command or keys from `caller`, or else from an attached terminal.
    pub fn note_write(&mut self, caller: Option<&Caller>) {
        (self.last_writer, self.leaver, self.doorkeeper) = (caller.map(identity), None, None);
    }

    /// Notes the command or the line that the last write gave.
    pub fn note_text(&mut self, text: &str) {
        self.leaver = self.last_writer.zip(Exit::of(text));
    }

    /// Refuses every write until someone acknowledges a loss.
    pub fn open_loss(&mut self, refusal: String) {
        (self.loss, self.is_loss_open) = (refusal, true);
    }

    pub fn acknowledge_loss(&mut self, caller: &Caller) {
        self.unaware.retain(|client| *client != identity(caller));
        if std::mem::take(&mut self.is_loss_open) {
            self.insiders = vec![identity(caller)];
        }
    }

    /// Forgets every nested shell, and any loss of one.
    pub fn forget(&mut self) {
        *self = Self::new(std::mem::take(&mut self.launchers));
    }
}

impl Session {
    /// What `facts` come to once a relay's blindness is made up for by the screen's text.
    pub(super) fn see_through(&mut self, facts: &Facts) -> Facts {
        let mut facts = facts.clone();
        facts.shell_in_front &= self.setup.program.is_none();
        if facts.launcher != Some(Launcher::Relay)
            || facts.hides_input()
            || facts.activity == Activity::Working
        {
            return facts;
        }
        let prompt = Prompt::of(&self.terminal.line_before_cursor());
        // A relay's own question, such as ssh's about a host key.
        if facts.canonical && facts.activity == Activity::Reading && prompt.is_some() {
            return facts;
        }
        // One that leaves the terminal in line mode and only watches it runs a batch job.
        let prompt = prompt.filter(|_| !facts.canonical || facts.activity != Activity::Watching);
        facts.activity = Activity::Relayed(prompt);
        facts.input_pending |= self.pace.awaits_output();
        let at_own_prompt = matches!(self.phase, Phase::Prompt { .. }) && self.typing.is_clean();
        let is_sure = at_own_prompt || matches!(prompt, Some(Prompt::Shell | Prompt::Password));
        facts.pause = (!is_sure).then_some(QUESTION_TIME);
        facts
    }

    /// Whether the screen ends in something like a shell's prompt.
    pub(super) fn shows_shell_prompt(&mut self) -> bool {
        !self.terminal.in_alternate_screen()
            && Prompt::of(&self.terminal.line_before_cursor()) == Some(Prompt::Shell)
    }

    /// Whether the terminal is held by a launcher that has come to a shell's prompt.
    pub(super) fn is_at_door(&mut self, facts: &Facts) -> bool {
        let behind_relay = self.nesting.is_nested() && self.nesting.process().is_none();
        let is_same_process = facts.shell_in_front
            || self.nesting.is_nested() && self.nesting.process() == facts.foreground;
        let by_launcher = match &self.running {
            // `exec zsh` keeps the process, and to the kernel looks just like the builtin `read`.
            Some(command) if behind_relay || is_same_process => command.ends_in_launcher,
            Some(_) => facts.launcher.is_some(),
            None => self.phase == Phase::Starting && facts.launcher.is_some(),
        };
        by_launcher
            && facts.activity != Activity::Working
            && !facts.hides_input()
            && !self.nesting.probe_failed
            && self.nesting.delivery.is_none()
            && self.shows_shell_prompt()
    }

    /// Whether the prompt on the screen is about to get the pending command.
    pub(super) fn is_entering(&mut self, facts: Option<&Facts>) -> bool {
        let may_enter = self
            .pending
            .as_ref()
            .is_some_and(|pending| pending.enters || self.phase == Phase::Starting);
        may_enter && facts.is_some_and(|facts| self.is_at_door(facts))
    }

    /// When to look for a nested shell's first prompt. No call need be waiting for that.
    pub(super) fn door_deadline(&self) -> Option<Moment> {
        let may_open = self.running.as_ref().is_some_and(|command| !command.opened_shell);
        (may_open && self.nesting.has_new_output)
            .then(|| self.now - self.pace.quiet(self.now) + DOOR_DELAY)
    }

    pub(super) fn look_for_door(&mut self) {
        if self.door_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.nesting.has_new_output = false;
            if self.shows_shell_prompt() {
                self.probe();
            }
        }
    }

    /// Notes that a nested shell has opened, so that its end is noticed even if it is never entered.
    pub(super) fn note_door(&mut self, facts: &Facts) {
        if !self.is_at_door(facts) {
            return;
        }
        if self.nesting.doorkeeper.is_some_and(|group| Some(group) != facts.foreground) {
            // The prompt is another's, as after the first half of `ssh host; bash`.
            self.leave_nests(self.nesting.depth(), KILLED);
        }
        let Some(command) =
            self.running.as_mut().filter(|_| facts.settled(self.pace.quiet(self.now)))
        else {
            return;
        };
        self.nesting.doorkeeper = facts.foreground;
        if !std::mem::replace(&mut command.opened_shell, true) {
            let notice = format!(
                "`{}` seems to have opened a shell. run_command runs there until you run `exit`.",
                command.brief
            );
            self.notify(notice);
            self.nesting.insiders = self.nesting.starter.into_iter().collect();
        }
    }

    /// Notes a line that has just been typed. A nested shell does not mark a typed command's
    /// start, and one that opens yet another shell must be known.
    pub(super) fn note_typed_line(&mut self, line: &str) {
        self.nesting.note_text(line);
        let at_prompt = matches!(self.phase, Phase::Prompt { .. }) && self.pending.is_none();
        if self.nesting.is_nested() && at_prompt && self.nesting.launchers.ends(line) {
            let id = self.take_id();
            self.begin_command(id, line.into(), self.typist);
        }
    }

    /// The command that opened the shell in which a write would land, if that is a nested one.
    pub(super) fn inside(&self) -> Option<&str> {
        let door = self
            .running
            .as_ref()
            .filter(|command| command.opened_shell)
            .map(|command| command.brief.as_str());
        door.or(self.nesting.opener()).or(self.nesting.is_nested().then_some("the start-up files"))
    }

    /// The command that opened the nested shell in which clients expect their writes to land.
    pub fn nested_place(&self) -> Option<&str> {
        let at_door = self.running.as_ref().is_some_and(|command| command.opened_shell);
        self.inside().filter(|_| at_door || self.nesting.opener().is_some())
    }

    /// Why a write must be refused, if it would land somewhere that the caller does not expect.
    pub(super) fn misdirection(&mut self, caller: &Caller) -> Option<String> {
        if self.nesting.is_loss_open || self.nesting.unaware.contains(&identity(caller)) {
            return Some(self.nesting.loss.clone());
        }
        let place = self.nested_place()?.to_owned();
        if self.nesting.insiders.contains(&identity(caller)) {
            return None;
        }
        self.nesting.insiders.push(identity(caller));
        (caller.role == Role::Agent).then(|| {
            format!(
                "Nothing was sent: this session is inside `{place}`, so it would run there. Send it again if you \
                 mean that. Otherwise run `exit` first, or name another session."
            )
        })
    }

    /// Types the probe at what seems to be a shell's prompt.
    pub(super) fn knock(&mut self, facts: &Facts) {
        // The hash keeps one machine from working out the secret of another.
        let mut hasher = DefaultHasher::new();
        (&self.nesting.seed, self.transcript.end(), self.next_id).hash(&mut hasher);
        let secret = format!("{:016X}", hasher.finish());
        self.scanners.truncate(self.nesting.depth() + 1);
        self.scanners.push(Scanner::new(&secret));
        self.deliver(vec![probe(&secret)], true);
        self.nesting.nests.push(Nest {
            opener: self.running.as_ref().map(|command| command.brief.clone()),
            replaces: self.running.as_ref().is_some_and(|command| replaces_shell(&command.brief)),
            outer_directory: self.directory.clone(),
            process: facts.foreground.filter(|_| facts.launcher != Some(Launcher::Relay)),
            secret,
            dialect: None,
        });
    }

    /// Starts typing `lines`, each once the one before it has been answered.
    pub(super) fn deliver(&mut self, lines: Vec<Vec<u8>>, is_entry: bool) {
        let backstage = Terminal::new(self.terminal.size());
        self.nesting.delivery = Some(Box::new(Delivery {
            lines: lines.into_iter().map(ByteBuf::from).collect(),
            backstage,
            is_entry,
        }));
        self.type_next_line();
    }

    fn type_next_line(&mut self) {
        if let Some(line) =
            self.nesting.delivery.as_mut().and_then(|delivery| delivery.lines.pop_front())
        {
            self.press(&line);
        }
    }

    /// The innermost shell has answered the probe, or taken a line.
    pub(super) fn on_answer(&mut self, answer: &str) {
        match self.nesting.nests.last_mut() {
            Some(nest @ Nest { dialect: None, .. }) => {
                nest.dialect = Dialect::of(answer);
                match nest.dialect.map(|dialect| dialect.hooks(&nest.secret)) {
                    Some(lines) => self.deliver(lines, true),
                    None => self.give_up_delivery(),
                }
            }
            _ => self.type_next_line(),
        }
    }

    /// The innermost shell has marked a prompt while lines were being typed. After the last line
    /// of an entry, that means that it has its hooks.
    pub(super) fn on_backstage_prompt(&mut self, directory: PathBuf) {
        if self
            .nesting
            .delivery
            .take_if(|delivery| delivery.is_entry && delivery.lines.is_empty())
            .is_none()
        {
            return;
        }
        // The opener has done its work. The status that it ends with goes to the command that
        // leaves the shell.
        if let Some(opener) = &self.running {
            self.readers.watchers(opener.id).for_each(|(_, reader)| reader.watching = None);
        }
        self.finish_command(0, None);
        self.nesting.doorkeeper = None;
        self.pending.iter_mut().for_each(|pending| pending.enters = false);
        (self.directory, self.has_jobs) = (directory, false);
        self.typing = Typing::default();
        self.typing.note_prompt();
        self.phase = Phase::Prompt { editor_open: false, drawn: false };
        // The prompt that follows is on the screen already.
        self.inject(b"\r\x1b[K");
    }

    pub(super) fn delivery_deadline(&self) -> Option<Moment> {
        self.nesting.delivery.as_ref().map(|_| self.now - self.pace.quiet(self.now) + ANSWER_TIME)
    }

    /// Stops typing lines. Returns what they brought to the screen.
    pub(super) fn abort_delivery(&mut self) -> Option<String> {
        let mut delivery = self.nesting.delivery.take()?;
        let text = delivery.backstage.text() + " ";
        if delivery.is_entry {
            self.nesting.nests.pop();
        }
        Some(text)
    }

    /// Stops typing at something that does not answer as a shell would.
    pub(super) fn give_up_delivery(&mut self) {
        let depth = self.nesting.depth();
        if let Some(text) = self.abort_delivery() {
            self.inject(text.replace('\n', "\r\n").as_bytes());
        }
        self.nesting.probe_failed = depth > self.nesting.depth();
        self.typing.note_line();
        self.refuse_unanswered();
    }

    pub(super) fn refuse_unanswered(&mut self) {
        let place = self.inside().unwrap_or("the start-up files");
        self.abandon_pending(&format!(
            "Nothing ran: what has the terminal inside `{place}` did not answer as its shell would, and may \
             have read a test line as its input. read_screen shows it. Use send_keys, or interrupt with force to end it."
        ));
    }

    /// The shell at `depth` has ended a command with `status`, so any shells inside it have ended.
    pub(super) fn leave_nests(&mut self, depth: usize, status: i32) {
        self.nesting.doorkeeper = None;
        let had_door =
            self.running.as_mut().is_some_and(|command| std::mem::take(&mut command.opened_shell));
        let left = self.nesting.nests.split_off(depth);
        if left.is_empty() && !had_door {
            return;
        }
        let door = self.running.as_ref().filter(|_| had_door).map(|command| command.brief.clone());
        if let Some(outermost) = left.first() {
            self.directory.clone_from(&outermost.outer_directory);
        }
        self.nesting.delivery = None;
        // Input that was meant for the inner shell must not reach this one.
        self.effects.push_back(Effect::DiscardInput);
        self.typing = Typing::default();
        self.aside.leave(depth);

        // The shell that the start-up files opened is the session's own, as far as anyone knows.
        let Some(opener) = left.iter().find_map(|nest| nest.opener.clone()).or(door) else {
            return;
        };
        let place = self
            .nesting
            .opener()
            .map_or("this machine's own shell".into(), |opener| format!("`{opener}`"));
        let news =
            format!("The shell that `{opener}` opened has ended. Commands now run in {place}.");
        let refusal = format!("Nothing was sent. {news} Call interrupt to acknowledge that.");
        let is_one_shell = left.iter().skip(1).all(|nest| nest.replaces);
        let leaver =
            self.nesting.leaver.take().filter(|(_, exit)| is_one_shell && exit.explains(status));
        let leaver = leaver.map(|(client, _)| client);
        if self.nesting.insiders.iter().all(|insider| Some(*insider) == leaver) {
            return self.notify(news);
        }
        self.abandon_pending(&refusal);
        self.refuse_turns(&refusal);
        let interrupter =
            self.waiters.iter().find(|waiter| matches!(waiter.goal, Goal::Recovery { .. }));
        let forcer = interrupter
            .filter(|_| self.ladder.is_some_and(|ladder| ladder.is_forced()))
            .map(|waiter| waiter.caller);
        let unaware = self
            .nesting
            .insiders
            .iter()
            .filter(|&&client| client != PERSON && Some(client) != leaver);
        self.nesting.unaware = unaware.copied().collect();
        self.nesting.open_loss(refusal);
        match forcer {
            Some(caller) => {
                self.nesting.acknowledge_loss(&caller);
                self.notify(news);
            }
            None => self.notify(format!("{news} Call interrupt to acknowledge that.")),
        }
    }
}
