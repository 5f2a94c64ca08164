//! Protocol 2, in which calls, arguments and result fields travel under their names, so that
//! either side can gain one without breaking the other.
//!
//! Two tables define it:
//!
//! - `calls.rs` has a row for each argument of each [`Call`]. The call's struct, its encoding, the
//!   MCP tool's schema and the `cleatctl` flag all come from that row.
//! - `fields.rs` has a row for each [`Field`] of a [`Report`], which also gives its JSON.
//!
//! The rest supports them: `argument` and `report` hold the macros that expand the tables, `value`
//! and `input` say what a row's type must be able to do, `message` and `frame` carry the result,
//! and `adapter` converts from and to protocol 1.
//!
//! A reader skips the fields, items and enum names that it does not know. An unknown argument gets
//! the call refused instead, unless its sender marked it as safe to ignore.

mod acknowledged;
mod adapter;
mod argument;
mod calls;
mod choices;
mod fields;
mod frame;
mod input;
mod message;
mod process_limits;
mod report;
mod sandbox;
mod value;

pub use self::acknowledged::Acknowledged;
pub use self::argument::{Argument, Arguments, EncodedArgument};
pub use self::calls::*;
pub use self::choices::{EventKind, OnTimeout, Until, View};
pub use self::fields::Field;
pub use self::frame::{Frame, FrameReader, TooLarge, Undecodable};
pub use self::input::{Input, Kind};
pub use self::message::{Done, Form, Invoke, Item, Retry, ToClient, ToDaemon};
pub use self::process_limits::ProcessLimits;
pub use self::report::{Refusal, Report};
pub use self::sandbox::{CodexLauncher, Sandbox};
#[doc(inline)]
pub use crate::v2_field as field;

/// The protocol version that these types belong to.
pub const PROTOCOL: u16 = 2;
