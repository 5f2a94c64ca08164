//! The enums among arguments and result fields. Each value has one name, which it goes by on the
//! wire, in JSON and on the command line.

use super::input::{FromInput, Input, Kind};
use super::report::ToJson;
use super::value::{BadValue, Value};
use crate::{Access, Invalid, Recovery, Role, ScreenFormat, State, Style};

/// An enum whose values have names.
pub trait Choice: Copy + 'static {
    const NAMES: &'static [&'static str];

    fn name(self) -> &'static str;

    fn named(name: &str) -> Option<Self>;
}

/// Names the values of an enum, which makes it a type for rows of either table.
macro_rules! name_values {
    ($type:ty { $($variant:ident = $name:literal),* $(,)? }) => {
        impl Choice for $type {
            const NAMES: &'static [&'static str] = &[$($name),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

/// Defines enums, and names their values.
macro_rules! choices {
    ($(
        $(#[$about:meta])*
        $type:ident { $($(#[$help:meta])* $variant:ident = $name:literal,)* }
    )*) => {$(
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$help])* $variant,)*
        }

        name_values!($type { $($variant = $name),* });
        display_names!($type);
    )*};
}

/// Has each of these enums display a value as its name.
macro_rules! display_names {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    )*};
}

choices! {
    /// What happens to a command that outlasts its timeout.
    OnTimeout {
        /// It goes on running.
        Keep = "keep",
        /// The recovery ladder stops it.
        Recover = "recover",
    }

    /// What ends a wait.
    Until {
        /// The command ends or wants input.
        Attention = "attention",
        /// The command ends.
        Exit = "exit",
        /// There is output that the client has not had, and it matches any pattern.
        Output = "output",
    }

    /// What the result of typed keys shows.
    View {
        /// The screen.
        Screen = "screen",
        /// The output that the caller has not had.
        Output = "output",
    }

    /// What an event tells of.
    EventKind {
        /// The stream has begun.
        Ready = "ready",
        /// A command has started.
        Started = "started",
        /// A command has ended.
        Ended = "ended",
        /// A command waits for input.
        Input = "input",
        /// A session has been closed.
        Closed = "closed",
        /// The reader has fallen so far behind that events were dropped.
        Missed = "missed",
    }
}

name_values!(Access { Shared = "shared", ReadOnly = "read-only", Exclusive = "exclusive" });
name_values!(Recovery { Interrupt = "interrupt", Kill = "kill", Respawn = "respawn" });
name_values!(Role { Agent = "agent", Person = "person" });
name_values!(ScreenFormat { Plain = "plain", Ansi = "ansi", Png = "png" });
name_values!(Style { Terminal = "terminal", Plain = "plain" });
name_values!(State {
    Idle = "idle",
    Running = "running",
    AwaitingInput = "awaiting-input",
    PossiblyAwaitingInput = "possibly-awaiting-input",
    Password = "password",
    Tui = "tui",
    Exited = "exited",
});
display_names!(Recovery, Role, State);

impl<T: Choice> Value for T {
    fn encode_into(&self, bytes: &mut Vec<u8>) {
        self.name().to_owned().encode_into(bytes);
    }

    fn decode(bytes: &[u8]) -> Result<Self, BadValue> {
        let name = String::decode(bytes)?;
        Self::named(&name).ok_or(BadValue::UnknownName(name))
    }
}

impl<T: Choice> FromInput for T {
    const KIND: Kind = Kind::Choice(T::NAMES);

    fn from_input(input: Input) -> Result<Self, Invalid> {
        Self::named(&String::from_input(input)?).ok_or_else(|| Self::KIND.expected())
    }

    fn to_text(&self) -> Option<String> {
        Some(self.name().into())
    }
}

impl<T: Choice> ToJson for T {
    fn into_json(self) -> serde_json::Value {
        self.name().into()
    }
}
