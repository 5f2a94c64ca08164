//! Turns the rows of the table of calls (`cleat_proto::v2`) into what models and people use.
//!
//! - `json` gives an MCP tool its input schema, and reads a tool call's arguments.
//! - `flags` gives a `cleatctl` command its flags.
//!
//! Neither knows any argument by name, so a new row needs no change here.

mod flags;
pub mod json;

pub use self::flags::Flags;
