//! Where escape sequences start and end.
//!
//! Output is only stored and shown in whole sequences and whole characters ([`Framer`]), so any
//! chunk boundary is a safe place to start reading. Plain text is found with `memchr` and never
//! goes through a parser ([`tokens`]).

use crate::saved::v2 as saved;

/// The byte that starts every sequence.
pub const ESC: u8 = 0x1b;

const BEL: u8 = 7;

/// Multiplying a byte by this repeats it in all eight bytes of a word.
const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);

/// A control sequence that has not ended by this length is broken.
pub const LONGEST_CSI: usize = 256;

/// A string sequence that is longer than this, such as an inline image, may be dropped.
const LONGEST_STRING: usize = 128 << 10;

/// The DEC modes that switch to the alternate screen.
pub const ALTERNATE_SCREEN_MODES: [u16; 3] = [47, 1047, 1049];

/// A stretch of output.
#[derive(Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// Characters and control bytes other than ESC.
    Text(&'a [u8]),
    /// A well-formed escape sequence.
    Sequence(&'a [u8]),
}

enum Extent {
    Whole(usize),
    /// Something that cannot be part of the sequence came before its end.
    Broken(usize),
    Unfinished,
}

/// Measures the sequence at the start of `bytes`.
fn extent(bytes: &[u8]) -> Extent {
    let end = bytes.len().min(LONGEST_CSI);
    let (start, middle) = match bytes.get(1) {
        Some(b'[') => (2, 0x20..0x40),
        Some(b']' | b'P' | b'X' | b'^' | b'_') => return string_extent(bytes),
        _ => (1, 0x20..0x30),
    };
    // `middle` bytes lead up to a final byte.
    let is_final = |at: usize| (middle.end..0x7f).contains(&bytes[at]);
    // A broken sequence ends at `stop`, so that any control characters after that stay as text.
    let Some(stop) = (start..end).find(|&at| !middle.contains(&bytes[at])) else {
        return if end == LONGEST_CSI { Extent::Broken(end) } else { Extent::Unfinished };
    };
    let goes_on = |at: usize| middle.contains(&bytes[at]) || start == 2 && may_interrupt(bytes[at]);
    match (stop..end).find(|&at| !goes_on(at)) {
        Some(at) if is_final(at) => Extent::Whole(at + 1),
        None if end < LONGEST_CSI => Extent::Unfinished,
        _ => Extent::Broken(stop),
    }
}

/// Whether `byte` can come in the middle of a control sequence, which then goes on. A terminal
/// allows a line feed too, but a sequence that was cut short would then swallow the next line's
/// start.
fn may_interrupt(byte: u8) -> bool {
    byte.is_ascii_control() && !matches!(byte, ESC | b'\n' | 0x18 | 0x1a)
}

/// Whether `byte` ends or breaks a string sequence. The last two are CAN and SUB.
fn ends_string(byte: &u8) -> bool {
    matches!(*byte, BEL | ESC | b'\r' | b'\n' | 0x18 | 0x1a)
}

/// A terminal hides everything after a string that is never closed. Here a line's end breaks it.
fn string_extent(bytes: &[u8]) -> Extent {
    let Some(at) = bytes[2..].iter().position(ends_string).map(|at| at + 2) else {
        return Extent::Unfinished;
    };
    match (bytes[at], bytes.get(at + 1)) {
        (BEL, _) if bytes[1] == b']' => Extent::Whole(at + 1),
        (BEL, _) => Extent::Broken(at + 1),
        (ESC, Some(b'\\')) => Extent::Whole(at + 2),
        (ESC, None) => Extent::Unfinished,
        _ => Extent::Broken(at),
    }
}

/// Whether `bytes` hold more than white space, control characters and sequences.
pub fn has_visible_text(bytes: &[u8]) -> bool {
    tokens(bytes)
        .any(|token| matches!(token, Token::Text(text) if text.iter().any(|it| *it > b' ')))
}

/// Splits `bytes` into text and sequences. Broken and unfinished sequences are left out.
pub fn tokens(mut bytes: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        while *bytes.first()? == ESC {
            match extent(bytes) {
                Extent::Whole(length) => return bytes.split_off(..length).map(Token::Sequence),
                Extent::Broken(length) => bytes = &bytes[length..],
                // Control characters in it count, as they do in one that is seen to be broken.
                Extent::Unfinished if bytes.starts_with(b"\x1b[") => {
                    bytes = &bytes[1 + first_control(&bytes[1..])..]
                }
                Extent::Unfinished => bytes = &[],
            }
        }
        let length = memchr::memchr(ESC, bytes).unwrap_or(bytes.len());
        bytes.split_off(..length).map(Token::Text)
    })
}

