//! kitty's keyboard protocol: the flags that a program sets, and what a key sends under them.
//!
//! Keys are those of a layout on which each character has a key of its own, but for the capitals.

use super::keys::{CTRL, Code, Key, SHIFT};
use crate::engine::escape::Csi;

/// Keys that would be ambiguous, such as Esc and Ctrl+I, are escape sequences.
const DISAMBIGUATE: u16 = 1;
/// The release of a key is reported too.
const EVENT_TYPES: u16 = 2;
/// A sequence also names the key that Shift makes of it.
const ALTERNATE_KEYS: u16 = 4;
/// Every key is a sequence, even one that types text.
pub const ALL_KEYS: u16 = 8;
/// Such a sequence also holds the text.
const TEXT: u16 = 16;

/// The flags that are encoded here. No other is acknowledged.
const KNOWN: u16 = DISAMBIGUATE | EVENT_TYPES | ALTERNATE_KEYS | ALL_KEYS | TEXT;

/// How many sets of flags are kept. A push beyond that drops the oldest.
const DEPTH: usize = 16;

/// The flags that programs have pushed, the ones in force last.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FlagStack(Vec<u16>);

impl FlagStack {
    pub fn flags(&self) -> u16 {
        self.0.last().copied().unwrap_or(0)
    }

    /// Applies `CSI > flags u`, `CSI < count u` or `CSI = flags ; how u`.
    pub fn change(&mut self, csi: &Csi) {
        let flags = csi.number(0) & KNOWN;
        match csi.prefix {
            Some(b'>') => {
                self.0.drain(..self.0.len().saturating_sub(DEPTH - 1));
                self.0.push(flags);
            }
            Some(b'<') => self.0.truncate(self.0.len().saturating_sub(csi.count(0).into())),
            _ => {
                let current = self.0.pop().unwrap_or(0);
                self.0.push(match csi.number(1) {
                    2 => current | flags,
                    3 => current & !flags,
                    _ => flags,
                });
            }
        }
        // No flags at the bottom are the same as an empty stack.
        if self.0 == [0] {
            self.0.clear();
        }
    }

    /// The sequences that bring a new terminal's keyboard to this state.
    pub fn sequences(&self) -> String {
        self.0.iter().map(|flags| format!("\x1b[>{flags}u")).collect()
    }
}

/// What pressing and releasing `key` sends under `flags`. `legacy` is what it sends without any.
pub fn encode(key: Key, flags: u16, legacy: String) -> String {
    let Key { code, modifiers } = key.with_shift_for_capital();
    let has = |flag: u16| flags & flag != 0;
    let (number, ending) = match code {
        Code::Character(c) => (u32::from(c), 'u'),
        Code::Numbered(number) => (number.into(), '~'),
        // F3's usual sequence looks like a report of the cursor's position.
        Code::Function('R') => (13, '~'),
        Code::Cursor(letter) | Code::Function(letter) => (1, letter),
        Code::Mouse(..) => return legacy,
    };
    let character = if let Code::Character(c) = code { Some(c) } else { None };
    let printable = character.filter(|c| !c.is_control());
    let shifted = printable.filter(|_| modifiers & SHIFT != 0).and_then(capital);
    let text = printable.filter(|_| modifiers & !SHIFT == 0).map(|c| shifted.unwrap_or(c));
    let alternate = shifted.filter(|_| has(ALTERNATE_KEYS));

    let sequence = |event: &str, text: Option<char>| {
        let mut fields = [number.to_string(), String::new(), String::new()];
        fields[0].extend(alternate.map(|c| format!(":{}", u32::from(c))));
        if modifiers != 0 || !event.is_empty() {
            fields[1] = format!("{}{event}", modifiers + 1);
        }
        fields[2].extend(text.map(|c| u32::from(c).to_string()));
        match fields.join(";").trim_end_matches(';') {
            "1" => format!("\x1b[{ending}"),
            fields => format!("\x1b[{fields}{ending}"),
        }
    };
    // Enter, Tab and Backspace keep working at a shell that a program has left the flags on for.
    let is_spared = modifiers == 0 && matches!(character, Some('\r' | '\t' | '\x7f'));
    let is_legacy = match character {
        _ if has(ALL_KEYS) => false,
        _ if is_spared || text.is_some() => true,
        _ if has(DISAMBIGUATE) || alternate.is_some() => false,
        Some('\x1b') if modifiers == 0 => true,
        // Without the protocol, Ctrl and Shift together have no encoding.
        _ if printable.is_some() => modifiers & (CTRL | SHIFT) != CTRL | SHIFT,
        _ => !has(EVENT_TYPES) && code != Code::Function('R'),
    };
    let press = if is_legacy { legacy } else { sequence("", text.filter(|_| has(TEXT))) };
    let is_released = has(EVENT_TYPES) && (has(ALL_KEYS) || !is_spared);
    if is_released { press + &sequence(":3", None) } else { press }
}

