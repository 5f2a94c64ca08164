//! Keys by name, and the bytes that each sends in the modes that the program has set.

use std::str::FromStr;

use super::modes::dec;
use super::{Terminal, kitty};

/// The modifiers, as bits. xterm sends their sum plus one.
pub(super) const SHIFT: u8 = 1;
const ALT: u8 = 2;
pub(super) const CTRL: u8 = 4;

/// Longer text is never turned into key presses, which can take twenty times as many bytes.
const MOST_TYPED: usize = 64 << 10;

const PASTE_END: &str = "\x1b[201~";

/// A key with its modifiers, or a use of the mouse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub(super) code: Code,
    pub(super) modifiers: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    Character(char),
    /// An arrow, Home or End, by the letter that ends its sequence.
    Cursor(char),
    /// F1 to F4, likewise.
    Function(char),
    /// A key that sends `CSI number ~`.
    Numbered(u8),
    /// A button by xterm's number, at a column and row or else at the cursor.
    Mouse(u8, Option<(u16, u16)>),
}

/// xterm's numbers for the release of any button, and for the wheel.
const ANY_RELEASE: u8 = 3;
const WHEEL_UP: u8 = 64;
const WHEEL_DOWN: u8 = 65;

/// The key or use of the mouse that `name` means, without modifiers.
fn parse_code(name: &str) -> Option<Code> {
    if let Ok(c) = name.parse::<char>() {
        return (!c.is_control()).then_some(Code::Character(c));
    }
    let name = name.to_ascii_lowercase().replace(['_', ' '], "");
    let (name, place) = match name.split_once(':') {
        Some((name, place)) => {
            let (x, y) = place.split_once(',')?;
            (name, Some((x.parse().ok()?, y.parse().ok()?)))
        }
        None => (name.as_str(), None),
    };
    Some(match name.trim_start_matches("arrow") {
        "click" => Code::Mouse(0, Some(place?)),
        "scrollup" => Code::Mouse(WHEEL_UP, place),
        "scrolldown" => Code::Mouse(WHEEL_DOWN, place),
        _ if place.is_some() => return None,
        "enter" | "return" => Code::Character('\r'),
        "tab" => Code::Character('\t'),
        "esc" | "escape" => Code::Character('\x1b'),
        "backspace" => Code::Character('\x7f'),
        "space" => Code::Character(' '),
        "up" => Code::Cursor('A'),
        "down" => Code::Cursor('B'),
        "right" => Code::Cursor('C'),
        "left" => Code::Cursor('D'),
        "end" => Code::Cursor('F'),
        "home" => Code::Cursor('H'),
        "insert" | "ins" => Code::Numbered(2),
        "delete" | "del" => Code::Numbered(3),
        "pageup" | "pgup" => Code::Numbered(5),
        "pagedown" | "pgdn" => Code::Numbered(6),
        name => match name.strip_prefix('f')?.parse::<u8>().ok()? {
            number @ 1..=4 => Code::Function((b'O' + number).into()),
            number @ 5..=12 => {
                Code::Numbered([15, 17, 18, 19, 20, 21, 23, 24][usize::from(number - 5)])
            }
            _ => return None,
        },
    })
}

impl FromStr for Key {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let (mut rest, mut modifiers) = (name, 0);
        while let Some((first, last)) =
            rest.split_once(['+', '-']).filter(|(_, last)| !last.is_empty())
        {
            modifiers |= match first.to_ascii_lowercase().as_str() {
                "shift" => SHIFT,
                "alt" | "meta" | "option" => ALT,
                "ctrl" | "control" => CTRL,
                _ => break,
            };
            rest = last;
        }
        let code = match parse_code(rest) {
            // With a modifier, a letter names its key and only Shift says which case.
            Some(Code::Character(c)) if modifiers != 0 => Code::Character(c.to_ascii_lowercase()),
            Some(code) => code,
            None => {
                return Err(format!(
                    "{:?} is not a key. Keys are a character, Enter, Tab, Esc, Backspace, Space, \
                     Delete, Insert, Up, Down, Left, Right, Home, End, PageUp, PageDown, F1 to \
                     F12, Click:X,Y, ScrollUp and ScrollDown, after any of Ctrl+, Alt+ and Shift+",
                    &name[..name.floor_char_boundary(40)]
                ));
            }
        };
        Ok(Self { code, modifiers })
    }
}

