//! How one argument or result field is encoded.
//!
//! Most values are plain bincode. Enums are sent as their names and records as named fields, so
//! that both can grow.

use std::ffi::OsString;
use std::num::NonZeroU16;

use serde_bytes::ByteBuf;

use crate::limits::Pattern;
use crate::{
    Cells, CommandText, FileChanges, MaxChars, SessionId, SessionName, Size, Target, Timeout, codec,
};

/// Encoded values under their names.
pub type Fields = Vec<(String, ByteBuf)>;

/// Why bytes give no value.
#[derive(Debug)]
pub enum BadValue {
    /// They hold this name, which the enum does not have. A later release may have added it.
    UnknownName(String),
    /// They are damaged or out of range. The text completes a sentence about the value.
    Malformed(String),
}

/// A type that an argument or a result field can have.
pub trait Value: Sized {
    fn encode_into(&self, bytes: &mut Vec<u8>);

    fn decode(bytes: &[u8]) -> Result<Self, BadValue>;

    fn encode(&self) -> ByteBuf {
        let mut bytes = Vec::new();
        self.encode_into(&mut bytes);
        bytes.into()
    }
}

macro_rules! encoded_as_bincode {
    ($($type:ty),* $(,)?) => {$(
        impl Value for $type {
            fn encode_into(&self, bytes: &mut Vec<u8>) {
                codec::encode_into(self, bytes);
            }

            fn decode(bytes: &[u8]) -> Result<Self, BadValue> {
                codec::decode(bytes).map_err(BadValue::Malformed)
            }
        }
    )*};
}

encoded_as_bincode! {
    bool, i32, i64, u16, u32, u64, NonZeroU16, [u16; 2], String, OsString,
    Vec<u8>, Vec<u16>, Vec<i32>, Vec<String>, Vec<OsString>, Vec<(OsString, OsString)>,
    Cells, CommandText, MaxChars, Pattern, SessionId, SessionName, Size, Target, Timeout,
    Fields, Vec<Fields>,
}

/// As in bincode: a 0, or else a 1 and the value.
impl<T: Value> Value for Option<T> {
    fn encode_into(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.is_some().into());
        if let Some(value) = self {
            value.encode_into(bytes);
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, BadValue> {
        match bytes {
            [0] => Ok(None),
            [1, value @ ..] => T::decode(value).map(Some),
            _ => Err(BadValue::Malformed("is not an optional value".into())),
        }
    }
}

impl Value for FileChanges {
    fn encode_into(&self, bytes: &mut Vec<u8>) {
        let fields: Fields = vec![
            ("created".into(), self.created.encode()),
            ("modified".into(), self.modified.encode()),
            ("deleted".into(), self.deleted.encode()),
            ("truncated".into(), self.truncated.encode()),
        ];
        fields.encode_into(bytes);
    }

    fn decode(bytes: &[u8]) -> Result<Self, BadValue> {
        let mut changes = Self::default();
        for (name, value) in Fields::decode(bytes)? {
            match name.as_str() {
                "created" => changes.created = Value::decode(&value)?,
                "modified" => changes.modified = Value::decode(&value)?,
                "deleted" => changes.deleted = Value::decode(&value)?,
                "truncated" => changes.truncated = Value::decode(&value)?,
                _ => {}
            }
        }
        Ok(changes)
    }
}
