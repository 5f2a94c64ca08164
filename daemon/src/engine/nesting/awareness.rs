//! Which clients know that their writes go to a nested shell, or that it has gone.
//!
//! A command must never run on another machine than its caller thinks. A client that did not open
//! the shell is therefore refused once, and an unexpected end stops every write until `interrupt`
//! acknowledges it.

use cleat_proto::{ClientId, Role};

use crate::engine::Caller;
use crate::engine::launchers::Exit;
use crate::saved::v2 as saved;

/// Stands for every run of `cleatctl`, since each is a new client.
const PERSON: ClientId = ClientId(0);

/// A shell can stay open while any number of agents come and go. One that has been forgotten is
/// refused once more.
const MOST_INSIDERS: usize = 256;

fn identity(caller: &Caller) -> ClientId {
    if caller.role == Role::Agent { caller.client } else { PERSON }
}

#[derive(Debug, Default)]
pub struct Awareness {
    /// Who wrote last, and who started the running command. An attached terminal is nobody.
    last_writer: Option<ClientId>,
    starter: Option<ClientId>,
    /// Who has just given an `exit`.
    leaver: Option<(ClientId, Exit)>,
    /// The clients who know that writes go to the innermost shell.
    insiders: Vec<ClientId>,
    /// The refusal for writes after a nested shell has been lost.
    loss: String,
    /// Whether nobody has acknowledged that loss, and the insiders who have not.
    is_loss_open: bool,
    unaware: Vec<ClientId>,
}

impl Awareness {
    pub fn note_write(&mut self, caller: Option<&Caller>) {
        (self.last_writer, self.leaver) = (caller.map(identity), None);
    }

    /// Notes the command or the line that the last write gave.
    pub fn note_text(&mut self, text: &str) {
        self.leaver = self.last_writer.zip(Exit::of(text));
    }

    pub fn note_command_start(&mut self) {
        self.starter = self.last_writer;
    }

    /// Notes that a command has ended in its own shell, so that any `exit` in it did not run.
    pub fn note_command_end(&mut self) {
        self.leaver = None;
    }

    /// Notes that the running command has opened a shell.
    pub fn note_new_shell(&mut self) {
        self.insiders = self.starter.into_iter().collect();
    }

    /// Refuses a `caller` who has yet to acknowledge the loss of a shell.
    pub fn check_loss(&self, caller: &Caller) -> Result<(), String> {
        let is_unaware = self.is_loss_open || self.unaware.contains(&identity(caller));
        if is_unaware { Err(self.loss.clone()) } else { Ok(()) }
    }

    /// Refuses a write that would land where `caller` does not expect. It would land in the shell
    /// that `opener` opened, if any.
    pub fn check_write(&mut self, caller: &Caller, opener: Option<&str>) -> Result<(), String> {
        self.check_loss(caller)?;
        let client = identity(caller);
        let Some(opener) = opener.filter(|_| !self.insiders.contains(&client)) else {
            return Ok(());
        };
        if self.insiders.len() >= MOST_INSIDERS {
            self.insiders.remove(0);
        }
        self.insiders.push(client);
        if client == PERSON {
            return Ok(());
        }
        Err(format!(
            "Nothing was sent: this session is inside `{opener}`, so it would run there. Send it \
             again if you mean that. Otherwise run `exit` first, or name another session."
        ))
    }

    /// A nested shell has ended with `status`, unless several have at once. Says whether any client
    /// that was inside did not expect that.
    pub fn note_departure(&mut self, status: Option<i32>) -> bool {
        let explains = |exit: &Exit| status.is_some_and(|status| exit.explains(status));
        let leaver =
            self.leaver.take().filter(|(_, exit)| explains(exit)).map(|(client, _)| client);
        let surprised = self.insiders.iter().copied().filter(|client| Some(*client) != leaver);
        let is_loss = surprised.clone().next().is_some();
        if is_loss {
            self.unaware = surprised.filter(|client| *client != PERSON).collect();
        }
        is_loss
    }

    /// Refuses every write with `refusal`, until someone acknowledges the loss.
    pub fn open_loss(&mut self, refusal: String) {
        (self.loss, self.is_loss_open) = (refusal, true);
    }

    pub fn acknowledge_loss(&mut self, caller: &Caller) {
        self.unaware.retain(|client| *client != identity(caller));
        if std::mem::take(&mut self.is_loss_open) {
            self.insiders = vec![identity(caller)];
        }
    }

    pub fn save(&self) -> saved::Awareness<'_> {
        saved::Awareness {
            last_writer: self.last_writer,
            starter: self.starter,
            leaver: self.leaver.map(|(client, exit)| (client, exit.save())),
            insiders: self.insiders[..].into(),
            loss: self.loss.as_str().into(),
            is_loss_open: self.is_loss_open,
            unaware: self.unaware[..].into(),
        }
    }

    pub fn restore(saved: saved::Awareness) -> Self {
        Self {
            last_writer: saved.last_writer,
            starter: saved.starter,
            leaver: saved.leaver.map(|(client, exit)| (client, Exit::restore(exit))),
            insiders: saved.insiders.into(),
            loss: saved.loss.into(),
            is_loss_open: saved.is_loss_open,
            unaware: saved.unaware.into(),
        }
    }
}