impl Key {
    pub const ENTER: Self = Self { code: Code::Character('\r'), modifiers: 0 };
    pub const CTRL_C: Self = Self { code: Code::Character('c'), modifiers: CTRL };
    /// Those that interrupt, suspend and quit a program.
    pub const SIGNALS: [Self; 3] = [
        Self::CTRL_C,
        Self { code: Code::Character('z'), modifiers: CTRL },
        Self { code: Code::Character('\\'), modifiers: CTRL },
    ];

    /// The key that types `c`.
    fn typing(c: char) -> Self {
        let (c, modifiers) = match c {
            '\n' => ('\r', 0),
            '\r' | '\t' => (c, 0),
            '\0'..' ' => (char::from(c as u8 + b'@').to_ascii_lowercase(), CTRL),
            _ => (c, 0),
        };
        Self { code: Code::Character(c), modifiers }
    }
}

/// What a character's key sends without a keyboard protocol.
fn encode_legacy(c: char, modifiers: u8) -> String {
    let is_held = |modifier| modifiers & modifier != 0;
    let key = match c {
        '\t' if is_held(SHIFT) => "\x1b[Z".into(),
        'a'..='z' | '@' | '['..='_' | ' ' if is_held(CTRL) => char::from(c as u8 & 0x1f).into(),
        '2' if is_held(CTRL) => "\0".into(),
        '3'..='7' if is_held(CTRL) => char::from(c as u8 - b'3' + 0x1b).into(),
        '/' | '-' if is_held(CTRL) => "\x1f".into(),
        '8' | '?' if is_held(CTRL) => "\x7f".into(),
        '\x7f' if is_held(CTRL) => "\x08".into(),
        _ if is_held(SHIFT) => kitty::capital(c).unwrap_or(c).into(),
        _ => String::from(c),
    };
    if is_held(ALT) { format!("\x1b{key}") } else { key }
}

impl Terminal {
    /// The bytes that `key` sends now, or the reason that it can send none.
    pub fn encode(&mut self, key: Key) -> Result<Vec<u8>, String> {
        let (Key { code, modifiers }, modifier_code) = (key, key.modifiers + 1);
        let text = match code {
            Code::Mouse(button, place) => return self.encode_mouse(button, modifiers, place),
            Code::Character(c) => self.encode_character(c, modifiers),
            Code::Numbered(number) if modifiers == 0 => format!("\x1b[{number}~"),
            Code::Numbered(number) => format!("\x1b[{number};{modifier_code}~"),
            Code::Cursor(letter) | Code::Function(letter) if modifiers != 0 => {
                format!("\x1b[1;{modifier_code}{letter}")
            }
            Code::Cursor(letter) if !self.emulator.is_on(dec::APPLICATION_CURSOR_KEYS) => {
                format!("\x1b[{letter}")
            }
            Code::Cursor(letter) | Code::Function(letter) => format!("\x1bO{letter}"),
        };
        Ok(match self.emulator.keyboard().flags() {
            0 => text,
            flags => kitty::encode(key, flags, text),
        }
        .into_bytes())
    }

    fn encode_character(&self, c: char, modifiers: u8) -> String {
        let is_text = modifiers == 0 || modifiers == SHIFT && !c.is_control();
        let (modes, is_back_tab) = (&self.emulator.modes, (c, modifiers) == ('\t', SHIFT));
        if modes.modify_other_keys == 2 && !is_text && !is_back_tab {
            format!("\x1b[27;{};{}~", modifiers + 1, u32::from(c))
        } else if c == '\r' && modes.new_line {
            encode_legacy(c, modifiers) + "\n"
        } else {
            encode_legacy(c, modifiers)
        }
    }

