//! The records that one daemon leaves for the next, as plain structs.
//!
//! A record is MessagePack with field names, so the names in this module are the format. No live
//! type is serialised: each has a `save` that borrows it as a record, and a `restore`.
//!
//! A format never changes once it is released. New state goes in a new module with a higher
//! [`FORMAT`] and a conversion from the format before it. An older daemon then refuses to take
//! over, where otherwise it would drop the new state in silence.

mod bytes;
#[cfg(test)]
pub mod fixtures;
pub mod v1;
pub mod v2;

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::bytes::Bytes;

/// The format that this release writes. It reads every format up to this.
pub const FORMAT: u32 = 2;

/// A record that is stored by itself, and not as a part of another.
pub trait Record: Serialize + Sized {
    /// The same record in format 1.
    type V1: DeserializeOwned + Into<Self>;
}

/// A record with the number of its format. Format 1 has no such envelope.
#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    format: u32,
    record: R,
}

/// The bytes of `record` in the current format.
pub fn encode(record: &impl Record) -> io::Result<Vec<u8>> {
    // This is room for a usual checkpoint.
    let (mut bytes, envelope) = (Vec::with_capacity(2 << 10), Envelope { format: FORMAT, record });
    rmp_serde::encode::write_named(&mut bytes, &envelope).map_err(io::Error::other)?;
    Ok(bytes)
}

/// Reads a record of this release's format or an earlier one.
pub fn decode<R: Record + DeserializeOwned>(bytes: &[u8]) -> io::Result<R> {
    #[derive(Deserialize)]
    struct Header {
        format: Option<u32>,
    }
    match parse::<Header>(bytes)?.format.unwrap_or(1) {
        1 => parse::<R::V1>(bytes).map(Into::into),
        2 => parse::<Envelope<R>>(bytes).map(|envelope| envelope.record),
        later => Err(io::Error::other(format!(
            "a record has format {later}, and this cleatd reads up to {FORMAT}"
        ))),
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check<R: Record<V1: Serialize> + DeserializeOwned + PartialEq + Debug>(all: Vec<R::V1>) {
        for released in all {
            let read: R = decode(&rmp_serde::to_vec_named(&released).unwrap()).unwrap();
            assert_eq!(read, released.into());
            let bytes = encode(&read).unwrap();
            assert_eq!(decode::<R>(&bytes).unwrap(), read);
            assert!(parse::<R::V1>(&bytes).is_err(), "the release would misread {read:?}");
        }
    }

    #[test]
    fn records_of_both_formats_are_read() {
        check::<v2::Root>(fixtures::roots());
        check::<v2::SessionSpec>(fixtures::specs());
        check::<v2::Checkpoint>(fixtures::checkpoints());
        check::<v2::Screen>(fixtures::screens());
    }

    #[test]
    fn a_record_of_a_later_format_is_refused_by_number() {
        let later = Envelope { format: FORMAT + 1, record: v2::Screen::default() };
        let error = decode::<v2::Screen>(&rmp_serde::to_vec_named(&later).unwrap()).unwrap_err();
        assert!(error.to_string().contains(&format!("format {}", FORMAT + 1)), "{error}");
    }
}
