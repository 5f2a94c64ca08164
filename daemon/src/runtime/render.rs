//! Completes a result with the parts that take time: text from the log, and changed files.

use std::ops::ControlFlow;

use cleat_proto::v2::{Field, Refusal, Report, field};
use cleat_proto::{FileChanges, MaxChars, Page};
use regex::Regex;
use tokio::sync::oneshot;

use super::offload;
use crate::engine::text::{self, Digest, Excerpt, LineCount, Numbering, Pager, Renderer, Sink};
use crate::engine::{Answer, Extract, Picture, Text};
use crate::os::inspect::{TerminalProcesses, ports};
use crate::store::{History, Part, Selection};

/// Parts of a log, and how to render them.
struct Source {
    selection: Selection,
    cols: u16,
    in_alternate_screen: bool,
}

impl Source {
    fn new(extract: &Extract, history: &mut History) -> Self {
        Self {
            selection: history.select(&extract.ranges),
            cols: extract.cols,
            in_alternate_screen: extract.in_alternate_screen,
        }
    }

    fn render<S: Sink>(&mut self, sink: S) -> S {
        let mut renderer = Renderer::new(sink, self.cols);
        if self.in_alternate_screen {
            renderer.start_in_alternate_screen();
        }
        render(&mut self.selection, &mut renderer);
        renderer.finish()
    }
}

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

/// Compiles a regex that a client gave as `argument`. That can take seconds, so it must not be done
/// on the daemon's own thread.
pub fn compile(argument: &str, pattern: &str) -> Result<Regex, Refusal> {
    let regex = regex::RegexBuilder::new(pattern).multi_line(true).build();
    regex.map_err(|error| Refusal::Other(format!("`{argument}` is not a valid regex: {error}")))
}

enum Body {
    Captured(Excerpt),
    Recalled(Source, MaxChars),
    Unread { source: Source, continues: Option<(u64, Source)>, max_chars: MaxChars },
    Stored(Source, Page),
}

/// A result whose text has been selected but not read.
pub struct Draft {
    report: Report,
    command: Option<u64>,
    body: Option<Body>,
    exact: Option<(Selection, MaxChars)>,
    picture: Option<Picture>,
    files: Option<oneshot::Receiver<FileChanges>>,
    /// The processes whose listening ports are to be given.
    listeners: Option<TerminalProcesses>,
}

impl Draft {
    pub fn new(
        answer: Answer,
        history: &mut History,
        files: Option<oneshot::Receiver<FileChanges>>,
        listeners: Option<TerminalProcesses>,
    ) -> Self {
        let body = answer.text.map(|text| match text {
            Text::Captured(excerpt) => Body::Captured(excerpt),
            Text::Recalled(extract, max_chars) => {
                Body::Recalled(Source::new(&extract, history), max_chars)
            }
            Text::Unread { extract, continues, max_chars } => {
                let continues = continues.map(|(id, earlier)| (id, Source::new(&earlier, history)));
                Body::Unread { source: Source::new(&extract, history), continues, max_chars }
            }
            Text::Stored(extract, page) => Body::Stored(Source::new(&extract, history), page),
        });
        let exact =
            answer.exact.map(|(extract, max_chars)| (history.select(&extract.ranges), max_chars));
        Self {
            report: answer.report.into(),
            command: answer.command,
            body,
            exact,
            picture: answer.picture,
            files,
            listeners,
        }
    }

    pub async fn complete(self) -> Result<Report, Refusal> {
        let Self { mut report, mut command, body, exact, picture, files, listeners } = self;
        let id = command.unwrap_or_default();
        let mut cut_from = None;
        if let Some(body) = body {
            let as_field = if matches!(body, Body::Captured(_) | Body::Recalled(..)) {
                Field::Stdout
            } else {
                Field::Output
            };
            let excerpt = match body {
                Body::Captured(excerpt) => excerpt,
                Body::Recalled(mut source, max_chars) => {
                    let digest = offload::run_if(source.selection.blocks(), move || {
                        source.render(Digest::new(max_chars.get()))
                    });
                    digest.await?.finish(Numbering::Command { id, lines_before: 0 })
                }
                Body::Unread { source, continues, max_chars } => {
                    command = continues.as_ref().map(|(id, _)| *id).or(command);
                    unread(source, continues, max_chars).await?
                }
                Body::Stored(source, page) => {
                    // A client's regex can take any time.
                    offload::run_if(source.selection.blocks() || page.grep.is_some(), move || {
                        stored(source, id, &page)
                    })
                    .await??
                }
            };
            cut_from = excerpt.cut_from;
            report.0.insert(0, as_field(excerpt.text));
        }
        if let Some((selection, max_chars)) = exact {
            let excerpt =
                offload::run_if(selection.blocks(), move || exact_text(selection, id, max_chars))
                    .await?;
            cut_from = cut_from.or(excerpt.cut_from);
            report.push(Field::StdoutExact(excerpt.text));
        }
        if let Some((total_lines, total_bytes)) = cut_from {
            if field!(report, CommandId).is_none() {
                report.0.extend(command.map(Field::CommandId));
            }
            report.push_truncated(total_lines, total_bytes);
        }
        if let Some(picture) = picture {
            let png = offload::run(move || picture.png()).await?;
            report.push(Field::Png(
                png.map_err(|error| Refusal::Other(format!("Cannot draw the screen: {error}.")))?,
            ));
        }
        if let Some(files) = files {
            report.0.extend(files.await.map(Field::FilesChanged));
        }
        if let Some(listeners) = listeners {
            let ports = offload::run(move || ports::of(&listeners.list())).await?;
            report.0.extend((!ports.is_empty()).then_some(Field::Ports(ports)));
        }
        Ok(report)
    }
}

async fn unread(
    mut source: Source,
    continues: Option<(u64, Source)>,
    max_chars: MaxChars,
) -> Result<Excerpt, Refusal> {
    let digest = offload::run_if(source.selection.blocks(), move || {
        source.render(Digest::new(max_chars.get()))
    })
    .await?;
    // Line numbers only appear in cut text, so only that pays for counting the earlier lines.
    let Some((id, mut earlier)) = continues.filter(|_| digest.overflows()) else {
        return Ok(digest.finish(Numbering::None));
    };
    let count =
        offload::run_if(earlier.selection.blocks(), move || earlier.render(LineCount::default()))
            .await?;
    Ok(digest.finish(Numbering::Command { id, lines_before: count.line_ends }))
}

fn stored(mut source: Source, id: u64, page: &Page) -> Result<Excerpt, Refusal> {
    let grep = page.grep.as_deref().map(|pattern| compile("grep", pattern)).transpose()?;
    let first = match page.from_line.unwrap_or(1) {
        back @ ..0 => {
            (source.render(LineCount::default()).last_line + 1).saturating_sub(back.unsigned_abs())
        }
        first => first.unsigned_abs(),
    }
    .max(1);
    let numbering = if grep.is_some() {
        Numbering::None
    } else {
        Numbering::Command { id, lines_before: first - 1 }
    };
    let limit = page.max_chars.get();
    let digest =
        if page.from_line.is_some() { Digest::for_page(limit) } else { Digest::new(limit) };
    Ok(source
        .render(Pager::new(digest, first, page.lines.unwrap_or(u64::MAX), grep))
        .into_inner()
        .finish(numbering))
}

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
