//! Frames in the format of [`crate::Codec`], for a connection that outlives one bad message.
//!
//! A [`Frame`] is encoded before it is queued, so its sender learns at once that it is too large.
//! A [`FrameReader`] reports a message that it cannot decode, and goes on to the next.

use std::io;
use std::marker::PhantomData;

use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use super::{Form, ToClient, ToDaemon};
use crate::codec;
use crate::limits::MAX_FRAME;

const LENGTH_BYTES: usize = size_of::<u32>();

/// An encoded message with its length, ready to be written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame(Vec<u8>);

/// A message does not fit in a frame. The text completes a sentence about that message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is {0} bytes, and the limit is {limit} MiB", limit = MAX_FRAME >> 20)]
pub struct TooLarge(usize);

impl Frame {
    /// Encodes a message of either protocol.
    pub fn new(message: &impl Serialize) -> Result<Self, TooLarge> {
        let mut bytes = vec![0; LENGTH_BYTES];
        codec::encode_into(message, &mut bytes);
        let length = bytes.len() - LENGTH_BYTES;
        if length > MAX_FRAME {
            return Err(TooLarge(length));
        }
        bytes[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
        Ok(Self(bytes))
    }

    /// The bytes to write.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A frame that holds no message which this release can read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Undecodable {
    /// The call that it leaves without a result, and that call's form. There is none if it is a
    /// kind of message that can be skipped.
    pub call: Option<(u64, Form)>,
    /// What is wrong. It completes a sentence about the message.
    pub cause: String,
}

/// [`ToDaemon`] or [`ToClient`].
pub trait Message: DeserializeOwned {
    /// The form of the call that is lost if the variant with this index cannot be decoded.
    fn form_of_variant(index: u32) -> Option<Form>;
}

impl Message for ToDaemon {
    fn form_of_variant(index: u32) -> Option<Form> {
        match index {
            // `Call` and `Again`.
            1 | 4 => Some(Form::V1),
            // `Invoke`.
            5 => Some(Form::V2),
            _ => None,
        }
    }
}

impl Message for ToClient {
    fn form_of_variant(index: u32) -> Option<Form> {
        match index {
            // `Reply`, `Output` and `Notice`.
            0..=2 => Some(Form::V1),
            // `Done` and `Item`.
            4 | 5 => Some(Form::V2),
            _ => None,
        }
    }
}

/// Reads frames that hold an `M`. Only a frame past the size limit ends the stream with an error.
#[derive(Debug)]
pub struct FrameReader<M> {
    frames: LengthDelimitedCodec,
    message: PhantomData<fn() -> M>,
}

impl<M> Default for FrameReader<M> {
    fn default() -> Self {
        Self { frames: codec::frames(), message: PhantomData }
    }
}

impl<M: Message> Decoder for FrameReader<M> {
    type Item = Result<M, Undecodable>;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        let Some(frame) = self.frames.decode(buffer)? else { return Ok(None) };
        Ok(Some(codec::decode(&frame).map_err(|cause| {
            let start = codec::decode_prefix::<(u32, u64)>(&frame).ok();
            let call = start.and_then(|((variant, sequence), _)| {
                Some((sequence, M::form_of_variant(variant)?))
            });
            Undecodable { call, cause }
        })))
    }
}
