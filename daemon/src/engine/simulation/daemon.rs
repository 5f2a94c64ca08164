//! A made-up runtime, which carries out a session's effects and can die between any two of them.

use std::collections::VecDeque;

use cleat_proto::v2::{Refusal, Report};
use cleat_proto::{Role, Size};

use super::shell::{self, FakeShell, Tally};
use crate::engine::{
    Answer, CallId, Caller, Effect, Entry, Launchers, Moment, Past, Session, Setup, Text,
};

/// A result as its client gets it: the fields, and the output.
pub type Reply = Result<(Report, String), Refusal>;

/// What outlives the daemon.
#[derive(Default)]
struct Checkpoint {
    session: Vec<u8>,
    log_length: usize,
    journal_length: usize,
    /// The output that has been read since.
    replay: Vec<u8>,
}

pub struct FakeDaemon {
    pub session: Session,
    pub shell: Option<FakeShell>,
    pub tally: Tally,
    pub replies: Vec<(CallId, Reply)>,
    stores_history: bool,
    effects: VecDeque<Effect>,
    log: Vec<u8>,
    /// A line for each command's start, and another for its end.
    journal: Vec<Entry>,
    checkpoint: Checkpoint,
}

impl FakeDaemon {
    pub fn new(now: Moment, stores_history: bool) -> Self {
        let setup = Setup {
            directory: "/".into(),
            size: Size {
                cols: cleat_proto::Cells::nearest(20),
                rows: cleat_proto::Cells::nearest(4),
            },
            program: None,
            creator: Role::Agent,
            launchers: Launchers::default(),
            attach_command: "attach".into(),
        };
        let mut session = Session::new(now, setup, Past::default());
        session.ensure_shell();
        Self {
            session,
            shell: None,
            tally: Tally::default(),
            replies: Vec::new(),
            stores_history,
            effects: VecDeque::new(),
            log: Vec::new(),
            journal: Vec::new(),
            checkpoint: Checkpoint::default(),
        }
    }

    /// Takes the session's effects into history, and says whether any needs a checkpoint first.
    fn take_effects(&mut self) -> bool {
        let mut is_final = false;
        while let Some(effect) = self.session.poll_effect() {
            let end = self.log.len() as u64;
            match &effect {
                Effect::Show(bytes, _) => self.log.extend(bytes),
                Effect::Began(began) => {
                    let (id, cols) = (began.id, began.cols);
                    self.journal.push(Entry { id, range: end..end, status: None, cols });
                }
                Effect::Ended(ended) => {
                    let mut entry = self.journal.last().unwrap().clone();
                    (entry.range.end, entry.status) = (ended.output_end, Some(ended.status));
                    self.journal.push(entry);
                }
                _ => {}
            }
            is_final |= effect.is_final();
            self.effects.push_back(effect);
        }
        is_final
    }

    pub fn save(&mut self) {
        self.take_effects();
        self.checkpoint = Checkpoint {
            session: rmp_serde::to_vec_named(&self.session.save()).unwrap(),
            log_length: self.log.len(),
            journal_length: self.journal.len(),
            replay: Vec::new(),
        };
    }

    pub fn checkpoint_size(&self) -> usize {
        self.checkpoint.session.len()
    }

    /// Carries out the effects that are due, but stops after `limit` of them.
    pub fn carry_out_effects(&mut self, now: Moment, limit: usize) {
        for _ in 0..limit {
            if self.take_effects() {
                self.save();
            }
            match self.effects.pop_front() {
                Some(effect) => self.carry_out(now, effect),
                None => return,
            }
        }
    }

