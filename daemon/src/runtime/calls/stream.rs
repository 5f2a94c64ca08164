//! Streams a command's output to a client, from the log and at the client's own pace.

use std::io::{self, BufWriter, Write};
use std::ops::{ControlFlow, Range};

use cleat_proto::Style;
use cleat_proto::v2::{Refusal, Report};
use tokio::sync::{mpsc, watch};

use super::CallContext;
use crate::engine::SessionCall;
use crate::engine::escape::Framer;
use crate::engine::text::{Gap, Renderer};
use crate::runtime::handle::{Extras, Message, StreamProgress};
use crate::runtime::registry::SessionEntry;
use crate::runtime::{offload, refusals};
use crate::store::{Part, Selection};

/// The most of the log that is read at once.
const SLICE: u64 = 256 << 10;

/// Makes `call`, and sends its command's output to the client before the result.
pub async fn follow(
    context: &CallContext,
    session: &SessionEntry,
    call: SessionCall,
    style: Style,
) -> Result<Report, Refusal> {
    let (range, ranges) = watch::channel(None);
    let stream = Some(StreamProgress { range, replies: context.replies.clone() });
    let extras = Extras { stream, ..Extras::default() };
    let select =
        async |range| session.handle.request(|answer| Message::Select(range, answer)).await;
    let (result, copied) = tokio::join!(
        context.call_with(session, call, extras),
        copy(context, select, ranges, style)
    );
    result.and_then(|report| copied.map(|()| report))
}

/// Sends the output in the latest of `ranges` as it grows. `select` gives part of it, and the
/// terminal's width.
pub async fn copy(
    CallContext { replies, retry, .. }: &CallContext,
    select: impl AsyncFn(Range<u64>) -> Result<(Selection, u16), Refusal>,
    mut ranges: watch::Receiver<Option<Range<u64>>>,
    style: Style,
) -> Result<(), Refusal> {
    let mut position = retry.and_then(|retry| retry.mark);
    let mut formatter: Option<Box<Formatter>> = None;
    while ranges.changed().await.is_ok() {
        let Some(range) = ranges.borrow_and_update().clone() else { continue };
        if position.is_none() {
            // Tells the client that its command has started.
            replies.output(Vec::new(), Some(range.start)).await;
        }
        let start = position.get_or_insert(range.start);
        while *start < range.end {
            let slice = *start..range.end.min(*start + SLICE);
            *start = slice.end;
            let (mut selection, cols) = select(slice).await?;
            let mut taken =
                formatter.take().unwrap_or_else(|| Box::new(Formatter::new(style, cols)));
            let ((mut bytes, open_line), returned) =
                offload::run_if(selection.blocks(), move || (taken.format(&mut selection), taken))
                    .await?;
            formatter = Some(returned);
            // A retry can go on from the start of any line.
            let line_start = memchr::memrchr(b'\n', &bytes).zip(open_line);
            let rest = line_start.map_or(Vec::new(), |(at, _)| bytes.split_off(at + 1));
            replies.output(bytes, line_start.map(|(_, open_line)| *start - open_line)).await;
            if !rest.is_empty() {
                replies.output(rest, None).await;
            }
        }
    }
    if let Some(formatter) = formatter {
        replies.output(formatter.finish(), None).await;
    }
    Ok(())
}

/// Sends the client what `work` writes on another thread, which waits whenever the client does.
pub async fn from_thread(
    context: &CallContext,
    work: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<(), Refusal> {
    let (sender, mut chunks) = mpsc::channel(2);
    let write = offload::run(move || {
        let mut writer = BufWriter::with_capacity(64 << 10, ChunkSender(sender));
        work(&mut writer).and_then(|()| writer.flush())
    });
    let send = async {
        while let Some(chunk) = chunks.recv().await {
            context.replies.output(chunk, None).await;
        }
    };
    tokio::join!(write, send).0?.map_err(refusals::from_error)
}

struct ChunkSender(mpsc::Sender<Vec<u8>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(bytes.into()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Turns slices of the log, which can end anywhere, into what the client asked for.
struct Formatter {
    framer: Framer,
    /// Absent when the client wants the escape codes.
    renderer: Option<Renderer<String>>,
    /// How many bytes have been found missing since the last that were there.
    missing: u64,
}

impl Formatter {
    fn new(style: Style, cols: u16) -> Self {
        let renderer = (style == Style::Plain).then(|| Renderer::new(String::new(), cols));
        Self { framer: Framer::default(), renderer, missing: 0 }
    }

    /// The bytes to send and, if a line ended in the slice, how much of the slice came after that.
    fn format(&mut self, selection: &mut Selection) -> (Vec<u8>, Option<u64>) {
        let mut raw = Vec::new();
        selection.read(|part| {
            match part {
                Part::Gap(gap) => self.missing += gap.bytes,
                Part::Bytes([]) | Part::Break => {}
                Part::Bytes(bytes) => {
                    raw.extend(self.take_gap_note());
                    raw.extend_from_slice(bytes);
                }
            }
            ControlFlow::Continue(())
        });
        let open_line =
            memchr::memrchr(b'\n', &raw).map(|at| (raw.len() - at - 1) as u64 + self.missing);
        let Some(renderer) = &mut self.renderer else { return (raw, open_line) };
        self.framer.push(&raw, |whole| renderer.feed(whole));
        renderer.commit_lines();
        (std::mem::take(renderer.sink()).into_bytes(), open_line)
    }

    /// The line that stands for the missing output so far. A gap can span many slices.
    fn take_gap_note(&mut self) -> Vec<u8> {
        match std::mem::take(&mut self.missing) {
            0 => Vec::new(),
            bytes => format!("\r\n{}\r\n", Gap::note_for(bytes)).into(),
        }
    }

    fn finish(mut self) -> Vec<u8> {
        let note = self.take_gap_note();
        let Some(mut renderer) = self.renderer else { return note };
        renderer.feed(&self.framer.take_rest());
        renderer.feed(&note);
        renderer.finish().into_bytes()
    }
}