/// The capital of a small letter, if that is one character.
pub fn capital(c: char) -> Option<char> {
    let mut capitals = c.to_uppercase();
    capitals.next().filter(|&capital| capital != c && capitals.next().is_none())
}

impl Key {
    /// The same with a capital letter as Shift and the small one, which names the key.
    fn with_shift_for_capital(self) -> Self {
        let Code::Character(c) = self.code else { return self };
        match c.to_lowercase().next().filter(|&small| capital(small) == Some(c)) {
            Some(small) => Self { code: Code::Character(small), modifiers: self.modifiers | SHIFT },
            None => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    #[test]
    fn keys_follow_the_flags() {
        for (flags, name, sent) in [
            (1, "a", "a"),
            (1, "Enter", "\r"),
            (1, "Esc", "\x1b[27u"),
            (1, "Shift+Enter", "\x1b[13;2u"),
            (1, "Ctrl+Shift+a", "\x1b[97;6u"),
            (1, "F1", "\x1b[P"),
            (1, "F3", "\x1b[13~"),
            (1, "Shift+F3", "\x1b[13;2~"),
            (1, "Up", "\x1b[A"),
            (2, "Ctrl+c", "\x03\x1b[99;5:3u"),
            (3, "a", "a\x1b[97;1:3u"),
            (3, "Enter", "\r"),
            (3, "Up", "\x1b[A\x1b[1;1:3A"),
            (5, "Alt+Shift+b", "\x1b[98:66;4u"),
            (8, "a", "\x1b[97u"),
            (8, "É", "\x1b[233;2u"),
            (8, "Enter", "\x1b[13u"),
            (10, "Tab", "\x1b[9u\x1b[9;1:3u"),
            (24, "a", "\x1b[97;;97u"),
            (24, "Ctrl+a", "\x1b[97;5u"),
            (31, "A", "\x1b[97:65;2;65u\x1b[97:65;2:3u"),
        ] {
            let mut terminal = terminal(9, 9, &format!("\x1b[?1h\x1b[>{flags}u"));
            let bytes = terminal.encode(name.parse().unwrap()).unwrap();
            assert_eq!(String::from_utf8(bytes).unwrap(), sent, "{name} under {flags}");
        }
    }

    #[test]
    fn text_is_typed_key_by_key_if_the_program_wants_all_keys() {
        let typed = |modes, text: &str| terminal(9, 9, modes).encode_text(text.into());
        assert_eq!(typed("\x1b[>8u", "aB\n\x03"), b"\x1b[97u\x1b[98;2u\x1b[13u\x1b[99;5u");
        assert_eq!(typed("\x1b[>8u", "\x1b[A"), b"\x1b[A");
        assert_eq!(typed("\x1b[>3u", "aB\n"), b"aB\n");
    }

    #[test]
    fn only_known_flags_are_acknowledged_and_a_full_stack_drops_its_oldest() {
        let full = "\x1b[>2u".to_owned() + &"\x1b[>1u".repeat(15) + "\x1b[>8u\x1b[<u";
        for (changes, flags) in [
            ("\x1b[>255u", 31),
            ("\x1b[=5u\x1b[=8;2u\x1b[=1;3u", 12),
            ("\x1b[>1u\x1b[?1049h", 0),
            (&full, 1),
            (&(full.clone() + "\x1b[<15u"), 0),
        ] {
            let mut answer = Vec::new();
            terminal(9, 9, changes).feed(b"\x1b[?u", &mut answer);
            assert_eq!(answer, format!("\x1b[?{flags}u").as_bytes(), "{changes:?}");
        }
    }
}