/// Whether `sequence` only sets colours or attributes.
pub fn is_style(sequence: &[u8]) -> bool {
    matches!(sequence, [ESC, b'[', numbers @ .., b'm'] if are_numbers(numbers))
}

/// Whether `bytes` are all digits and the separators between numbers.
fn are_numbers(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b'0'..=b';'))
}

/// The length of the usual kind of [style](is_style) at the start of `bytes`, if one is there.
/// Coloured logs have several on each line, and this is quicker than [`tokens`].
#[inline]
pub fn style_length(bytes: &[u8]) -> Option<usize> {
    let numbers = bytes.strip_prefix(b"\x1b[")?;
    // Most styles end within eight bytes. In `word`, digits and separators become 0 to 11, and
    // adding 116 then sets the top bit of every other byte.
    let word = numbers.first_chunk().map(|word| u64::from_le_bytes(*word) ^ (EACH_BYTE * 0x30));
    let others = word.map(|word| (word.wrapping_add(EACH_BYTE * 116) | word) & (EACH_BYTE * 0x80));
    let count = match others {
        Some(others @ 1..) => others.trailing_zeros() as usize / 8,
        _ => numbers.iter().take(64).position(|byte| !matches!(byte, b'0'..=b';'))?,
    };
    (numbers[count] == b'm').then_some(count + 3)
}

/// The start of some output, up to its first sequence that is neither a [style](style_length) nor
/// `CSI K`. Floods are made of such text, and it never moves the cursor up.
#[derive(Debug, PartialEq, Eq)]
pub struct StyledText {
    /// Its length in bytes.
    pub length: usize,
    /// How often `CSI K` comes in it. `grep --color` puts one after each style.
    pub erasures: usize,
}

/// Measures the [`StyledText`] at the start of `bytes`.
pub fn styled_text(bytes: &[u8]) -> StyledText {
    let (mut rest, mut erasures) = (bytes, 0);
    loop {
        rest = &rest[first_escape(rest)..];
        if let Some(length) = style_length(rest) {
            rest = &rest[length..];
        } else if let Some(after) = rest.strip_prefix(b"\x1b[K") {
            (rest, erasures) = (after, erasures + 1);
        } else {
            return StyledText { length: bytes.len() - rest.len(), erasures };
        }
    }
}

/// Where the first ESC is, or else the length. In coloured text the next one is often near, and
/// two words are searched in less time than `memchr` takes to start.
#[inline]
fn first_escape(bytes: &[u8]) -> usize {
    for (index, word) in bytes.as_chunks().0.iter().take(2).enumerate() {
        // Each ESC becomes a zero byte, and subtracting one sets the top bit of the first such.
        let word = u64::from_le_bytes(*word) ^ (EACH_BYTE * u64::from(ESC));
        let escapes = word.wrapping_sub(EACH_BYTE) & !word & (EACH_BYTE * 0x80);
        if escapes != 0 {
            return index * 8 + escapes.trailing_zeros() as usize / 8;
        }
    }
    memchr::memchr(ESC, bytes).unwrap_or(bytes.len())
}

