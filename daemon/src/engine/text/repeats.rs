//! Folds each run of identical lines into its first line and a count.

/// What comes out of [`Repeats`].
pub enum Folded<'a> {
    Text(&'a str),
    /// A line of cleat's that stands for `lines` more copies of the last, with `bytes` in all.
    Count {
        note: &'a str,
        lines: u64,
        bytes: u64,
    },
}

#[derive(Debug, Default)]
pub struct Repeats {
    /// The latest line with its line end, or nothing if that came in pieces.
    line: String,
    /// How many more copies of it have been held back.
    copies: u64,
    is_mid_line: bool,
}

impl Repeats {
    /// Passes `text` on, but for the copies in a run that may still grow.
    pub fn feed(&mut self, text: &str, mut emit: impl FnMut(Folded)) {
        let (mut previous, mut start, mut passed) = (self.line.as_str(), 0, 0);
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1) {
            let line = if start == 0 && self.is_mid_line { "" } else { &text[start..end] };
            if !line.is_empty() && line == previous {
                if passed < start {
                    emit(Folded::Text(&text[passed..start]));
                }
                (self.copies, passed) = (self.copies + 1, end);
            } else {
                end_run(previous, &mut self.copies, &mut emit);
                previous = line;
            }
            start = end;
        }
        if start < text.len() {
            end_run(previous, &mut self.copies, &mut emit);
            previous = "";
        }
        emit(Folded::Text(&text[passed..]));
        self.line = previous.into();
        self.is_mid_line = text.chars().next_back().map_or(self.is_mid_line, |last| last != '\n');
    }

    /// Passes on what is held back. The next line starts a new run.
    pub fn flush(&mut self, mut emit: impl FnMut(Folded)) {
        end_run(&std::mem::take(&mut self.line), &mut self.copies, &mut emit);
    }

    /// Drops what is held back if it is only white space, and returns its lines and bytes.
    pub fn drop_blank_run(&mut self) -> (u64, u64) {
        let lines = if self.line.trim().is_empty() { std::mem::take(&mut self.copies) } else { 0 };
        (lines, lines * self.line.len() as u64)
    }
}

#[inline]
fn end_run(line: &str, copies: &mut u64, emit: &mut impl FnMut(Folded)) {
    /// No count is longer than this, so a run that is longer gains from folding.
    const LONGEST_NOTE: u64 = 60;
    let (lines, bytes) = (*copies, *copies * line.len() as u64);
    if bytes > LONGEST_NOTE {
        let note = format!("[cleat: the line above came {} times]\n", lines + 1);
        emit(Folded::Count { note: &note, lines, bytes });
    } else {
        (0..lines).for_each(|_| emit(Folded::Text(line)));
    }
    *copies = 0;
}