    fn encode_mouse(
        &mut self,
        button: u8,
        modifiers: u8,
        place: Option<(u16, u16)>,
    ) -> Result<Vec<u8>, String> {
        let ((x, y), size) = (place.unwrap_or_else(|| self.cursor()), self.size());
        let (cols, rows) = (size.cols.get(), size.rows.get());
        if x >= cols || y >= rows {
            return Err(format!(
                "{x},{y} is outside the screen, which is {cols} by {rows} and counted from 0"
            ));
        }
        let is_on = |mode| self.emulator.is_on(mode);
        if !dec::MOUSE_TRACKING.into_iter().any(is_on) {
            if button < WHEEL_UP || !self.in_alternate_screen() {
                return Err("the program has not turned the mouse on. Use keys, or read_screen \
                            with scrollback"
                    .into());
            }
            // Terminals turn the wheel into arrows for a full-screen program.
            let arrow = Key {
                code: Code::Cursor(if button == WHEEL_UP { 'A' } else { 'B' }),
                modifiers: 0,
            };
            return Ok(self.encode(arrow)?.repeat(3));
        }
        let report = |is_press: bool| {
            // Only the SGR encoding says which button is released.
            let button = if is_press || is_on(dec::SGR_MOUSE) { button } else { ANY_RELEASE };
            let number = u16::from(button | modifiers << 2);
            let fields = [number + 32, x + 33, y + 33];
            if is_on(dec::SGR_MOUSE) {
                let action = if is_press { 'M' } else { 'm' };
                Ok(format!("\x1b[<{number};{};{}{action}", x + 1, y + 1).into_bytes())
            } else if is_on(dec::UTF8_MOUSE) {
                Ok(format!("\x1b[M{}", String::from_utf16_lossy(&fields)).into_bytes())
            } else if x.max(y) > 222 {
                Err("the program's mouse mode reaches only to column and row 222".to_owned())
            } else {
                Ok([&b"\x1b[M"[..], &fields.map(|field| field as u8)].concat())
            }
        };
        let is_released = button < WHEEL_UP && !is_on(dec::MOUSE_PRESSES);
        Ok([report(true)?, if is_released { report(false)? } else { Vec::new() }].concat())
    }

    /// The bytes that typing `text` sends now. Text with an Esc in it is taken as encoded already.
    pub fn encode_text(&mut self, text: String) -> Vec<u8> {
        let wants_keys = self.emulator.keyboard().flags() & kitty::ALL_KEYS != 0;
        if !wants_keys || text.len() > MOST_TYPED || text.contains('\x1b') {
            return text.into_bytes();
        }
        text.chars().flat_map(|c| self.encode(Key::typing(c)).unwrap_or_default()).collect()
    }

    /// The bytes that pasting `text` sends now. The text cannot end the paste itself.
    pub fn encode_paste(&self, mut text: String) -> Vec<u8> {
        if !self.emulator.is_on(dec::BRACKETED_PASTE) {
            return text.into_bytes();
        }
        text = text.replace(PASTE_END, "^[[201~");
        format!("\x1b[200~{text}{PASTE_END}").into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;
    use super::*;

    #[test]
    fn keys_follow_the_modes() {
        for (modes, name, sent) in [
            ("", "ENTER", "\r"),
            ("", "G", "G"),
            ("", "+", "+"),
            ("", "Alt++", "\x1b+"),
            ("", "ctrl+A", "\x01"),
            ("", "Ctrl+Alt+x", "\x1b\x18"),
            ("", "Ctrl+Space", "\0"),
            ("", "Alt+Shift+b", "\x1bB"),
            ("", "Shift+Tab", "\x1b[Z"),
            ("", "Home", "\x1b[H"),
            ("", "F1", "\x1bOP"),
            ("", "Shift+F12", "\x1b[24;2~"),
            ("", "page_down", "\x1b[6~"),
            ("\x1b[?1h", "Up", "\x1bOA"),
            ("\x1b[?1h", "Ctrl+Left", "\x1b[1;5D"),
            ("\x1b[20h", "Enter", "\r\n"),
            ("\x1b[>1u\x1b[<u", "Ctrl+C", "\x03"),
            ("\x1b[>4;2m", "Ctrl+C", "\x1b[27;5;99~"),
            ("\x1b[?1000h", "Click:0,2", "\x1b[M !#\x1b[M#!#"),
            ("\x1b[?1002;1006h", "Ctrl+Click:4,1", "\x1b[<16;5;2M\x1b[<16;5;2m"),
            ("\x1b[?1000;1006hab", "ScrollDown", "\x1b[<65;3;1M"),
            ("\x1b[?1049h", "ScrollUp", "\x1b[A\x1b[A\x1b[A"),
        ] {
            assert_eq!(
                terminal(9, 9, modes).encode(name.parse().unwrap()).unwrap(),
                sent.as_bytes(),
                "{name}"
            );
        }
    }

    #[test]
    fn what_cannot_be_pressed_is_refused() {
        for name in ["", "Hyper+A", "F13", "Ctrl+", "Click", "Click:-1,2", "Up:1,1", "ab"] {
            assert!(name.parse::<Key>().is_err(), "{name}");
        }
        for (modes, name) in [("", "Click:1,1"), ("", "ScrollUp"), ("\x1b[?1000h", "Click:9,0")] {
            assert!(terminal(9, 9, modes).encode(name.parse().unwrap()).is_err(), "{name}");
        }
    }
}
