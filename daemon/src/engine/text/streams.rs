//! Keeps stdout and stderr apart in one log.
//!
//! Each piece of a piped command's stderr is logged between two markers, and all else counts as
//! stdout. So the log keeps the order of the two, and a reader that knows no markers sees both.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Digest, Excerpt, Gap, Numbering, Renderer, Sink};

/// These set and reset mode 0, which no terminal has. They are dropped from a program's own output.
pub const STDERR_START: &[u8] = b"\x1b[?000h";
pub const STDERR_END: &[u8] = b"\x1b[?000l";

/// One of a command's two outputs. As a number, it is an index into a pair.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stream {
    /// stdout, or the terminal.
    #[default]
    Stdout,
    /// stderr, where that is a pipe.
    Stderr,
}

impl Stream {
    /// Both, in the order of a pair.
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}

/// Follows the markers in a log.
#[derive(Debug, Default)]
pub struct Splitter(Stream);

impl Splitter {
    /// Passes on each stretch of `bytes` with its stream. No marker may be cut in two.
    pub fn split(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Stream, &[u8])) {
        static FINDERS: LazyLock<[Finder; 2]> =
            LazyLock::new(|| [STDERR_START, STDERR_END].map(Finder::new));
        while !bytes.is_empty() {
            let (stream, marker) = (self.0, &FINDERS[self.0 as usize]);
            let Some(at) = marker.find(bytes) else { return emit(stream, bytes) };
            if at > 0 {
                emit(stream, &bytes[..at]);
            }
            self.0 = Stream::BOTH[1 - stream as usize];
            bytes = &bytes[at + marker.needle().len()..];
        }
    }
}

/// What the parts of a log are read into.
pub trait LogReader {
    /// Takes bytes that end at a [`crate::engine::escape::Framer`]'s boundary.
    fn feed(&mut self, bytes: &[u8]);
    /// Notes that output is missing here.
    fn gap(&mut self, gap: Gap);
    /// Notes that what follows comes from another source.
    fn separate(&mut self);
    /// Whether more output would make no difference.
    fn is_satisfied(&mut self) -> bool;
}

/// Renders each stream into a sink of its own.
pub struct SplitRenderer<S> {
    renderers: [Renderer<S>; 2],
    splitter: Splitter,
    has_stderr: bool,
    /// The bytes that were missing before any stderr was seen.
    missed: u64,
}

impl<S: Sink> SplitRenderer<S> {
    /// A renderer for output that was written to a terminal `cols` wide.
    pub fn new(sinks: [S; 2], cols: u16) -> Self {
        let renderers = sinks.map(|sink| Renderer::new(sink, cols));
        Self { renderers, splitter: Splitter::default(), has_stderr: false, missed: 0 }
    }

    /// Says that the output starts while a full-screen program is open.
    pub fn start_in_alternate_screen(&mut self) {
        self.renderers[0].start_in_alternate_screen();
    }

    /// Hands over the rest, and returns the sinks.
    pub fn finish(self) -> [S; 2] {
        self.renderers.map(Renderer::finish)
    }
}

impl<S: Sink> LogReader for SplitRenderer<S> {
    fn feed(&mut self, bytes: &[u8]) {
        self.splitter.split(bytes, |stream, bytes| {
            let renderer = &mut self.renderers[stream as usize];
            self.has_stderr |= stream == Stream::Stderr;
            if stream == Stream::Stderr && self.missed > 0 {
                renderer.gap(Gap { bytes: std::mem::take(&mut self.missed), lines: None });
            }
            if !renderer.sink().is_satisfied() {
                renderer.feed(bytes);
            }
        });
    }

    /// The store counts the lines of both streams together.
    fn gap(&mut self, gap: Gap) {
        self.splitter = Splitter::default();
        if self.has_stderr {
            self.renderers.iter_mut().for_each(|each| each.gap(Gap { lines: None, ..gap }));
        } else {
            self.renderers[0].gap(gap);
            self.missed += gap.bytes;
        }
    }

    fn separate(&mut self) {
        self.renderers.iter_mut().for_each(Renderer::separate);
    }

    fn is_satisfied(&mut self) -> bool {
        self.renderers.iter_mut().all(|renderer| renderer.sink().is_satisfied())
    }
}

/// Renders both streams into one sink, for a search. A line that the other stream has interrupted
/// starts again, so that it appears whole.
pub struct MergingRenderer<S> {
    /// The renderer of both.
    pub renderer: Renderer<S>,
    splitter: Splitter,
    latest: Stream,
    /// The line that each stream has not finished, unless that is longer than [`LONGEST_RESTART`].
    unfinished: [Option<Vec<u8>>; 2],
}

