//! Escapes values for the shells, and undoes the quoting with which they print theirs. It knows
//! only the forms that they print, and not all that they read.

use cleat_shell_integration::Shell;

/// A word without its quoting.
pub type Word = Vec<u8>;

/// `bytes` in ASCII. Each that could mean something becomes a backslash, `letter` and two hex
/// digits.
pub fn escape(bytes: &[u8], letter: char) -> String {
    let spell = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/:._".contains(&byte) {
        true => char::from(byte).into(),
        false => format!(r"\{letter}{byte:02x}"),
    };
    bytes.iter().map(spell).collect()
}

/// The words of each line in `text`. A newline between quotes ends no line.
pub fn lines_of_words(text: &[u8], shell: Shell) -> Vec<Vec<Word>> {
    let mut reader = Reader { rest: text, shell };
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    while !reader.rest.is_empty() {
        if reader.skip(b"\n") {
            lines.push(std::mem::take(&mut line));
        } else if !reader.skip(b" ") {
            line.push(reader.word());
        }
    }
    lines.push(line);
    lines
}

struct Reader<'a> {
    rest: &'a [u8],
    shell: Shell,
}

impl Reader<'_> {
    /// Goes past `start` if that comes next.
    fn skip(&mut self, start: &[u8]) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn next_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.rest.first().filter(|&&byte| is_wanted(byte))?;
        self.next()
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn word(&mut self) -> Word {
        let mut word = Word::new();
        while let Some(byte) = self.next_if(|byte| byte != b' ' && byte != b'\n') {
            match (byte, self.shell) {
                (b'\\', Shell::Fish) => self.unescape(&mut word),
                (b'\\', _) => word.extend(self.next()),
                (b'\'', Shell::Fish) => self.quoted(b'\'', br"\'", &mut word),
                (b'\'', _) => self.quoted(b'\'', b"", &mut word),
                (b'"', _) => self.quoted(b'"', b"\\\"$`", &mut word),
                (b'$', _) if self.skip(b"'") => self.quoted_with_escapes(&mut word),
                _ => word.push(byte),
            }
        }
        word
    }

    /// Reads up to the `closing` quote. A backslash only counts before a byte that is `special`.
    fn quoted(&mut self, closing: u8, special: &[u8], word: &mut Word) {
        while let Some(byte) = self.next().filter(|&byte| byte != closing) {
            let escaped = self.next_if(|next| byte == b'\\' && special.contains(&next));
            word.push(escaped.unwrap_or(byte));
        }
    }

    /// Reads the rest of `$'...'`.
    fn quoted_with_escapes(&mut self, word: &mut Word) {
        while let Some(byte) = self.next().filter(|&byte| byte != b'\'') {
            if byte == b'\\' { self.unescape(word) } else { word.push(byte) }
        }
    }

    /// Reads what follows a backslash.
    fn unescape(&mut self, word: &mut Word) {
        if self.rest.first().is_some_and(u8::is_ascii_digit) {
            return word.push(self.number(8, 3) as u8);
        }
        match self.next() {
            Some(b'x' | b'X') => word.push(self.number(16, 2) as u8),
            Some(letter @ (b'u' | b'U')) => {
                let code = self.number(16, if letter == b'u' { 4 } else { 8 });
                word.extend(String::from_iter(char::from_u32(code)).bytes());
            }
            Some(b'c') => word.extend(self.next().map(control)),
            Some(b'C') if self.skip(b"-") => word.extend(self.next().map(control)),
            Some(b'M') if self.skip(b"-") => word.extend(self.after_meta().map(|low| low | 0x80)),
            letter => word.extend(letter.map(named)),
        }
    }

    /// Reads the low seven bits after zsh's `\M-`. A backslash or a quote stands for itself there.
    fn after_meta(&mut self) -> Option<u8> {
        if self.skip(br"\C-") {
            return self.next().map(control);
        }
        let byte = self.next()?;
        Some(self.next_if(|next| byte == b'\\' && b"nt".contains(&next)).map_or(byte, named))
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> u32 {
        let value = |byte| char::from(byte).to_digit(radix);
        let digits = std::iter::from_fn(|| self.next_if(|byte| value(byte).is_some()));
        digits.take(most_digits).filter_map(value).fold(0, |number, digit| number * radix + digit)
    }
}

/// The byte for Ctrl and `key`.
fn control(key: u8) -> u8 {
    key.to_ascii_uppercase() ^ 0x40
}

/// The byte that a backslash and `letter` stand for.
fn named(letter: u8) -> u8 {
    match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        b'e' | b'E' => 0x1b,
        other => other,
    }
}
