//! The limits on what a client may ask for. A client checks them so that it can refuse at once,
//! and the daemon checks them again, since it cannot trust every client to.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::Invalid;

/// The most bytes in one frame. That is room for the largest result: four million characters,
/// twice over when `exact` is set.
pub const MAX_FRAME: usize = 48 << 20;

/// The most bytes in a regex. Parsing one takes hundreds of times its length in memory.
pub const MAX_PATTERN: usize = 4096;

/// The most calls that may be without a reply on one connection.
pub const MAX_OPEN_CALLS: usize = 4096;

/// Refuses one more call on a connection that has `open` calls already.
pub fn check_open_calls(open: usize) -> Result<(), String> {
    if open < MAX_OPEN_CALLS {
        return Ok(());
    }
    Err(format!(
        "Nothing was done: {MAX_OPEN_CALLS} calls are open already, which is the limit. Wait for \
         some, or cancel them."
    ))
}

/// The text of a regex, no longer than [`MAX_PATTERN`]. Its syntax has not been checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match text.len() {
            ..=MAX_PATTERN => Ok(Self(text)),
            length => Err(Invalid(format!("is {length} bytes, and the limit is {MAX_PATTERN}"))),
        }
    }
}

impl Deref for Pattern {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
