//! Nested shells: which are open, who knows of them, and when they have gone. `doors` finds them,
//! and `delivery` types into them. `docs/nested-shells.md` gives the rules.
//!
//! While there are nests, the session's phase, directory and running command are those of the
//! innermost. Each nest has a secret of its own, so a mark from an outer shell is proof that the
//! inner ones have ended.

mod delivery;
mod doors;

use std::path::{Path, PathBuf};

use cleat_proto::{ClientId, Role};
use cleat_shell_integration::Dialect;

pub use self::delivery::ANSWER_TIME;
use self::delivery::Delivery;
use super::typing::Typing;
use super::waits::Goal;
use super::{Phase, Session};
use crate::engine::launchers::{Exit, Launchers};
use crate::engine::{Caller, Effect};
use crate::saved::Bytes;

/// Stands for every run of `cleatctl`, since each is a new client.
const PERSON: ClientId = ClientId(0);

/// A nested shell that has cleat's hooks, or is being given them.
struct Nest {
    /// The start of the command that opened it, unless the start-up files did.
    opener: Option<String>,
    /// Whether it took the place of the shell around it, which then ends with it.
    replaces: bool,
    /// The directory of the shell around it.
    outer_directory: PathBuf,
    /// Its process, if that is on this terminal and not behind a relay.
    process: Option<u32>,
    secret: String,
    /// Known once it has answered the probe.
    dialect: Option<Dialect>,
}

/// A session's nested shells, and who knows of them.
#[derive(Default)]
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
                "Nothing was sent: this session is inside `{place}`, so it would run there. Send \
                 it again if you mean that. Otherwise run `exit` first, or name another session."
            )
        })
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

impl Nesting {
    pub fn save(&self) -> crate::saved::v1::Nesting<'_> {
        let nests = self.nests.iter().map(|nest| crate::saved::v1::Nest {
            opener: nest.opener.as_deref().map(Into::into),
            replaces: nest.replaces,
            outer_directory: Bytes::of_path(&nest.outer_directory),
            process: nest.process,
            secret: nest.secret.as_str().into(),
            dialect: nest.dialect,
        });
        crate::saved::v1::Nesting {
            launchers: self.launchers.save(),
            seed: self.seed.as_str().into(),
            delivery: self.delivery.as_deref().map(Delivery::save),
            probe_failed: self.probe_failed,
            last_writer: self.last_writer,
            starter: self.starter,
            leaver: self.leaver.map(|(client, exit)| (client, exit.save())),
            has_new_output: self.has_new_output,
            doorkeeper: self.doorkeeper,
            nests: nests.collect(),
            insiders: self.insiders[..].into(),
            loss: self.loss.as_str().into(),
            is_loss_open: self.is_loss_open,
            unaware: self.unaware[..].into(),
        }
    }

    pub fn restore(saved: crate::saved::v1::Nesting) -> Self {
        let nests = saved.nests.into_iter().map(|nest| Nest {
            opener: nest.opener.map(Into::into),
            replaces: nest.replaces,
            outer_directory: nest.outer_directory.into_path(),
            process: nest.process,
            secret: nest.secret.into(),
            dialect: nest.dialect,
        });
        Self {
            launchers: Launchers::restore(saved.launchers),
            seed: saved.seed.into(),
            delivery: saved.delivery.map(Delivery::restore).map(Box::new),
            probe_failed: saved.probe_failed,
            last_writer: saved.last_writer,
            starter: saved.starter,
            leaver: saved.leaver.map(|(client, exit)| (client, Exit::restore(exit))),
            has_new_output: saved.has_new_output,
            doorkeeper: saved.doorkeeper,
            nests: nests.collect(),
            insiders: saved.insiders.into(),
            loss: saved.loss.into(),
            is_loss_open: saved.is_loss_open,
            unaware: saved.unaware.into(),
        }
    }
}
