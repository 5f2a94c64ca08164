//! The arguments and fields in any message of protocol 2 decode to values or to an error. Values
//! survive being encoded again, and any result can be given to a client of either protocol.
#![no_main]

use cleat_proto::v2::{Done, Form, FrameReader, Invoke, Item, ToClient, ToDaemon};
use tokio_util::codec::Decoder;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let frame = &[&(bytes.len() as u32).to_be_bytes(), bytes].concat()[..];
    if let Ok(Some(Ok(ToDaemon::Invoke(invoke)))) = FrameReader::default().decode(&mut frame.into())
    {
        let _ = invoke.sandbox();
        if let Ok(call) = invoke.call() {
            assert_eq!(Invoke::new(1, &call, None, invoke.acknowledged).call(), Ok(call));
        }
    }
    match FrameReader::default().decode(&mut frame.into()) {
        Ok(Some(Ok(ToClient::Done(done)))) => {
            let Ok(result) = done.result() else { return };
            assert_eq!(Done::new(1, &result).result().as_ref(), Ok(&result));
            Form::V1.reply(1, result.clone());
            drop(result.map(|report| report.into_json()));
        }
        Ok(Some(Ok(ToClient::Item(item)))) => {
            let Ok(report) = item.report() else { return };
            assert_eq!(Item::new(1, "kind", &report).report(), Ok(report));
        }
        _ => {}
    }
});
