//! Everything that a session decides, as a state machine without I/O.
//!
//! Output, calls, probe results and the time go into a [`Session`]. [`Effect`]s and the next
//! deadline come out. Nothing here reads a clock, opens a file, takes a lock or awaits.

mod call_records;
#[allow(dead_code, unused_imports)]
mod commands;
#[allow(dead_code, unused_imports)]
mod decoder;
#[allow(dead_code, unused_imports)]
mod dispatch;
mod effect;
pub mod escape;
#[allow(dead_code, unused_imports)]
mod input_line;
#[allow(dead_code, unused_imports)]
mod keys;
#[allow(dead_code, unused_imports)]
mod ladder;
mod launchers;
mod moment;
#[allow(dead_code, unused_imports)]
mod nesting;
mod outcome;
mod probe;
#[allow(dead_code, unused_imports)]
mod probe_schedule;
mod readers;
#[allow(dead_code, unused_imports)]
mod report;
#[allow(dead_code, unused_imports)]
mod screen;
mod session;
#[allow(dead_code, unused_imports)]
mod shell_state;
#[cfg(test)]
mod simulation;
mod terminal;
pub mod text;
mod transcript;
#[allow(dead_code, unused_imports)]
mod view;
#[allow(dead_code, unused_imports)]
mod waits;
mod write_log;
#[allow(dead_code, unused_imports)]
mod write_queue;

pub use effect::*;
pub use launchers::{Launcher, Launchers};
pub use moment::Moment;
pub use probe::{Activity, ProbeResult};
pub use session::{Keystrokes, Session, Setup, UNKNOWN_STATUS, is_focus_report};
pub use terminal::Picture;
#[cfg(feature = "fuzzing")]
pub use terminal::Terminal;
pub use transcript::{Entry, Extract, Past, Source, Transcript};
pub use write_log::MAY_BE_DONE;
