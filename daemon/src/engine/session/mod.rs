//! One session: its state, the events that change it, and the order in which things move on.
//!
//! Each child module adds one concern to [`Session`]:
//!
//! - `output`: the terminal's bytes and the shell's marks
//! - `lifecycle`: the shell's start and end
//! - `dispatch`: getting a command into the shell
//! - `keys`: typing for an agent
//! - `sharing`, `typing`: a person at the same prompt
//! - `turns`: which call may write next
//! - `waits`: when a call returns
//! - `reports`: what it returns
//! - `search`: waiting for a pattern or a port
//! - `ladder`: recovery
//! - `nested`: shells inside the shell
//! - `saving`, `resuming`: going on from a checkpoint

mod dispatch;
mod keys;
mod ladder;
mod lifecycle;
mod nested;
mod output;
mod reports;
mod resuming;
mod saving;
mod search;
mod sharing;
#[cfg(test)]
mod tests;
mod turns;
mod typing;
mod waits;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::{ClientId, Refusal, Role, Size, State};
use cleat_shell_integration::{Scanner, Shell};

use self::dispatch::Pending;
pub use self::keys::Keystrokes;
use self::ladder::Ladder;
use self::nested::Nesting;
pub use self::resuming::UNKNOWN_STATUS;
use self::sharing::Aside;
use self::turns::Turn;
use self::typing::Typing;
pub use self::typing::is_focus_report;
use self::waits::{Goal, Waiter};
use super::Moment;
use super::escape::Framer;
use super::launchers::Launchers;
use super::outcome::Details;
use super::probe::{Activity, Pace, ProbeResult};
use super::readers::Readers;
use super::terminal::{Place, Terminal};
use super::transcript::{Past, Transcript};
use super::write_log::WriteLog;
use super::{CallId, Effect};

/// How long a prompt that never comes to rest is probed, when nobody waits for it.
const UNATTENDED_PROBING: Duration = Duration::from_secs(5);

/// Where the shell is in its round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// There is no shell. The next write starts one.
    Absent,
    /// It reads the user's start-up files.
    Starting,
    /// It runs a command.
    Busy,
    /// It runs the prompt hooks.
    Hooks,
    /// It has marked its prompt.
    Prompt {
        /// Whether its line editor is known to have the terminal.
        editor_open: bool,
        /// Whether it has finished drawing, so that more output is somebody else's.
        drawn: bool,
    },
    /// The program that ran in place of a shell has ended.
    Exited,
}

/// What a session is created with.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Where it starts.
    pub directory: PathBuf,
    /// Its terminal's size.
    pub size: Size,
    /// The command that it runs in place of a shell.
    pub program: Option<String>,
    /// Who created it.
    pub creator: Role,
    /// The programs that may open a nested shell.
    pub launchers: Launchers,
    /// What a person runs to attach.
    pub attach_command: String,
}

/// The command that has the terminal.
#[derive(Debug)]
struct Command {
    id: u64,
    /// The start of its text.
    brief: String,
    by: Role,
    started: Moment,
    /// Where it started.
    directory: PathBuf,
    inside: Option<String>,
    /// Whether input that it leaves unread is a person's type-ahead, which the shell should get.
    keeps_input: bool,
    /// Whether its output is over, though its end mark is still to come.
    output_ended: bool,
    forged_marks: u64,
    recover_at: Option<Moment>,
    /// Whether its text says that it may open a shell, and whether it has been seen to.
    ends_in_launcher: bool,
    opened_shell: bool,
    /// The statuses in its last pipeline, once it has ended.
    pipeline: Vec<i32>,
}

/// How a recent command ended.
#[derive(Debug)]
struct Recent {
    id: u64,
    brief: String,
    details: Details,
}

/// A shell's terminal, and the calls that are waiting on it.
pub struct Session {
    setup: Setup,
    shell: Shell,
    phase: Phase,
    directory: PathBuf,
    has_jobs: bool,
    last_status: i32,
    /// When the last command ended, or else the session began.
    ended: Moment,
    next_id: u64,

