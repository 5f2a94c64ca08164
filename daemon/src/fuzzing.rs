//! The engine's parts that take a program's raw output, for `tests/fuzz`.

pub use crate::engine::escape::Framer;
pub use crate::engine::text::{Digest, Numbering, Renderer};
pub use crate::engine::{Masker, Masks, Terminal};
