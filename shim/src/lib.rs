//! The clients of `cleatd`. What a call does to a session is decided in the daemon, so the tools
//! and the command line cannot drift apart.
//!
//! - [`client`] connects, starts the daemon if need be, and makes calls.
//! - `schema` turns the table of calls into tool arguments and flags.
//! - [`mcp`] is `cleat-mcp`, for agents.
//! - [`ctl`] is `cleatctl`, for people and scripts.
//! - `setup` registers cleat with the agents' clients.
//! - [`claude`] serves Claude Code's hooks, and drives Claude Code itself.

pub mod claude;
pub mod client;
pub mod ctl;
mod environment;
pub mod mcp;
mod print;
mod schema;
mod setup;
mod text_file;
mod window;

/// Runs `work` on this thread. A read of stdin cannot be cancelled, so nothing is waited for
/// afterwards.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
