//! cleat's side of bash, zsh and fish: the hooks, how each shell is launched with them, and the
//! scanner for the marks that they print. `docs/hooks.md` describes the whole exchange.
//!
//! Nothing here does I/O. The daemon writes [`hook_files`] to a folder, starts the shell as
//! [`Shell::launch`] says, and passes the terminal's output through a [`Scanner`].

mod adoption;
mod bash_script;
mod hooks;
mod marks;
mod nested;
mod scanner;
mod scanner_serde;
mod shell;

pub use adoption::UNREACHABLE;
pub use bash_script::{leaves_job, prepare_for_bash, prepare_for_zsh};
pub use hooks::{HOOK_LEVEL, PAGERS, hook_files, hooks_fingerprint};
pub use marks::{End, Mark};
pub use nested::{Dialect, probe};
pub use scanner::{Piece, ScanState, Scanner};
pub use shell::{ASIDE_KEY, BACK_KEY, Launch, RUN_KEY, Request, Shell, Startup, greeting, offer};
