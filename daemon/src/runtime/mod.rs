//! Joins the engine, the system and the store, on one tokio thread.
//!
//! The modules are layers. Each imports only those above it in this list, and
//! `daemon/tests/layers.rs` checks that.
//!
//! - `refusals`: the refusals that several layers give.
//! - `offload`: runs slow or blocking work on other threads.
//! - `patterns`: compiles clients' regexes.
//! - `programs`: prepares the programs that the config names.
//! - `reply`: a call's queue of messages to its client.
//! - `render`: completes a result with text from the log.
//! - `search`: looks for a waiting call's pattern and port.
//! - `snapshot`: a session's directory and variables, for a new one to start with.
//! - `handle`: the address of a session's task, and the messages that it takes.
//! - `registry`: which sessions are open, and which agent holds which.
//! - `orphans`: the exit statuses of shells that have lived through a crash.
//! - `events`: the stream of what happens in all sessions.
//! - `context`: what all tasks share, and the daemon's own record.
//! - `notifications`: runs `notify_command`.
//! - `task`: the task that owns a session.
//! - `takeover`: starts a daemon, afresh or from the records of the one before it.
//! - `handover`: passes the sessions on to the next daemon.
//! - `housekeeping`: closes idle sessions and prunes history.
//! - `calls`: carries out each kind of call.
//! - `connection`: reads a client's messages, and gives each call a task.
//! - `server`: accepts connections and signals until the daemon stops.

mod calls;
mod connection;
mod context;
mod events;
mod handle;
mod handover;
mod housekeeping;
mod notifications;
mod offload;
mod orphans;
mod patterns;
mod programs;
mod refusals;
mod registry;
mod render;
mod reply;
mod search;
mod server;
mod snapshot;
mod takeover;
mod task;

pub use self::handover::confirm_format;
pub use self::server::serve;
pub use self::takeover::Startup;
