//! The words for a write that the session cannot take.

use cleat_proto::State;

/// What has the terminal.
#[derive(Debug, Default)]
pub struct Holder<'a> {
    /// The current command's number, and the start of its text.
    pub command: Option<(u64, &'a str)>,
    /// The command that opened the nested shell in which it runs.
    pub opener: Option<&'a str>,
    /// The status of the last command, or of a program that has ended.
    pub last_status: i32,
    /// Whether the person gave the command, and the write is an agent's.
    pub is_persons: bool,
}

pub const RESUMED: &str = "Nothing was sent: the session's earlier shell and its programs are \
                           gone, and a new shell has taken its place.";

pub const PERSON_IS_TYPING: &str =
    "Nothing was sent: the person is typing at the prompt. Try again, or use run_command.";

impl Holder<'_> {
    pub fn exited_refusal(&self) -> String {
        format!(
            "Nothing was sent: this session's program has exited with status {}. Call \
             restart_session, or name another session.",
            self.last_status
        )
    }

    pub fn timeout_refusal(&self) -> String {
        let name = self.command.map_or("an earlier call".into(), |(_, brief)| format!("`{brief}`"));
        format!(
            "Nothing was sent: the timeout passed while this call waited its turn behind {name}. \
             Try again, or name another session."
        )
    }

    pub(super) fn no_shell_refusal(&self) -> String {
        format!(
            "Nothing ran: this session runs {} and has no shell. Use send_keys, or name another \
             session.",
            self.name()
        )
    }

    pub(super) fn busy_refusal(&self, state: State) -> String {
        if self.is_persons {
            return format!(
                "Nothing ran: the person is using this session, for {} (state: {state}). Leave \
                 that to them. Use fork or name another session, or call wait_for with until: \
                 \"exit\".",
                self.name()
            );
        }
        let first_choice = match state {
            State::Idle | State::Running => "Call wait_for to wait for it",
            _ => "Use send_keys to answer or quit it",
        };
        format!(
            "Nothing ran: {} still has this terminal (state: {state}). {first_choice}, call \
             interrupt to stop it, or name another session.",
            self.name()
        )
    }

    fn name(&self) -> String {
        let command = match self.command {
            Some((id, brief)) => format!("`{brief}` (command_id {id})"),
            None => "a command that was typed".into(),
        };
        command + &self.opener.map_or(String::new(), |opener| format!(" inside `{opener}`"))
    }
}