/// An interrupted line of more bytes than this is not started again.
const LONGEST_RESTART: usize = 2 << 10;

impl<S: Sink> MergingRenderer<S> {
    /// A renderer for output that was written to a terminal `cols` wide.
    pub fn new(sink: S, cols: u16) -> Self {
        let renderer = Renderer::new(sink, cols);
        Self {
            renderer,
            splitter: Splitter::default(),
            latest: Stream::Stdout,
            unfinished: [Some(Vec::new()), Some(Vec::new())],
        }
    }
}

impl<S: Sink> LogReader for MergingRenderer<S> {
    fn feed(&mut self, bytes: &[u8]) {
        self.splitter.split(bytes, |stream, bytes| {
            let line = &mut self.unfinished[stream as usize];
            if std::mem::replace(&mut self.latest, stream) != stream {
                self.renderer.separate();
                self.renderer.feed(line.as_deref().unwrap_or_default());
            }
            self.renderer.feed(bytes);
            let (earlier, rest) = match memchr::memrchr(b'\n', bytes) {
                Some(end) => (Some(Vec::new()), &bytes[end + 1..]),
                None => (line.take(), bytes),
            };
            *line = earlier.filter(|earlier| earlier.len() + rest.len() <= LONGEST_RESTART);
            line.iter_mut().for_each(|line| line.extend(rest));
        });
    }

    fn gap(&mut self, gap: Gap) {
        self.renderer.gap(gap);
    }

    fn separate(&mut self) {
        self.renderer.separate();
    }

    fn is_satisfied(&mut self) -> bool {
        self.renderer.sink().is_satisfied()
    }
}

/// Fits both streams into one `limit`. The shorter gets up to half, and the other all the rest.
pub fn share_limit(digests: [Digest; 2], numberings: [Numbering; 2], limit: usize) -> [Excerpt; 2] {
    let fit = |mut digest: Digest, numbering, limit| {
        digest.shrink(limit);
        digest.finish(numbering)
    };
    let [stdout, stderr] = digests;
    if stdout.length() < stderr.length() {
        let [stderr, stdout] = share_limit([stderr, stdout], [numberings[1], numberings[0]], limit);
        return [stdout, stderr];
    }
    let shorter = fit(stderr, numberings[1], limit / 2);
    [fit(stdout, numberings[0], limit - shorter.text.chars().count()), shorter]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stderr(text: &str) -> Vec<u8> {
        [STDERR_START, text.as_bytes(), STDERR_END].concat()
    }

    #[test]
    fn a_line_stays_whole_across_the_other_streams_output() {
        let log = [b"one ".into(), stderr("warn"), stderr("ing\r\n"), b"line\r\n".into()].concat();
        let mut split = SplitRenderer::new(Default::default(), 80);
        let mut merging = MergingRenderer::new(String::new(), 80);
        split.feed(&log);
        merging.feed(&log);
        let [stdout, stderr]: [String; 2] = split.finish();
        assert_eq!([stdout, stderr], ["one line\n", "warning\n"]);
        assert_eq!(merging.renderer.finish(), "one \nwarning\none line\n");
    }

    #[test]
    fn stderr_tells_of_a_gap_that_came_before_it() {
        let mut split = SplitRenderer::<String>::new(Default::default(), 80);
        split.gap(Gap { bytes: 9, lines: Some(1) });
        split.feed(&stderr("late"));
        assert!(split.finish()[1].ends_with("line numbers are unknown]\nlate"));
    }

    #[test]
    fn the_limit_covers_both_and_a_short_stream_stays_whole() {
        for (limit, lines) in
            [(200, [999, 999]), (2000, [999, 999]), (2000, [3, 999]), (900, [200, 3])]
        {
            let digests = lines.map(|count| {
                let mut digest = Digest::new(limit);
                (0..count).for_each(|number| digest.text(&format!("{number}\n")));
                digest
            });
            let both =
                share_limit(digests, [Numbering::Command { id: 1, lines_before: 0 }; 2], limit);
            assert!(both[0].text.len() + both[1].text.len() <= limit);
            for (excerpt, count) in both.iter().zip(lines) {
                assert!(excerpt.text.ends_with(&(count - 1).to_string()));
                assert_eq!(excerpt.is_cut, count == 999);
            }
        }
    }
}