/// Where the first control byte is, or else the length. It looks at eight bytes at a time.
#[inline]
pub fn first_control(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Subtracting sets the top bit of the first byte below 0x20, and of the first DEL once that
        // is made zero. Bytes that had the top bit already do not count.
        let below_space = word.wrapping_sub(EACH_BYTE * 0x20);
        let delete = (word ^ (EACH_BYTE * 0x7f)).wrapping_sub(EACH_BYTE);
        let controls = (below_space | delete) & !word & (EACH_BYTE * 0x80);
        if controls != 0 {
            return index * 8 + controls.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().position(u8::is_ascii_control).unwrap_or(rest.len())
}

/// The character that `c` stands for in DEC's line drawing set.
pub fn line_drawing(c: char) -> char {
    let index = u32::from(c).checked_sub('_'.into());
    index
        .and_then(|index| " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·".chars().nth(index as usize))
        .unwrap_or(c)
}

/// The parts of a control sequence.
#[derive(Debug)]
pub struct Csi<'a> {
    /// One of `<=>?` before the numbers.
    pub prefix: Option<u8>,
    numbers: &'a [u8],
    /// Punctuation after the numbers.
    pub intermediate: Option<u8>,
    /// The final byte.
    pub action: u8,
}

impl<'a> Csi<'a> {
    /// Takes a whole sequence apart, if it is a control sequence of a form that has a meaning.
    pub fn parse(sequence: &'a [u8]) -> Option<Self> {
        let (&action, mut numbers) = sequence.strip_prefix(b"\x1b[")?.split_last()?;
        let prefix = numbers.first().copied().filter(|byte| (b'<'..=b'?').contains(byte));
        numbers = &numbers[prefix.iter().count()..];
        let intermediate = numbers.last().copied().filter(|byte| *byte < b'0');
        numbers = &numbers[..numbers.len() - intermediate.iter().count()];
        are_numbers(numbers).then_some(Self { prefix, numbers, intermediate, action })
    }

    /// The numbers. One that is left out is 0.
    pub fn numbers(&self) -> impl Iterator<Item = u16> {
        self.numbers.split(|&byte| byte == b';').map(|digits| {
            let digits = digits.iter().take_while(|byte| byte.is_ascii_digit());
            digits.fold(0u16, |number, digit| {
                number.saturating_mul(10).saturating_add((digit - b'0').into())
            })
        })
    }

    /// The number at `index`.
    pub fn number(&self, index: usize) -> u16 {
        self.numbers().nth(index).unwrap_or(0)
    }

    /// The number at `index` as a count, where 0 means 1.
    pub fn count(&self, index: usize) -> u16 {
        self.number(index).max(1)
    }
}

/// Regroups chunks so that none ends inside an escape sequence or a character.
#[derive(Debug, Default)]
pub struct Framer {
    held: Vec<u8>,
}

impl Framer {
    /// Passes on what is whole once `chunk` is added, and holds the rest.
    pub fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        // A long string, such as an inline image, is not searched again for each chunk of it.
        let is_in_string = self.held.len() > LONGEST_CSI && !self.held.ends_with(&[ESC]);
        if is_in_string
            && self.held.len() + chunk.len() <= LONGEST_STRING
            && !chunk.iter().any(ends_string)
        {
            return self.held.extend_from_slice(chunk);
        }
        let mut joined = std::mem::take(&mut self.held);
        let bytes = if joined.is_empty() {
            chunk
        } else {
            joined.extend_from_slice(chunk);
            &joined
        };
        let (whole, rest) = bytes.split_at(unfinished_start(bytes));
        if !whole.is_empty() {
            emit(whole);
        }
        if rest.len() <= LONGEST_STRING {
            self.held.extend_from_slice(rest);
        } else {
            // Carries on as an empty string of a kind that terminals ignore.
            self.held.extend_from_slice(if rest.ends_with(&[ESC]) {
                b"\x1b_\x1b"
            } else {
                b"\x1b_"
            });
        }
    }

    /// Gives up the held bytes, when nothing can complete them any more.
    pub fn take_rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    /// The framer for a checkpoint.
    pub(crate) fn save(&self) -> saved::Framer<'_> {
        saved::Framer { held: self.held[..].into() }
    }

    pub(crate) fn restore(saved: saved::Framer) -> Self {
        Self { held: saved.held.into_vec() }
    }
}

