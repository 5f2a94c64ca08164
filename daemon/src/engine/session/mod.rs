//! One session, made of parts that each own their state and their rules.
//!
//! A part never changes another. It reads a [`View`] of the rest, and returns a decision. One that
//! needs more is lent the [`Screen`], the [`Commands`] or the [`Readers`] to read. The
//! [`Session`] passes each event to the parts that it concerns, carries their decisions out, and
//! collects the effects. Every event ends in [`Session::advance`], which gives the order.
//!
//! The child modules only sort that work by the kind of event:
//!
//! - `calls`: a call's arrival and its reply
//! - `input`: commands and keys on their way to the terminal
//! - `output`: the terminal's bytes, and the shells' marks in them
//! - `piped`: the bytes from the pipes of `tty: false`
//! - `secrets`: what is masked, and the text that is held back meanwhile
//! - `milestones`: a command's end and its questions, for those who have no call waiting
//! - `leftovers`: what a command leaves behind in the terminal
//! - `nested`: entering and leaving nested shells
//! - `lifecycle`: the shell's start, recovery and end
//! - `fallback`: start-up files that leave no shell
//! - `saving`: checkpoints, and going on from one

mod calls;
mod fallback;
mod input;
mod leftovers;
mod lifecycle;
mod milestones;
mod nested;
mod output;
mod piped;
mod saving;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use cleat_proto::{Role, Size, State};

pub use self::calls::is_superseded;
pub use self::saving::UNKNOWN_STATUS;
use super::alarm::Alarm;
use super::commands::Commands;
use super::decoder::Decoder;
use super::dispatch::Dispatch;
use super::exclusive::ExclusiveHold;
use super::input_line::InputLine;
use super::ladder::Ladder;
use super::masking::Masking;
use super::nesting::{self, Nesting};
use super::pipes::Pipes;
use super::probe_schedule::{Demand, ProbeSchedule};
use super::prompt_delay::PromptDelay;
use super::questions::Questions;
use super::readers::Readers;
use super::relay::Relays;
use super::screen::Screen;
use super::settings::KeptSettings;
use super::shell_state::{Phase, ShellState};
use super::stops::{Stop, Stops};
use super::terminal::Terminal;
use super::view::View;
use super::waits::Waits;
use super::write_log::WriteLog;
use super::write_queue::WriteQueue;
use super::{Activity, CallKey, Effect, Launchers, Moment, Past, ProbeResult, Setup};

/// A shell's terminal, and the calls that are waiting on it.
pub struct Session {
    setup: Setup,
    now: Moment,
    effects: VecDeque<Effect>,

    shell: ShellState,
    decoder: Decoder,
    masking: Masking,
    /// The secrets that the pending command is to have.
    secret_names: Vec<String>,
    /// The call whose stdin it is to read.
    stdin: Option<CallKey>,
    pipes: Pipes,
    relays: Relays,
    screen: Screen,
    settings: KeptSettings,
    commands: Commands,
    line: InputLine,
    dispatch: Dispatch,
    prompt_delay: PromptDelay,
    ladder: Ladder,
    nesting: Nesting,
    queue: WriteQueue,
    writes: WriteLog,
    waits: Waits,
    exclusive: ExclusiveHold,
    readers: Readers,
    probes: ProbeSchedule,
    stops: Stops,
    questions: Questions,
    alarm: Alarm,
}

/// The result of a probe, during the event that brought it and until something is typed.
type Probed<'a> = Option<&'a ProbeResult>;

impl Session {
    /// A session that follows the `past` ones of its name. It has no shell until one is needed.
    pub fn new(now: Moment, setup: Setup, past: Past) -> Self {
        Self {
            now,
            effects: VecDeque::new(),
            shell: ShellState::new(setup.directory.clone()),
            decoder: Decoder::default(),
            masking: Masking::default(),
            secret_names: Vec::new(),
            stdin: None,
            pipes: Pipes::default(),
            relays: Relays::default(),
            screen: Screen::new(setup.size),
            settings: KeptSettings::default(),
            commands: Commands::new(now, past),
            line: InputLine::new(),
            dispatch: Dispatch::default(),
            prompt_delay: PromptDelay::default(),
            ladder: Ladder::default(),
            nesting: Nesting::default(),
            queue: WriteQueue::default(),
            writes: WriteLog::default(),
            waits: Waits::new(now),
            exclusive: ExclusiveHold::default(),
            readers: Readers::default(),
            probes: ProbeSchedule::new(now),
            stops: Stops::default(),
            questions: Questions::default(),
            alarm: Alarm::default(),
            setup,
        }
    }

