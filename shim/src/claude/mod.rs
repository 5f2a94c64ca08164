//! cleat and Claude Code. `docs/claude-code.md` describes both halves.
//!
//! - `hook` answers Claude Code's hooks: it runs `> command` from the prompt box.
//! - [`query`], [`query_stream`] and [`send_skill`] drive the interactive Claude Code in a session.
//!
//! ```no_run
//! use cleat_proto::Role;
//! use cleat_shim::claude::{self, Options};
//! use cleat_shim::client::Client;
//!
//! # async fn example() -> anyhow::Result<()> {
//! let client = Client::new(Role::Person, None, None)?;
//! // With a name, Claude Code stays open for the next prompt.
//! let options = Options { session: Some("review".parse()?), ..Options::default() };
//! let first = claude::query(&client, "Which file holds the parser?", &options).await?;
//! println!("{}", first.text);
//! claude::query_stream(&client, "Test it.", &options, |event| println!("{event}")).await?;
//! # Ok(())
//! # }
//! ```

mod driver;
pub(crate) mod hook;

pub(crate) use driver::record_event;
pub use driver::{Failure, Options, Outcome, query, query_stream, send_skill, send_skill_stream};
#[cfg(feature = "fuzzing")]
pub use hook::rules::fuzzing;