/// Where the unfinished sequence or character at the end of `bytes` starts, or else the length.
fn unfinished_start(bytes: &[u8]) -> usize {
    // ESC ends any sequence before it, unless it is the first half of a string's terminator.
    let escapes =
        memchr::memrchr_iter(ESC, bytes).take(if bytes.ends_with(&[ESC]) { 2 } else { 1 });
    if let Some(at) =
        escapes.filter(|&at| matches!(extent(&bytes[at..]), Extent::Unfinished)).last()
    {
        return at;
    }
    let starts_character = |at: &usize| {
        std::str::from_utf8(&bytes[*at..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(starts_character).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framed(chunks: &[&[u8]]) -> Vec<Vec<u8>> {
        let (mut framer, mut whole) = (Framer::default(), vec![]);
        for chunk in chunks {
            framer.push(chunk, |bytes| whole.push(bytes.to_vec()));
        }
        whole
    }

    #[test]
    fn unfinished_tails_wait_for_the_next_chunk() {
        let chunks: [&[u8]; 4] = [b"a\x1b[3", b"1m\xd0", b"\xb0\x1b]0;t\x1b", b"\\"];
        assert_eq!(framed(&chunks), [&b"a"[..], b"\x1b[31m", b"\xd0\xb0", b"\x1b]0;t\x1b\\"]);
    }

    #[test]
    fn a_string_left_open_hides_only_its_own_line() {
        let seen: Vec<_> = tokens(b"a\x1b]0;open\r\nb\x1b[\xffc").collect();
        assert_eq!(seen, [Token::Text(b"a"), Token::Text(b"\r\nb"), Token::Text(b"\xffc")]);
    }

    #[test]
    fn a_long_string_in_many_chunks_comes_out_whole() {
        let string = [&b"\x1b]52;c;"[..], &[b'x'; 100_000], b"\x1b\\"].concat();
        assert_eq!(framed(&string.chunks(1).collect::<Vec<_>>()), [&string[..]]);
    }

    #[test]
    fn an_endless_string_takes_bounded_memory() {
        let mut framer = Framer::default();
        framer.push(b"\x1b]52;c;", |_| panic!("nothing is whole"));
        for _ in 0..40 {
            framer.push(&[b'x'; 1 << 16], |_| panic!("nothing is whole"));
            assert!(framer.held.len() <= LONGEST_STRING);
        }
    }

    #[test]
    fn a_style_has_only_digits_and_separators_before_its_end() {
        for (byte, at) in (0..=255).flat_map(|byte| (2..13).map(move |at| (byte, at))) {
            let mut bytes = *b"\x1b[38;2;10;20;0mtext";
            bytes[at] = byte;
            let expected = match byte {
                b'0'..=b';' => Some(15),
                _ => (byte == b'm').then_some(at + 1),
            };
            assert_eq!(style_length(&bytes), expected, "{byte} at {at}");
        }
    }

    #[test]
    fn styled_text_ends_at_the_first_other_sequence() {
        for length in 0..100 {
            let text = format!("\x1b[1;31m\x1b[K{}\x1b[m\x1b[K\x1a\x1c", "é".repeat(length));
            for rest in ["", "\x1b", "\x1b[2Jand more text\x1b[K"] {
                let found = styled_text((text.clone() + rest).as_bytes());
                assert_eq!(found, StyledText { length: text.len(), erasures: 2 });
            }
        }
    }

    #[test]
    fn the_first_control_byte_is_found_wherever_it_is() {
        for (byte, at, filler) in (0..=255)
            .flat_map(|byte| (0..19).map(move |at| (byte, at, [b' ', b'~', 0x80, 0xff][at % 4])))
        {
            let mut bytes = [filler; 19];
            bytes[at] = byte;
            assert_eq!(first_control(&bytes), if u8::is_ascii_control(&byte) { at } else { 19 });
        }
    }
}