    fn carry_out(&mut self, now: Moment, effect: Effect) {
        match (effect, &mut self.shell) {
            (Effect::Launch(..), shell) => {
                *shell = Some(FakeShell::new());
                self.session.on_launched(Some(shell::KIND), shell::SECRET);
                self.save();
            }
            (Effect::Abandon, _) => self.drop_shell(),
            (Effect::Reply(call, result), _) => {
                let reply = result.map(|answer| self.complete(answer));
                self.replies.push((call, reply));
            }
            (Effect::Probe, _) if self.effects.iter().any(|later| *later != Effect::Probe) => {
                // A probe comes last, so that it sees all that was done to the terminal.
                self.effects.push_back(Effect::Probe);
            }
            (Effect::Probe, shell) => {
                let mut result = shell.as_ref().map(FakeShell::probe).unwrap_or_default();
                result.stale = self.read_output(now);
                self.session.on_probed(now, &result);
            }
            (Effect::CheckEditor, Some(shell)) if shell.is_at_prompt() => {
                self.session.on_editor_open(now)
            }
            (Effect::Type(keys), Some(shell)) => shell.type_keys(keys, &mut self.tally),
            (Effect::DiscardInput, Some(shell)) => shell.discard_input(),
            (Effect::Offer(file), Some(shell)) => shell.offer(&file),
            (Effect::Withdraw, Some(shell)) => shell.offer(b""),
            (Effect::Release, Some(shell)) => shell.is_released = true,
            (Effect::ReleaseForCommand, Some(shell)) => {
                (shell.is_released, shell.is_next_wanted) = (true, true)
            }
            _ => {}
        }
    }

    fn complete(&self, answer: Answer) -> (Report, String) {
        let text = match answer.text {
            Some(Text::Captured([excerpt, _])) => excerpt.text,
            Some(Text::Recalled(extract, _) | Text::Unread { extract, .. }) => {
                let parts = extract.ranges.iter();
                let parts = parts.map(|range| &self.log[range.start as usize..range.end as usize]);
                parts.map(String::from_utf8_lossy).collect()
            }
            _ => String::new(),
        };
        (answer.report, text)
    }

    /// Gives the session the shell's output, and says whether there was any.
    pub fn read_output(&mut self, now: Moment) -> bool {
        let output = self.shell.as_mut().map(|shell| std::mem::take(&mut shell.output));
        let Some(output) = output.filter(|output| !output.is_empty()) else { return false };
        self.checkpoint.replay.extend(&output);
        self.session.on_output(now, &output);
        true
    }

    fn drop_shell(&mut self) {
        self.shell = None;
        self.save();
    }

    /// Carries out `restart_session`, whose write has this `token`.
    pub fn restart_session(&mut self, now: Moment, caller: &Caller, token: u64) {
        self.read_output(now);
        if self.session.on_restart(now, caller) {
            self.drop_shell();
            self.tally.count(token);
            self.session.ensure_shell();
        }
    }

    /// Hands the session to the next daemon, in good order.
    pub fn restart(&mut self, now: Moment) {
        self.session.finish_typing();
        self.carry_out_effects(now, usize::MAX);
        self.save();
        self.restore(now, false);
    }

    /// Loses all that came after the last checkpoint, and goes on from there.
    pub fn crash(&mut self, now: Moment) {
        self.restore(now, true);
    }

    fn restore(&mut self, now: Moment, follows_crash: bool) {
        self.effects.clear();
        self.replies.clear();
        self.log.truncate(self.checkpoint.log_length);
        self.journal.truncate(self.checkpoint.journal_length);
        let mut entries: Vec<Entry> = Vec::new();
        for entry in self.journal.iter().filter(|_| self.stores_history) {
            entries.pop_if(|started| started.id == entry.id);
            entries.push(entry.clone());
        }
        let saved = rmp_serde::from_slice(&self.checkpoint.session).unwrap();
        self.session = Session::from_saved(saved).unwrap();
        let past = Past { entries, ..Past::default() };
        self.session.restore(now, past, self.shell.is_some(), follows_crash);
        if !self.checkpoint.replay.is_empty() {
            self.session.on_output(now, &self.checkpoint.replay);
        }
        self.save();
    }
}
