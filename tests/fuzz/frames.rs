//! Any bytes decode to messages or to an error, and a message survives being encoded again.
#![no_main]

use bytes::BytesMut;
use cleat_proto::{Codec, ToClient, ToDaemon, v2};
use tokio_util::codec::{Decoder, Encoder};

macro_rules! check {
    ($message:ty, $bytes:expr) => {{
        let (mut codec, mut buffer) = (Codec::<$message>::default(), BytesMut::from($bytes));
        while let Ok(Some(message)) = codec.decode(&mut buffer) {
            let mut again = BytesMut::new();
            codec.encode(&message, &mut again).unwrap();
            assert_eq!(codec.decode(&mut again).unwrap(), Some(message));
        }
    }};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let framed = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    for bytes in [bytes, &framed] {
        check!(ToDaemon, bytes);
        check!(ToClient, bytes);
        check!(v2::ToDaemon, bytes);
        check!(v2::ToClient, bytes);
    }
});
