//! The first eight bytes that each side sends: `cleat\0` and a big-endian protocol version.
//!
//! These bytes never change, so any two releases can tell what the other is. A daemon serves
//! every version up to its own.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The newest protocol that this release speaks.
pub const PROTOCOL: u16 = crate::v2::PROTOCOL;

const MAGIC: &[u8; 6] = b"cleat\0";

/// The opening bytes of a side that speaks `protocol`.
pub fn greeting(protocol: u16) -> [u8; 8] {
    let mut bytes = [0; 8];
    bytes[..6].copy_from_slice(MAGIC);
    bytes[6..].copy_from_slice(&protocol.to_be_bytes());
    bytes
}

/// Greets the peer and returns the newest protocol that it speaks.
pub async fn exchange(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<u16> {
    stream.write_all(&greeting(PROTOCOL)).await?;
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes).await?;
    if !bytes.starts_with(MAGIC) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the peer is not cleat"));
    }
    Ok(u16::from_be_bytes([bytes[6], bytes[7]]))
}
