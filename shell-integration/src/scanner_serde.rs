//! The form in which serde writes and reads a [`Scanner`].
//!
//! Release 0.1.0 wrote this form, so the names and the order of the types, fields and variants here
//! are frozen. The scanner's own private names are free to change.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use crate::{ScanState, Scanner};

/// `B` is a borrowed byte string for writing, and an owned one for reading.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Scanner")]
struct FrozenScanner<B> {
    header: B,
    state: FrozenState<B>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "State")]
enum FrozenState<B> {
    Outside,
    Header(B),
    Fields { kind: u8, fields: B },
}

impl Serialize for Scanner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (header, state) = self.save();
        let state = match state {
            ScanState::Outside => FrozenState::Outside,
            ScanState::Header(held) => FrozenState::Header(Bytes::new(held)),
            ScanState::Fields { kind, fields } => {
                FrozenState::Fields { kind, fields: Bytes::new(fields) }
            }
        };
        FrozenScanner { header: Bytes::new(header), state }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Scanner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let frozen = FrozenScanner::<ByteBuf>::deserialize(deserializer)?;
        let state = match &frozen.state {
            FrozenState::Outside => ScanState::Outside,
            FrozenState::Header(held) => ScanState::Header(held),
            FrozenState::Fields { kind, fields } => ScanState::Fields { kind: *kind, fields },
        };
        Self::restore(&frozen.header, state)
            .ok_or_else(|| D::Error::custom("the scanner's header or state is damaged"))
    }
}