    /// The next thing for the runtime to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When [`Session::on_deadline`] is due, unless another event comes first.
    pub fn deadline(&self) -> Option<Moment> {
        let view = self.view(None);
        let deadlines = [
            self.queue.deadline(),
            self.waits.deadline(&view),
            self.exclusive.deadline(self.now),
            self.ladder.deadline(),
            self.masking_deadline(),
            self.nesting.deadline(&view),
            self.prompt_delay.deadline(),
            self.probe_deadline(&view),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// The deadline has passed.
    pub fn on_deadline(&mut self, now: Moment) {
        if self.masking_deadline().is_some_and(|deadline| deadline <= now) {
            self.release_held_text();
        }
        self.advance(now, None);
        let view = self.view(None);
        if self.nesting.look_for_prompt(&view, &self.screen)
            || self.probe_deadline(&view).is_some_and(|deadline| deadline <= now)
        {
            self.request_probe();
        }
    }

    /// [`Effect::Probe`] has been carried out.
    pub fn on_probed(&mut self, now: Moment, probe: &ProbeResult) {
        self.now = now;
        self.probes.note_answer(now);
        let shell_in_front = probe.shell_in_front && self.setup.program.is_none();
        let probe = ProbeResult { shell_in_front, ..probe.clone() };
        // What is held back may be the end of a question.
        if probe.settled(self.probes.quiet(now)) {
            self.release_held_text();
        }
        let probe = self.interpret_stop(self.interpret_front(probe));

        let view = self.view(Some(&probe));
        let (is_open, is_drawn) = nesting::judge_prompt(&view, &self.screen);
        self.shell.confirm_prompt(is_open, is_drawn);
        self.observe_nested_prompt(&view);
        self.publish_question(&self.view(Some(&probe)));
        self.advance(now, Some(&probe));
        if probe.activity == Activity::Working || probe.stale || probe.input_pending {
            self.probe_after_keys();
        }
    }

    /// Leaves in a probe only a stop that is certain, and that the session does not end by itself.
    fn interpret_stop(&mut self, mut probe: ProbeResult) -> ProbeResult {
        let view = self.view(None);
        // A shell that cannot print cannot start a command.
        let needs_shell =
            view.running.is_none() && (view.pending.is_some() || !self.queue.is_empty());
        if probe.stop.take_if(|stop| *stop == Stop::Output && needs_shell).is_some() {
            self.emit(Effect::ResumeOutput);
        }
        if !probe.stale {
            self.stops.note(probe.stop.as_ref());
        }
        probe.stop.take_if(|stop| !stop.is_certain(probe.stale, view.quiet));
        probe
    }

    /// A result is about to be given, so it is time to tell of any stopped work.
    fn tell_of_stop(&mut self, view: &View) {
        if let Some(notice) = view.stop().and_then(|stop| self.stops.tell(stop)) {
            self.notify(notice);
        }
    }

    /// Moves everything on that can move. A step that needs a probe and has none asks for one.
    fn advance(&mut self, now: Moment, mut probe: Probed) {
        self.now = now;
        if self.fall_back(probe) || self.climb_ladder(probe) || self.type_next_keys(probe) {
            probe = None;
        }
        self.answer_ready_calls(probe);
        while self.take_turn(probe) {
            probe = None;
            self.answer_ready_calls(probe);
        }
        self.check_delivery();
        self.dispatch_command(probe);
        self.end_prompt_delay_if_due();
        self.give_line_back();
    }

    fn view(&self, probe: Probed) -> View {
        let running = self.commands.running().map(|(id, _)| id);
        let mut view = View {
            now: self.now,
            phase: self.shell.phase(),
            is_program: self.setup.program.is_some(),
            has_jobs: self.shell.has_jobs(),
            running,
            last_ended: self.commands.last_ended(),
            next_id: self.commands.next_id(),
            pending: self.dispatch.view(),
            is_recovering: self.ladder.is_active(),
            is_taken_over: self.exclusive.is_held(self.now),
            line: self.line.view(),
            nesting: self.nesting.view(),
            quiet: self.probes.quiet(self.now),
            awaits_output: self.probes.awaits_output(),
            in_alternate_screen: self.screen.in_alternate_screen(),
            is_mid_update: running.is_some() && self.screen.is_mid_update(self.now),
            probe: probe.cloned(),
            ..View::default()
        };
        if let Some(probe) = probe {
            view.at_editor = nesting::is_at_editor(probe, &view, &self.screen);
            view.at_nested_prompt = self.nesting.is_at_prompt(probe, &view, &self.screen);
            let is_news = |stop| self.stops.needs_attention(stop, view.quiet);
            view.has_new_stop = !view.is_recovering && probe.stop.as_ref().is_some_and(is_news);
        }
        view
    }

    fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    fn probe_deadline(&self, view: &View) -> Option<Moment> {
        if self.prompt_delay.deadline().is_some() {
            return None;
        }
        let has_waiters = !self.waits.is_empty() || self.masking.deadline().is_some();
        let has_writers = !self.queue.is_empty() || self.waits.has_keys_left();
        let may_ask = self.questions.needs_probes(view);
        self.probes.deadline(view, Demand { has_waiters, has_writers, may_ask })
    }

    fn request_probe(&mut self) {
        if self.probes.request() {
            self.emit(Effect::Probe);
        }
    }

    /// Probes at once if a call has just typed, since a step in a REPL is over before a timer's
    /// tick. This follows output, and a probe that found the program still at work.
    fn probe_after_keys(&mut self) {
        if self.waits.take_eager_probe() {
            self.request_probe();
        }
    }

    /// The command that is running, or else about to, and the start of its text.
    fn current(&self) -> Option<(u64, &str)> {
        self.commands.running().or(self.dispatch.pending())
    }
}

/// What the runtime asks of a session.
impl Session {
    /// The programs that may open a nested shell.
    pub fn launchers(&self) -> &Launchers {
        &self.setup.launchers
    }

    /// The terminal's size.
    pub fn size(&self) -> Size {
        self.screen.size()
    }

    /// The terminal, for drawing it on another.
    pub fn terminal(&mut self) -> &mut Terminal {
        self.screen.terminal_mut()
    }

    /// The directory of the session's own shell.
    pub fn directory(&self) -> &Path {
        self.nesting.outermost_directory().unwrap_or(self.shell.directory())
    }

    /// While a command runs, the marks cannot say where it has moved to. This is then the process
    /// whose directory counts, if it is on this machine. The session's own is `leader`.
    pub fn busy_shell(&self, leader: u32) -> Option<u32> {
        let view = self.view(None);
        view.running.and(if view.is_nested() { view.nesting.process } else { Some(leader) })
    }

    /// The command that opened the nested shell in which clients expect their writes to land.
    pub fn nested_place(&self) -> Option<&str> {
        self.nesting.place()
    }

    /// The number of the command that is running.
    pub fn running_command(&self) -> Option<u64> {
        self.commands.running().map(|(id, _)| id)
    }

    /// The number of the command that is running, or else of the one that is about to.
    pub fn current_command(&self) -> Option<u64> {
        self.current().map(|(id, _)| id)
    }

    /// Where the running command's output is in the log, unless it draws a full screen.
    pub fn text_of_running_command(&self) -> Option<Range<u64>> {
        let id = self.running_command().filter(|_| !self.screen.in_alternate_screen())?;
        Some(self.commands.entry(id, None)?.range.clone())
    }

    /// The highest number that a command has been given.
    pub fn last_id(&self) -> u64 {
        self.commands.next_id() - 1
    }

    /// How much of `output` to pass to [`Session::on_output`] before other sessions get a turn.
    pub fn piece_length(&self, output: &[u8]) -> usize {
        let hidden = self.nesting.hidden_terminal().map(|terminal| terminal.piece_length(output));
        hidden.unwrap_or_else(|| self.screen.piece_length(output))
    }

    /// Whether command `id` is older than every command that the transcript still holds.
    pub fn is_before_transcript(&self, id: u64) -> bool {
        let oldest = self.commands.transcript().entries().iter().map(|entry| entry.id).min();
        id < oldest.unwrap_or(self.commands.next_id()) && !self.view(None).is_current(id)
    }

    /// The status that the session's program ended with, if it has.
    pub fn exit_status(&self) -> Option<i32> {
        (self.shell.phase() == Phase::Exited).then(|| self.commands.last_status())
    }

    /// Whether the shell has yet to reach its first prompt.
    pub fn is_starting(&self) -> bool {
        self.shell.phase() == Phase::Starting
    }

    /// Whether a person's keys came after the latest command that was not typed.
    pub fn follows_person(&self) -> bool {
        self.line.typist() == Role::Person
    }

    /// Whether anything but the shell's own prompt may be reading the terminal.
    pub fn may_run_program(&self) -> bool {
        !matches!(self.shell.phase(), Phase::Prompt { .. }) || self.line.view().has_entered
    }

    /// Words for what the person has running or is typing, if anything.
    pub fn persons_work(&self, editor_is_open: bool) -> Option<String> {
        // bash 3.2 and nested shells do not mark the start of a typed command, and the lines that
        // it reads look like more commands.
        let may_run_unmarked = !editor_is_open && self.shell.phase() != Phase::Hooks;
        match self.current() {
            Some((_, brief)) => {
                (self.commands.author() == Some(Role::Person)).then(|| format!("run `{brief}`"))
            }
            None if self.line.has_persons_line() => {
                may_run_unmarked.then(|| "entered a command".into())
            }
            None => self.line.view().is_persons.then(|| "begun to type a command".into()),
        }
    }

    /// Whether nothing runs or is about to, as far as the marks tell. A nested shell's jobs may be
    /// out of the kernel's sight, so they count too.
    pub fn is_at_rest(&self) -> bool {
        let view = self.view(None);
        view.state() == Some(State::Idle)
            && self.queue.is_empty()
            && !(view.is_nested() && view.has_jobs)
    }

    /// Since when nothing has run in the session or been asked of it.
    pub fn idle_since(&self) -> Option<Moment> {
        let view = self.view(None);
        let is_idle = matches!(view.phase, Phase::Absent | Phase::Exited | Phase::Prompt { .. })
            && view.pending.is_none()
            && !view.is_nested();
        is_idle.then(|| self.waits.last_call().max(self.commands.last_change()))
    }
}
