//! `cleatctl log --cast`, which writes version 2 of asciinema's format.

use std::io::{self, Write};
use std::ops::ControlFlow;

use cleat_proto::Size;
use cleat_proto::v2::{Log, Refusal, Report};
use serde_json::json;

use super::history::CommandOnDisk;
use super::{CallContext, stream};
use crate::engine::text::{Gap, Splitter};
use crate::store::{Part, StoredCommand};

pub async fn carry_out(context: &CallContext, log: Log) -> Result<Report, Refusal> {
    let found = CommandOnDisk::find_any(context, &log.session, log.command_id).await?;
    // A retry starts again, and its client drops as much as it has had.
    context.replies.output(Vec::new(), Some(0)).await;
    stream::from_thread(context, move |out| write(&found, out)).await?;
    Ok(Report::default())
}

fn write(command: &StoredCommand, out: &mut dyn Write) -> io::Result<()> {
    let StoredCommand { entry, timing, .. } = command;
    let header = json!({
        "version": 2,
        "width": entry.cols,
        "height": timing.rows.unwrap_or(Size::default().rows.get()),
        "timestamp": timing.started_ms / 1000,
        "command": timing.command,
        "env": {"TERM": "xterm-256color"},
    });
    writeln!(out, "{header}")?;

    let mut cast = Cast { out, started_ms: timing.started_ms, elapsed_ms: 0 };
    let (mut offset, mut times) = (entry.range.start, timing.times.iter().peekable());
    let (mut splitter, mut written) = (Splitter::default(), Ok(()));
    command.select(std::slice::from_ref(&entry.range)).read(|part| {
        let (mut bytes, missing) = match part {
            Part::Bytes(bytes) => (bytes, 0),
            Part::Gap(gap) => (&[][..], gap.bytes),
            Part::Break => return ControlFlow::Continue(()),
        };
        if missing > 0 {
            written = cast.show(format!("\r\n{}\r\n", Gap::note_for(missing)).as_bytes());
            offset += missing;
        }
        while !bytes.is_empty() && written.is_ok() {
            while let Some((_, time_ms)) = times.next_if(|(from, _)| *from <= offset) {
                cast.advance_to(*time_ms);
            }
            let until = times.peek().map_or(u64::MAX, |(from, _)| from - offset);
            let (now, later) = bytes.split_at(until.min(bytes.len() as u64) as usize);
            let mut both_streams = Vec::new();
            splitter.split(now, |_, piece| both_streams.extend_from_slice(piece));
            written = cast.show(&both_streams);
            (bytes, offset) = (later, offset + now.len() as u64);
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    written?;
    // An empty event keeps the pause between the last output and the end.
    timing.ended_ms.map_or(Ok(()), |ended_ms| {
        cast.advance_to(ended_ms);
        cast.show(b"")
    })
}

struct Cast<'a> {
    out: &'a mut dyn Write,
    started_ms: u64,
    elapsed_ms: u64,
}

impl Cast<'_> {
    /// The system's clock can be set back, and a cast's cannot.
    fn advance_to(&mut self, time_ms: u64) {
        self.elapsed_ms = self.elapsed_ms.max(time_ms.saturating_sub(self.started_ms));
    }

    fn show(&mut self, bytes: &[u8]) -> io::Result<()> {
        let seconds = self.elapsed_ms as f64 / 1000.0;
        writeln!(self.out, "{}", json!([seconds, "o", String::from_utf8_lossy(bytes)]))
    }
}