    /// One for the shell, and one for each nested shell.
    scanners: Vec<Scanner>,
    framer: Framer,
    terminal: Terminal,
    transcript: Transcript,
    /// Output from the run key to the start mark, which is shown once it can be rewritten.
    held: Vec<u8>,
    held_from: Place,
    /// When the synchronized update in progress began.
    update_began: Option<Moment>,

    typing: Typing,
    aside: Aside,
    pending: Option<Pending>,
    running: Option<Command>,
    recent: VecDeque<Recent>,
    ladder: Option<Ladder>,
    nesting: Nesting,

    turns: VecDeque<Turn>,
    waiters: Vec<Waiter>,
    readers: Readers,
    writes: WriteLog,
    /// Whether an earlier session has been resumed, and nobody told so yet.
    is_resumed: bool,
    /// Until when the calls that an earlier daemon had are still expected.
    regathering_until: Option<Moment>,
    /// When a client last asked for anything.
    last_call: Moment,

    now: Moment,
    pace: Pace,
    /// Whether a probe has been asked for and not yet answered.
    probing: bool,
    /// Who typed last.
    typist: Role,
    effects: VecDeque<Effect>,
}

impl Session {
    /// A session that follows the `past` ones of its name. It has no shell until one is needed.
    pub fn new(now: Moment, setup: Setup, past: Past) -> Self {
        Self {
            shell: Shell::Bash,
            phase: Phase::Absent,
            directory: setup.directory.clone(),
            ended: now,
            has_jobs: false,
            last_status: 0,
            next_id: past.last_id + 1,
            scanners: Vec::new(),
            framer: Framer::default(),
            terminal: Terminal::new(setup.size),
            transcript: Transcript::new(past),
            held: Vec::new(),
            held_from: Place::default(),
            update_began: None,
            aside: Aside::default(),
            typing: Typing::default(),
            pending: None,
            running: None,
            recent: VecDeque::new(),
            ladder: None,
            nesting: Nesting::new(setup.launchers.clone()),
            turns: VecDeque::new(),
            waiters: Vec::new(),
            readers: Readers::default(),
            writes: WriteLog::default(),
            is_resumed: false,
            regathering_until: None,
            last_call: now,
            now,
            pace: Pace::new(now),
            probing: false,
            typist: Role::Agent,
            effects: VecDeque::new(),
            setup,
        }
    }

    /// The next thing for the runtime to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When [`Session::on_deadline`] is due, unless another event comes first.
    pub fn deadline(&self) -> Option<Moment> {
        let turns = self.turns.iter().filter_map(Turn::deadline);
        let waiters = self.waiters.iter().filter_map(|waiter| self.wakes_at(waiter));
        let probe = self.wants_probes().then(|| self.pace.next());
        turns
            .chain(waiters)
            .chain(self.ladder_deadline())
            .chain(self.delivery_deadline())
            .chain(self.door_deadline())
            .chain(self.regathering_until)
            .chain(probe)
            .min()
    }

    /// The deadline has passed.
    pub fn on_deadline(&mut self, now: Moment) {
        self.advance(now, None);
        self.look_for_door();
        if self.wants_probes() && now >= self.pace.next() {
            self.probe();
        }
    }

    /// [`Effect::Probe`] has been carried out.
    pub fn on_probed(&mut self, now: Moment, facts: &ProbeResult) {
        (self.now, self.probing) = (now, false);
        self.pace.probed(now);
        let facts = self.see_through(facts);
        let (at_editor, quiet) = (self.at_editor(&facts), self.pace.quiet(now));
        // A nested shell marks its prompt ahead of the user's hooks, so only the screen can tell.
        let is_plausible =
            !self.nesting.is_nested() || !self.typing.is_clean() || self.shows_shell_prompt();
        if let Phase::Prompt { editor_open, drawn } = &mut self.phase
            && at_editor
        {
            *editor_open |= !facts.stale && (is_plausible || facts.settled(quiet));
            *drawn |= is_plausible && facts.settled(quiet);
        }
        self.note_door(&facts);
        self.advance(now, Some(&facts));
        if facts.activity == Activity::Working || facts.stale || facts.input_pending {
            self.probe_after_keys();
        }
    }

