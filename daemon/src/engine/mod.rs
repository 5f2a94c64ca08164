//! Everything that a session decides, as a state machine without I/O.
//!
//! Output, calls, probe results and the time go into a [`Session`]. [`Effect`]s and the next
//! deadline come out. Nothing here reads a clock, opens a file, takes a lock or awaits.
//!
//! Start with `session`, which joins the parts, and `view`, which is most of what they know of
//! each other. The parts follow the path of a command:
//!
//! | Part | Decides |
//! |---|---|
//! | `write_log` | Whether a write is a retry, and what came of it |
//! | `write_queue` | Which call may write next |
//! | `dispatch` | How the command gets into the shell |
//! | `input_line` | What is at the prompt, and whose it is |
//! | `nesting` | Which shell gets it |
//! | `decoder` | What in the output is a mark |
//! | `pipes` | How piped output joins the terminal's |
//! | `relay` | What of that `cleatctl run` has yet to be sent |
//! | `shell_state`, `commands` | What the marks mean |
//! | `screen` | What is shown |
//! | `settings` | Which `stty` settings outlast the command |
//! | `probe_schedule` | When to ask the kernel |
//! | `stops` | When to say that its work has been stopped |
//! | `prompt_delay` | Whether the shell needs a prompt before the next one |
//! | `questions` | When to announce that it waits for input |
//! | `masking` | Which of its output is a secret |
//! | `alarm` | When to tell other sessions' clients of an error in it |
//! | `ladder` | How to stop the command |
//! | `waits` | When the call returns |
//! | `exclusive` | Whether it must first wait for a person to let go |
//! | `readers` | What is news to its client, for the `report` |

mod alarm;
mod call_records;
mod commands;
mod decoder;
mod dispatch;
mod effect;
pub mod escape;
mod exclusive;
mod input_line;
mod keys;
mod ladder;
mod launchers;
mod masking;
mod moment;
mod nesting;
mod outcome;
mod pipes;
mod probe;
mod probe_schedule;
mod prompt_delay;
mod questions;
mod readers;
mod relay;
mod report;
mod screen;
mod session;
mod settings;
mod setup;
mod shell_state;
#[cfg(test)]
mod simulation;
mod stops;
mod terminal;
pub mod text;
mod transcript;
mod view;
mod waits;
mod write_log;
mod write_queue;

#[cfg(feature = "fuzzing")]
pub use self::masking::Masker;
pub use self::masking::Masks;
pub use effect::*;
pub use input_line::is_focus_report;
pub use keys::Keystrokes;
pub use launchers::{Launcher, Launchers, is_interactive, is_shell};
pub use moment::Moment;
pub use nesting::{Awaited, Front, LocalShell, Multiplexer, Program};
pub use probe::{Activity, ProbeResult};
pub use relay::{CallKey, Piece};
pub use session::{Session, UNKNOWN_STATUS, is_superseded};
pub use settings::Settings;
pub use setup::Setup;
#[cfg(target_os = "linux")]
pub use stops::Cause;
pub use stops::Stop;
pub use terminal::Picture;
pub use terminal::Terminal;
pub use transcript::{Entry, Extract, Past, Source, Transcript};
pub use waits::Standing;
pub use write_log::MAY_BE_DONE;
