//! Frames: a big-endian `u32` length, then that many bytes of bincode.
//!
//! This is the only module that names bincode, which is unmaintained and may need replacing.

use std::io;
use std::marker::PhantomData;

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use crate::limits::MAX_FRAME;

/// Why a frame could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    /// The connection failed, or a frame passed the size limit.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The frame is not a message of this protocol.
    #[error("malformed message: {0}")]
    Malformed(String),
}

/// Reads frames that hold an `Incoming`, and writes frames that hold any message.
#[derive(Debug)]
pub struct Codec<Incoming> {
    frames: LengthDelimitedCodec,
    incoming: PhantomData<fn() -> Incoming>,
}

impl<Incoming> Default for Codec<Incoming> {
    fn default() -> Self {
        Self { frames: frames(), incoming: PhantomData }
    }
}

/// Splits a stream into frames.
pub(crate) fn frames() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec()
}

/// Without the limit, a bad length inside a frame aborts the process when it allocates.
fn format() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_FRAME>()
}

fn malformed(cause: impl ToString) -> CodecError {
    CodecError::Malformed(cause.to_string())
}

/// Appends the bincode of `value` to `bytes`.
pub(crate) fn encode_into(value: &impl Serialize, bytes: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, bytes, format())
        .expect("a Vec takes any write, and bincode can encode every type in this crate");
}

/// Decodes a value from the start of `bytes`, and says how many of them it took.
pub(crate) fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize), String> {
    bincode::serde::borrow_decode_from_slice(bytes, format()).map_err(|error| match error {
        // The text of a checked value's own error.
        bincode::error::DecodeError::OtherString(text) => text,
        other => format!("cannot be decoded ({other})"),
    })
}

/// Decodes a value that takes all of `bytes`. An error completes a sentence about that value.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match decode_prefix(bytes)? {
        (value, used) if used == bytes.len() => Ok(value),
        _ => Err("has bytes left over".into()),
    }
}

impl<Incoming: DeserializeOwned> Decoder for Codec<Incoming> {
    type Item = Incoming;
    type Error = CodecError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Incoming>, CodecError> {
        let Some(frame) = self.frames.decode(buffer)? else { return Ok(None) };
        decode(&frame).map(Some).map_err(malformed)
    }
}

impl<Incoming, Outgoing: Serialize> Encoder<Outgoing> for Codec<Incoming> {
    type Error = CodecError;

    fn encode(&mut self, message: Outgoing, buffer: &mut BytesMut) -> Result<(), CodecError> {
        let frame = bincode::serde::encode_to_vec(message, format()).map_err(malformed)?;
        Ok(self.frames.encode(Bytes::from(frame), buffer)?)
    }
}
