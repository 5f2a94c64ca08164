//! Completes a result with the parts that take time: text from the log, a picture of the screen,
//! changed files and ports. The session's task only selects them, and the call's task does the
//! rest.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cleat_proto::v2::{Field, ReadOutput, Refusal, Report, field};
use cleat_proto::{FileChanges, MaxChars};
use regex::Regex;
use rustix::process::Pid;
use tokio::sync::oneshot;

use super::{offload, patterns};
use crate::engine::text::{
    self, CancelOnDrop, Cancellation, Digest, Excerpt, LineCount, Numbering, Pager, Renderer, Sink,
};
use crate::engine::{Answer, Extract, Picture, Text};
use crate::os::inspect::{TerminalProcesses, ports, processes};
use crate::store::{Part, Selection};

/// How long a shell's directory, which may be on a hung mount, is waited for.
const DIRECTORY_TIME: Duration = Duration::from_secs(1);

/// Feeds `selection` to `renderer`, until its sink is satisfied.
pub fn render<S: Sink>(selection: &mut Selection, renderer: &mut Renderer<S>) {
    selection.read(|part| {
        match part {
            Part::Bytes(bytes) => renderer.feed(bytes),
            Part::Gap(gap) => renderer.gap(gap),
            Part::Break => renderer.separate(),
        }
        if renderer.sink().is_satisfied() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
}

/// The directory of a `shell` that was in the `known` one when its command began.
pub async fn current_directory(shell: Pid, known: &Path) -> PathBuf {
    let earlier = known.to_owned();
    let found =
        offload::run_within(DIRECTORY_TIME, move || processes::new_directory(shell, &earlier));
    found.await.flatten().unwrap_or_else(|| known.into())
}

/// Parts of a log, and how to render them.
struct Source {
    selection: Selection,
    cols: u16,
    in_alternate_screen: bool,
}

impl Source {
    fn render<S: Sink>(&mut self, sink: S) -> S {
        let mut renderer = Renderer::new(sink, self.cols);
        if self.in_alternate_screen {
            renderer.start_in_alternate_screen();
        }
        render(&mut self.selection, &mut renderer);
        renderer.finish()
    }

    /// Renders all of it into `sink`, on another thread if it has to come from the disk.
    async fn into_sink<S: Sink + Send + 'static>(mut self, sink: S) -> Result<S, Refusal> {
        offload::run_if(self.selection.blocks(), move || self.render(sink)).await
    }
}

/// A result's [`Text`], with its parts of the log selected.
enum Body {
    Captured(Excerpt),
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
            reading,
        }
    }

    pub async fn complete(mut self) -> Result<Report, Refusal> {
        self.add_text().await?;
        let Self { mut report, picture, files, listeners, busy_shell, .. } = self;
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
            let Excerpt { text, is_cut, totals } = self.read_body(body, id).await?;
            cut_from = is_cut.then_some(totals);
            self.report.0.insert(0, if is_own { Field::Stdout(text) } else { Field::Output(text) });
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

    async fn read_body(&mut self, body: Body, id: u64) -> Result<Excerpt, Refusal> {
        match body {
            Body::Captured(excerpt) => Ok(excerpt),
            Body::Recalled(source, max_chars) => {
                let digest = source.into_sink(Digest::new(max_chars.get())).await?;
                Ok(digest.finish(Numbering::Command { id, lines_before: 0 }))
            }
            Body::Unread { source, continues, max_chars } => {
                self.command = continues.as_ref().map(|(id, _)| *id).or(self.command);
                let digest = source.into_sink(Digest::new(max_chars.get())).await?;
                // Line numbers appear only in cut text, so only that pays for counting earlier
                // lines.
                let numbering = match continues.filter(|_| digest.overflows()) {
                    Some((id, earlier)) => {
                        earlier.into_sink(LineCount::default()).await?.numbering_after(id)
                    }
                    None => Numbering::None,
                };
                Ok(digest.finish(numbering))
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

/// The lines of command `id` that `page` asks for.
fn page_of(
    mut source: Source,
    id: u64,
    page: &ReadOutput,
    grep: Option<Regex>,
    cancellation: Cancellation,
) -> Excerpt {
    let first = match page.from_line.unwrap_or(1) {
        back @ ..0 => {
            (source.render(LineCount::default()).last_line + 1).saturating_sub(back.unsigned_abs())
        }
        first => first.unsigned_abs(),
    }
    .max(1);
    // Lines that grep finds carry their own numbers.
    let numbering = if grep.is_some() {
        Numbering::None
    } else {
        Numbering::Command { id, lines_before: first - 1 }
    };
    let limit = page.max_chars.get();
    let digest =
        if page.from_line.is_some() { Digest::for_page(limit) } else { Digest::new(limit) };
    let pager = Pager::new(digest, first, page.lines.unwrap_or(u64::MAX), grep);
    let pager = pager.with_context(page.context as usize).stop_on(cancellation);
    source.render(pager).into_inner().finish(numbering)
}

/// The output of command `id` without any clean-up.
fn exact_text(mut selection: Selection, id: u64, max_chars: MaxChars) -> Excerpt {
    let (mut digest, mut held_return) = (Digest::untrimmed(max_chars.get()), false);
    selection.read(|part| {
        match part {
            Part::Bytes(bytes) => text::exact(bytes, &mut held_return, &mut digest),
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
