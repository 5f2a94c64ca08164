//! Output as it is searched. `grep --color` can put colours inside a secret, and `base64` line
//! breaks, so both are left out. Any other sequence becomes a NUL, which no secret holds. An
//! unfinished sequence at the end is left out too, since more output may make it a colour.
//!
//! A *place* is an index into the searched text, and an *offset* is one into the output.

use crate::engine::escape::ESC;

/// If more bytes than this in a row are left out, they count as a NUL. That bounds what is held.
const LONGEST_OMISSION: usize = 64;

#[derive(Default)]
pub struct View {
    pub text: Vec<u8>,
    /// Where each stretch of `text` starts, and where that is in the output.
    stretches: Vec<(usize, usize)>,
    /// The places in `text` that come just after a line break, in order.
    breaks: Vec<usize>,
}

impl View {
    pub fn of(output: &[u8]) -> Self {
        let mut view = Self { text: Vec::with_capacity(output.len()), ..Self::default() };
        let (mut at, mut omitted) = (0, 0);
        while let Some(&first) = output.get(at) {
            let rest = &output[at..];
            let (length, kept) = match first {
                b'\r' | b'\n' => {
                    let place = view.text.len();
                    view.breaks.extend((view.breaks.last() != Some(&place)).then_some(place));
                    (1, &[][..])
                }
                ESC => {
                    let may_be_colour = is_colour(rest) || final_byte(rest) == rest.len();
                    (sequence_length(rest), if may_be_colour { &[][..] } else { &[0] })
                }
                _ => {
                    let length = memchr::memchr3(b'\r', b'\n', ESC, rest).unwrap_or(rest.len());
                    (length, &rest[..length])
                }
            };
            omitted += length;
            let kept = if kept.is_empty() && omitted > LONGEST_OMISSION { &[0] } else { kept };
            if !kept.is_empty() {
                view.stretches.push((view.text.len(), at));
                view.text.extend_from_slice(kept);
                omitted = 0;
            }
            at += length;
        }
        view
    }

    /// Where in the output the byte at `place` is.
    pub fn offset_of(&self, place: usize) -> usize {
        let (start, offset) =
            self.stretches[self.stretches.partition_point(|it| it.0 <= place) - 1];
        offset + place - start
    }

    /// The place of the first byte that is at or after `offset` in the output.
    pub fn place_of(&self, offset: usize) -> usize {
        let next = self.stretches.partition_point(|it| it.1 <= offset);
        let end = self.stretches.get(next).map_or(self.text.len(), |it| it.0);
        let own = next.checked_sub(1).map(|index| self.stretches[index]);
        own.map_or(0, |(start, at)| end.min(start + offset - at))
    }

    /// The place of the first line break after the byte at `place`.
    pub fn break_after(&self, place: usize) -> Option<usize> {
        self.breaks.get(self.breaks.partition_point(|&at| at <= place)).copied()
    }

    /// The text before `place` on its line, but no more than the `most` bytes.
    pub fn line_before(&self, place: usize, most: usize) -> &[u8] {
        let earlier = self.breaks[..self.breaks.partition_point(|&at| at < place)].last();
        &self.text[earlier.map_or(0, |&at| at).max(place.saturating_sub(most))..place]
    }

    /// Whether no word goes on from before `place`.
    pub fn starts_word(&self, place: usize) -> bool {
        let before = place.checked_sub(1).map(|at| self.text[at]);
        !before.is_some_and(|byte| byte.is_ascii_alphanumeric())
            || self.breaks.binary_search(&place).is_ok()
    }
}

/// The colours and erasures in `output`.
pub fn colours(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = memchr::memchr_iter(ESC, output).map(|at| &output[at..]);
    starts.filter(|rest| is_colour(rest)).map(|rest| &rest[..sequence_length(rest)])
}

/// Whether `output` ends in a sequence that lacks its final byte.
pub fn ends_in_half_sequence(output: &[u8]) -> bool {
    memchr::memrchr(ESC, output).is_some_and(|at| at + final_byte(&output[at..]) == output.len())
}

/// The length of the sequence at the start of `bytes`. The text of one such as a window's title is
/// not counted, and so is searched.
fn sequence_length(bytes: &[u8]) -> usize {
    let at = final_byte(bytes);
    at + usize::from(bytes.get(at).is_some_and(u8::is_ascii_graphic))
}

/// Where the final byte belongs in the sequence at the start of `bytes`.
#[inline]
fn final_byte(bytes: &[u8]) -> usize {
    let (start, inner) =
        if bytes.get(1) == Some(&b'[') { (2, 0x20..0x40) } else { (1, 0x20..0x30) };
    start + bytes[start..].iter().take_while(|byte| inner.contains(*byte)).count()
}

fn is_colour(bytes: &[u8]) -> bool {
    matches!(bytes[..sequence_length(bytes)], [_, b'[', .., b'm' | b'K'])
}
