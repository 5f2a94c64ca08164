//! Frames: a big-endian `u32` length, then that many bytes of bincode.
//!
//! This is the only module that names bincode, which is unmaintained and may need replacing.

use std::io;
use std::marker::PhantomData;

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

/// Room for the largest result: four million characters, twice over when `exact` is set.
const MAX_FRAME: usize = 48 << 20;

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
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec();
        Self { frames, incoming: PhantomData }
    }
}

/// Without the limit, a bad length inside a frame aborts the process when it allocates.
fn format() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_FRAME>()
}

fn malformed(cause: impl ToString) -> CodecError {
    CodecError::Malformed(cause.to_string())
}

impl<Incoming: DeserializeOwned> Decoder for Codec<Incoming> {
    type Item = Incoming;
    type Error = CodecError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Incoming>, CodecError> {
        let Some(frame) = self.frames.decode(buffer)? else { return Ok(None) };
        let (message, used) =
            bincode::serde::borrow_decode_from_slice(&frame, format()).map_err(malformed)?;
        if used != frame.len() {
            return Err(malformed("bytes are left over"));
        }
        Ok(Some(message))
    }
}

impl<Incoming, Outgoing: Serialize> Encoder<Outgoing> for Codec<Incoming> {
    type Error = CodecError;

    fn encode(&mut self, message: Outgoing, buffer: &mut BytesMut) -> Result<(), CodecError> {
        let frame = bincode::serde::encode_to_vec(message, format()).map_err(malformed)?;
        Ok(self.frames.encode(Bytes::from(frame), buffer)?)
    }
}
