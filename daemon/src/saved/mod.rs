//! The records that one daemon leaves for the next, as plain structs.

#![allow(dead_code, reason = "the live types do not go through these yet")]

mod bytes;
#[cfg(test)]
pub mod fixtures;
pub mod v1;

pub use self::bytes::Bytes;
