//! Completes a result with the parts that take time: text from the log, a picture of the screen,
//! changed files and ports. The session's task only selects them, and the call's task does the
//! rest.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use cleat_proto::v2::{Field, ReadOutput, Refusal, Report, field};
use cleat_proto::{FileChanges, MaxChars};
use regex::Regex;
use rustix::process::Pid;
use tokio::sync::oneshot;

use super::{offload, patterns};
use crate::engine::text::{
    self, CancelOnDrop, Cancellation, Digest, Excerpt, LineCount, LogReader, Numbering, Pager,
    Sink, SplitRenderer, Splitter, Stream, share_limit,
};
use crate::engine::{Answer, Extract, Picture, Text};
use crate::os::inspect::{RunningCommand, TerminalProcesses, ports, processes};
use crate::store::{Part, Selection};

/// How long a look at a process is waited for. It can hang with the process, or with a mount.
const INSPECTION_TIME: Duration = Duration::from_secs(1);

/// Feeds `selection` to `reader`, until that is satisfied.
pub fn render(selection: &mut Selection, reader: &mut impl LogReader) {
    selection.read(|part| {
        match part {
            Part::Bytes(bytes) => reader.feed(bytes),
            Part::Gap(gap) => reader.gap(gap),
            Part::Break => reader.separate(),
        }
        if reader.is_satisfied() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
}

/// The directory of a `shell` that was in the `known` one when its command began.
pub async fn current_directory(shell: Pid, known: &Path) -> PathBuf {
    let earlier = known.to_owned();
    let found =
        offload::run_within(INSPECTION_TIME, move || processes::new_directory(shell, &earlier));
    found.await.flatten().unwrap_or_else(|| known.into())
}

/// One sentence on what `command` is doing, if that can be found out.
pub async fn activity(command: RunningCommand) -> Option<String> {
    offload::run_within(INSPECTION_TIME, || command.describe()).await.flatten()
}

/// Parts of a log, and how to render them.
struct Source {
    selection: Selection,
    cols: u16,
    in_alternate_screen: bool,
}

impl Source {
    /// Renders stdout and stderr into their `sinks`.
    fn render<S: Sink>(&mut self, sinks: [S; 2]) -> [S; 2] {
        let mut renderer = SplitRenderer::new(sinks, self.cols);
        if self.in_alternate_screen {
            renderer.start_in_alternate_screen();
        }
        render(&mut self.selection, &mut renderer);
        renderer.finish()
    }

    /// The same, on another thread if it has to come from the disk.
    async fn into_sinks<S: Sink + Send + 'static>(
        mut self,
        sinks: [S; 2],
    ) -> Result<[S; 2], Refusal> {
        offload::run_if(self.selection.blocks(), move || self.render(sinks)).await
    }
}

/// A result's [`Text`], with its parts of the log selected.
enum Body {
    Captured([Excerpt; 2]),
    Recalled(Source, MaxChars),
    Unread { source: Source, continues: Option<(u64, Source)>, max_chars: MaxChars },
    Stored(Source, ReadOutput),
}

/// A result whose text has been selected but not read. Dropping it stops the reading.
pub struct Draft {
    report: Report,
    command: Option<u64>,
    body: Option<Body>,
    exact: Option<(Selection, MaxChars)>,
    picture: Option<Picture>,
    /// Where the list of changed files comes from.
    pub files: Option<oneshot::Receiver<FileChanges>>,
    /// The processes whose listening ports are to be given.
    pub listeners: Option<TerminalProcesses>,
    /// The shell whose directory may no longer be the one in the report.
    pub busy_shell: Option<Pid>,
    /// The command whose activity is to be given.
    pub stalled: Option<RunningCommand>,
    reading: CancelOnDrop,
}

impl Draft {
    /// The draft of `answer`, whose parts of the log `select` gives.
    pub fn new(answer: Answer, mut select: impl FnMut(&[Range<u64>]) -> Selection) -> Self {
        let reading = CancelOnDrop::default();
        let mut source = |Extract { ranges, cols, in_alternate_screen, .. }| {
            let mut selection = select(&ranges);
            selection.stop_on(reading.flag());
            Source { selection, cols, in_alternate_screen }
        };
        let body = answer.text.map(|text| match text {
            Text::Captured(excerpt) => Body::Captured(excerpt),
            Text::Recalled(extract, max_chars) => Body::Recalled(source(extract), max_chars),
            Text::Unread { extract, continues, max_chars } => {
                let continues = continues.map(|(id, earlier)| (id, source(earlier)));
                Body::Unread { source: source(extract), continues, max_chars }
            }
            Text::Stored(extract, page) => Body::Stored(source(extract), page),
        });
        let exact = answer.exact.map(|(extract, max_chars)| (source(extract).selection, max_chars));
        let Answer { report, command, picture, .. } = answer;
        Self {
            report,
            command,
            body,
            exact,
            picture,
            files: None,
            listeners: None,
            busy_shell: None,
            stalled: None,
            reading,
        }
    }

    /// Gives the whole result. The future is large, and without its box every call would hold that
    /// much memory while it waited for its turn.
    pub fn complete(self) -> Pin<Box<impl Future<Output = Result<Report, Refusal>>>> {
        Box::pin(self.add_slow_parts())
    }

    async fn add_slow_parts(mut self) -> Result<Report, Refusal> {
        self.add_text().await?;
        let Self { mut report, picture, files, listeners, busy_shell, stalled, .. } = self;
        if let Some(command) = stalled {
            report.0.extend(activity(command).await.map(Field::Activity));
        }
        for field in &mut report.0 {
            if let (Field::Cwd(known), Some(shell)) = (field, busy_shell) {
                *known = current_directory(shell, known.as_ref()).await.to_string_lossy().into();
            }
        }
        if let Some(picture) = picture {
            let png = offload::run(move || picture.png()).await?;
            report.push(Field::Png(
                png.map_err(|error| format!("Cannot draw the screen: {error}."))?,
            ));
        }
        if let Some(files) = files {
            report.0.extend(files.await.map(Field::FilesChanged));
        }
        if let Some(listeners) = listeners
            && !listeners.list_without_full_scan().is_some_and(|all| ports::plainly_none(&all))
        {
            let ports = offload::run(move || ports::of(&listeners.list())).await?;
            report.0.extend((!ports.is_empty()).then_some(Field::Ports(ports)));
        }
        Ok(report)
    }

    /// Adds the output, and its full size if it had to be cut.
    async fn add_text(&mut self) -> Result<(), Refusal> {
        let id = self.command.unwrap_or_default();
        let mut cut_from = None;
        if let Some(body) = self.body.take() {
            let is_own = matches!(body, Body::Captured(_) | Body::Recalled(..));
            let [stdout, stderr] = self.read_body(body, id).await?;
            let totals = (stdout.totals.0 + stderr.totals.0, stdout.totals.1 + stderr.totals.1);
            cut_from = (stdout.is_cut || stderr.is_cut).then_some(totals);
            let first =
                if is_own { Field::Stdout(stdout.text) } else { Field::Output(stdout.text) };
            let second = (!stderr.text.is_empty()).then_some(Field::Stderr(stderr.text));
            self.report.0.splice(..0, [first].into_iter().chain(second));
        }
        if let Some((selection, max_chars)) = self.exact.take() {
            let excerpt =
                offload::run_if(selection.blocks(), move || exact_text(selection, id, max_chars))
                    .await?;
            cut_from = cut_from.or(excerpt.is_cut.then_some(excerpt.totals));
            self.report.push(Field::StdoutExact(excerpt.text));
        }
        if let Some((total_lines, total_bytes)) = cut_from {
            if field!(self.report, CommandId).is_none() {
                self.report.0.extend(self.command.map(Field::CommandId));
            }
            self.report.push_truncated(total_lines, total_bytes);
        }
        Ok(())
    }

    async fn read_body(&mut self, body: Body, id: u64) -> Result<[Excerpt; 2], Refusal> {
        match body {
            Body::Captured(excerpts) => Ok(excerpts),
            Body::Recalled(source, max_chars) => {
                let digests = source.into_sinks(Digest::pair(max_chars.get())).await?;
                let numbering = Numbering::Command { id, lines_before: 0 };
                Ok(share_limit(digests, [numbering; 2], max_chars.get()))
            }
            Body::Unread { source, continues, max_chars } => {
                self.command = continues.as_ref().map(|(id, _)| *id).or(self.command);
                let limit = max_chars.get();
                let digests = source.into_sinks(Digest::pair(limit)).await?;
                // Line numbers appear only in cut text, so only that pays for counting earlier
                // lines.
                let is_cut = digests[0].length().saturating_add(digests[1].length()) > limit;
                let numberings = match continues.filter(|_| is_cut) {
                    Some((id, earlier)) => {
                        let counts: [LineCount; 2] = earlier.into_sinks(Default::default()).await?;
                        counts.map(|count| count.numbering_after(id))
                    }
                    None => [Numbering::None; 2],
                };
                Ok(share_limit(digests, numberings, limit))
            }
            Body::Stored(source, page) => {
                let is_slow = source.selection.blocks() || page.grep.is_some();
                let cancellation = self.reading.flag();
                let grep = patterns::compile("grep", page.grep.as_deref()).await?;
                let read = move || {
                    let regex = grep.as_ref().map(|grep| grep.regex.clone());
                    page_of(source, id, &page, regex, cancellation)
                };
                offload::run_if(is_slow, read).await
            }
        }
    }
}

/// The lines of command `id` that `page` asks for. Each stream has its own numbers.
fn page_of(
    mut source: Source,
    id: u64,
    page: &ReadOutput,
    grep: Option<Regex>,
    cancellation: Cancellation,
) -> [Excerpt; 2] {
    let firsts = match page.from_line.unwrap_or(1) {
        back @ ..0 => source
            .render::<LineCount>(Default::default())
            .map(|count| (count.last_line + 1).saturating_sub(back.unsigned_abs()).max(1)),
        first => [first.unsigned_abs(); 2],
    };
    // Lines that grep finds carry their own numbers.
    let numberings = firsts.map(|first| match grep {
        Some(_) => Numbering::None,
        None => Numbering::Command { id, lines_before: first - 1 },
    });
    let limit = page.max_chars.get();
    let pagers = firsts.map(|first| {
        let digest =
            if page.from_line.is_some() { Digest::for_page(limit) } else { Digest::new(limit) };
        let pager = Pager::new(digest, first, page.lines.unwrap_or(u64::MAX), grep.clone());
        pager.with_context(page.context as usize).stop_on(cancellation.clone())
    });
    share_limit(source.render(pagers).map(Pager::into_inner), numberings, limit)
}

/// The stdout of command `id` without any clean-up.
fn exact_text(mut selection: Selection, id: u64, max_chars: MaxChars) -> Excerpt {
    let (mut digest, mut held_return) = (Digest::untrimmed(max_chars.get()), false);
    let mut splitter = Splitter::default();
    selection.read(|part| {
        match part {
            Part::Bytes(bytes) => splitter.split(bytes, |stream, bytes| {
                if stream == Stream::Stdout {
                    text::exact(bytes, &mut held_return, &mut digest);
                }
            }),
            Part::Gap(gap) => digest.gap(gap),
            Part::Break => {}
        }
        ControlFlow::Continue(())
    });
    if held_return {
        digest.text("\r");
    }
    digest.finish(Numbering::Command { id, lines_before: 0 })
}