    /// A caller no longer waits. What it started goes on.
    pub fn on_cancel(&mut self, now: Moment, call: CallId) {
        self.remove_call(call);
        self.advance(now, None);
    }

    fn remove_call(&mut self, call: CallId) {
        self.turns.retain(|turn| turn.caller.call != call);
        let index = self.waiters.iter().position(|waiter| waiter.caller.call == call);
        if let Some(Waiter { caller, goal: Goal::Keys(mut keying), .. }) =
            index.map(|index| self.waiters.remove(index))
        {
            self.finish_keys(&caller, &mut keying);
        }
    }

    /// `client` will never retry the calls whose sequence number `is_settled`, so what was kept for
    /// their retries can go. This comes just before each call of a client that acknowledges.
    pub fn on_acknowledged(&mut self, client: ClientId, is_settled: impl Fn(u64) -> bool) {
        self.writes.acknowledge(client, &is_settled);
        self.readers.acknowledge(client, is_settled);
    }

    /// The number of the command that is running, or else of the one that is about to.
    pub fn current_command(&self) -> Option<u64> {
        self.current().map(|(id, _)| id)
    }

    /// Whether command `id` is older than every command that the transcript still holds.
    pub fn is_before_transcript(&self, id: u64) -> bool {
        let oldest = self.transcript.entries().iter().map(|entry| entry.id).min();
        id < oldest.unwrap_or(self.next_id) && !self.is_current(id)
    }

    /// Changes the terminal's size.
    pub fn resize(&mut self, now: Moment, size: Size) {
        if size != self.terminal.size() {
            self.terminal.resize(size);
            self.effects.push_back(Effect::Resize(size));
            self.stir(now);
        }
    }

    /// The programs that may open a nested shell.
    pub fn launchers(&self) -> &Launchers {
        &self.setup.launchers
    }

    /// The terminal's size.
    pub fn size(&self) -> Size {
        self.terminal.size()
    }

    /// The terminal, for drawing it on another.
    pub fn terminal(&mut self) -> &mut Terminal {
        &mut self.terminal
    }

    /// The directory of the session's own shell.
    pub fn directory(&self) -> &Path {
        self.nesting.outermost_directory().unwrap_or(&self.directory)
    }

    /// Adds a notice for every client.
    pub fn notify(&mut self, notice: String) {
        self.readers.notify(notice);
    }

    /// Has `heir` carry on reading where `predecessor` stopped.
    pub fn inherit(&mut self, heir: ClientId, predecessor: ClientId) {
        self.readers.inherit(heir, predecessor);
    }

    /// `client` has been given an [`Effect::Announce`] with another session's result.
    pub fn note_heard(&mut self, client: ClientId) {
        self.readers.note_heard(client);
    }

    /// Moves everything on that can move. A step that needs `facts` and has none asks for a
    /// probe, so no decision rests on an old one.
    fn advance(&mut self, now: Moment, facts: Option<&ProbeResult>) {
        self.now = now;
        self.regathering_until.take_if(|until| *until <= now);
        let mut facts = facts;
        if self.climb(facts) || self.continue_keys(facts) {
            facts = None;
        }
        loop {
            self.resolve_waiters(facts);
            if !self.take_turn(facts) {
                break;
            }
            facts = None;
        }
        self.dispatch(facts);
        self.give_line_back();
    }

    fn probe(&mut self) {
        if !std::mem::replace(&mut self.probing, true) {
            self.effects.push_back(Effect::Probe);
        }
    }

