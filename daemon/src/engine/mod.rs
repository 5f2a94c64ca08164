//! Everything that a session decides, as a state machine without I/O.
//!
//! Output, calls, probe results and the time go into a [`Session`]. [`Effect`]s and the next
//! deadline come out. Nothing here reads a clock, opens a file, takes a lock or awaits.

mod effect;
pub mod escape;
mod facts;
mod launchers;
mod moment;
mod readers;
mod session;
mod terminal;
pub mod text;
mod transcript;

pub use effect::*;
pub use facts::{Activity, ProbeResult};
pub use launchers::{Launcher, Launchers};
pub use moment::Moment;
pub use session::{Keystrokes, MAY_BE_DONE, Session, Setup, UNKNOWN_STATUS, is_focus_report};
pub use terminal::Picture;
#[cfg(feature = "fuzzing")]
pub use terminal::Terminal;
pub use transcript::{Entry, Extract, Past, Source, Transcript};
