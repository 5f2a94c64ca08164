//! The refusals that several layers of the runtime give.

use std::fmt::Display;

use cleat_proto::SessionId;
use cleat_proto::config::ConfigError;
use cleat_proto::v2::Refusal;

/// For a write to a session that a person has attached to with `--exclusive`.
pub const TAKEN_OVER: &str = "Nothing was done: the person is using this session exclusively. You \
                              can still read it. Call wait_for to wait until they detach, or name \
                              another session.";

/// For a bug in the daemon.
pub fn internal_fault() -> Refusal {
    "cleatd hit an internal fault, which its log locates. Other sessions are unharmed; try again."
        .into()
}

/// For a client that runs inside a session and asks to be shown that session's output.
pub fn inside_itself(id: SessionId) -> Refusal {
    Refusal::Other(format!(
        "This runs inside session {id}, which would then show itself without end. Name another \
         session."
    ))
}

/// An error and its causes, as a refusal.
pub fn from_error(error: impl Display) -> Refusal {
    Refusal::Other(format!("{error:#}"))
}

/// For a call that needs a config file which cannot be used.
pub fn bad_config(error: ConfigError) -> Refusal {
    Refusal::Config(error.to_string())
}