    fn wants_probes(&self) -> bool {
        let attended = !self.waiters.is_empty() || !self.turns.is_empty() || self.ladder.is_some();
        match self.phase {
            Phase::Absent | Phase::Exited => false,
            _ if self.nesting.delivery.is_some() => self.ladder.is_some(),
            Phase::Prompt { .. } | Phase::Busy if self.pending.is_some() => true,
            Phase::Prompt { drawn: true, .. } => {
                !self.turns.is_empty() || self.waiters.iter().any(|waiter| waiter.goal.is_typing())
            }
            Phase::Starting | Phase::Busy => attended,
            Phase::Hooks | Phase::Prompt { .. } => {
                attended || self.pace.quiet(self.now) < UNATTENDED_PROBING
            }
        }
    }

    /// Notes that the terminal's program has something new to react to.
    fn stir(&mut self, now: Moment) {
        self.pace.stir(now);
        if let Phase::Prompt { drawn, .. } = &mut self.phase {
            *drawn = false;
        }
    }

    fn type_keys(&mut self, bytes: Vec<u8>, typist: Role) {
        self.typing.note(&bytes, typist);
        self.typist = typist;
        if let Some(command) = &mut self.running {
            command.keeps_input &= typist == Role::Person;
        }
        self.nesting.probe_failed = false;
        self.press(&bytes);
        match bytes.last() {
            Some(b'\r' | b'\n') => self.note_typed_line(&self.typing.last_line()),
            Some(0x04) => self.nesting.note_text("exit"),
            _ => {}
        }
    }

    /// The command that is running, or about to.
    fn current(&self) -> Option<(u64, &str)> {
        let running = self.running.as_ref().map(|command| (command.id, command.brief.as_str()));
        running.or(self.pending.as_ref().map(|pending| (pending.id, pending.brief.as_str())))
    }

    /// Whether the innermost shell's line editor has the terminal, and not some program.
    fn at_editor(&mut self, facts: &ProbeResult) -> bool {
        if self.nesting.is_nested() {
            !self.typing.has_lines() || self.shows_shell_prompt()
        } else {
            facts.at_editor()
        }
    }

    /// What the session is doing, or `None` if only a probe can tell.
    fn state(&mut self, facts: Option<&ProbeResult>) -> Option<State> {
        if self.nesting.delivery.is_some() {
            return Some(State::Running);
        }
        let is_free = match self.phase {
            Phase::Absent => return Some(State::Idle),
            Phase::Exited => return Some(State::Exited),
            Phase::Hooks => self.pending.is_none(),
            // bash 3.2 and nested shells do not mark the start of a typed command.
            Phase::Prompt { drawn, .. } => {
                drawn || self.typing.is_clean() || self.at_editor(facts?)
            }
            Phase::Starting | Phase::Busy => false,
        };
        if is_free {
            return Some(if self.pending.is_some() { State::Running } else { State::Idle });
        }
        Some(match facts?.state() {
            State::Password => State::Password,
            _ if self.terminal.in_alternate_screen() => State::Tui,
            state => state,
        })
    }

    /// As [`Session::state`], but asks for the probe.
    fn require_state(&mut self, facts: Option<&ProbeResult>) -> Option<State> {
        let state = self.state(facts);
        if state.is_none() {
            self.probe();
        }
        state
    }

    fn refuse(&mut self, call: CallId, reason: impl Into<Refusal>) {
        self.effects.push_back(Effect::Reply(call, Err(reason.into())));
    }

    /// Refuses the writes that wait for their turn.
    pub fn refuse_turns(&mut self, reason: impl Into<Refusal> + Clone) {
        for turn in std::mem::take(&mut self.turns) {
            self.refuse(turn.caller.call, reason.clone());
        }
    }

    fn refuse_all(&mut self, reason: impl Into<Refusal> + Clone) {
        self.refuse_turns(reason.clone());
        for waiter in std::mem::take(&mut self.waiters) {
            self.refuse(waiter.caller.call, reason.clone());
        }
        self.drop_pending(&reason.into().to_string());
        self.ladder = None;
    }
}
