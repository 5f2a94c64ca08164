//! The terminal's modes, and the sequences that give them to another terminal.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::charsets::Charsets;
use super::kitty::FlagStack;

/// The numbers of the DEC modes that are kept.
pub mod dec {
    pub const APPLICATION_CURSOR_KEYS: u16 = 1;
    pub const REVERSE_VIDEO: u16 = 5;
    /// Rows and columns count from the margins, and the cursor stays inside those.
    pub const ORIGIN: u16 = 6;
    pub const AUTOWRAP: u16 = 7;
    pub const MOUSE_PRESSES: u16 = 9;
    pub const SHOW_CURSOR: u16 = 25;
    /// Moving left from a row's start leads to the end of the row that wrapped into it.
    pub const REVERSE_WRAP: u16 = 45;
    pub const APPLICATION_KEYPAD: u16 = 66;
    /// Left and right margins can be set.
    pub const SIDE_MARGINS: u16 = 69;
    pub const FOCUS_REPORTS: u16 = 1004;
    pub const UTF8_MOUSE: u16 = 1005;
    pub const SGR_MOUSE: u16 = 1006;
    pub const BRACKETED_PASTE: u16 = 2004;
    /// The program is in the middle of a frame.
    pub const SYNCHRONIZED_UPDATE: u16 = 2026;

    /// What the mouse reports: presses, releases too, drags too, or all motion. One is on at most.
    pub const MOUSE_TRACKING: [u16; 4] = [MOUSE_PRESSES, 1000, 1002, 1003];
    /// How the mouse's reports are encoded. One is on at most.
    pub const MOUSE_ENCODINGS: [u16; 2] = [UTF8_MOUSE, SGR_MOUSE];

    pub fn is_kept(mode: u16) -> bool {
        const OTHERS: [u16; 11] = [
            APPLICATION_CURSOR_KEYS,
            REVERSE_VIDEO,
            ORIGIN,
            AUTOWRAP,
            SHOW_CURSOR,
            REVERSE_WRAP,
            APPLICATION_KEYPAD,
            SIDE_MARGINS,
            FOCUS_REPORTS,
            BRACKETED_PASTE,
            SYNCHRONIZED_UPDATE,
        ];
        [&OTHERS[..], &MOUSE_TRACKING, &MOUSE_ENCODINGS].iter().any(|modes| modes.contains(&mode))
    }
}

/// Which DEC modes are on. It holds those that differ from a new terminal's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DecModes(BTreeSet<u16>);

impl DecModes {
    fn is_on_at_first(mode: u16) -> bool {
        matches!(mode, dec::AUTOWRAP | dec::SHOW_CURSOR)
    }

    pub fn is_on(&self, mode: u16) -> bool {
        self.0.contains(&mode) != Self::is_on_at_first(mode)
    }

    pub fn set(&mut self, mode: u16, is_on: bool) {
        if dec::MOUSE_TRACKING.contains(&mode) {
            self.0.retain(|other| !dec::MOUSE_TRACKING.contains(other));
        } else if dec::MOUSE_ENCODINGS.contains(&mode) && is_on {
            self.0.retain(|other| !dec::MOUSE_ENCODINGS.contains(other));
        }
        if is_on == Self::is_on_at_first(mode) {
            self.0.remove(&mode);
        } else if dec::is_kept(mode) {
            self.0.insert(mode);
        }
    }

    /// The sequences for the modes that are `wanted`, and differ from a new terminal's.
    pub fn sequences(&self, wanted: impl Fn(u16) -> bool) -> String {
        let sequence = |&mode: &u16| match mode {
            // More terminals know this form.
            dec::APPLICATION_KEYPAD => "\x1b=".into(),
            _ => format!("\x1b[?{mode}{}", if self.is_on(mode) { 'h' } else { 'l' }),
        };
        self.0.iter().filter(|&&mode| wanted(mode)).map(sequence).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Modes {
    pub dec: DecModes,
    /// What a program has saved of those, with `CSI ? number s`.
    pub saved_dec: DecModes,
    pub charsets: Charsets,
    /// Insert mode: a character pushes the rest of its row to the right.
    pub inserts: bool,
    /// New line mode: a line feed also goes to the row's start, and Enter also sends a line feed.
    pub new_line: bool,
    /// Whether new characters are protected from selective erasure.
    pub protects: bool,
    /// The tab stops, sorted, unless they are at every eighth column.
    pub tab_stops: Option<Vec<u16>>,
    /// The cursor's shape, by its number in `CSI number SP q`.
    pub cursor_shape: u16,
    /// The level of xterm's `modifyOtherKeys`.
    pub modify_other_keys: u16,
    /// The flags of kitty's keyboard protocol, for the main screen and the alternate screen.
    pub keyboards: [FlagStack; 2],
}

/// The tab stops that a new terminal has.
pub fn usual_tab_stops(cols: u16) -> Vec<u16> {
    (8..cols).step_by(8).collect()
}

/// The sequences that leave a terminal with these tab stops alone. They move the cursor.
pub fn tab_sequences(stops: &[u16]) -> String {
    stops.iter().fold("\x1b[3g".into(), |output, stop| format!("{output}\x1b[{}G\x1bH", stop + 1))
}

impl Modes {
    /// Whether characters are printed as a new terminal prints them.
    pub fn prints_plainly(&self) -> bool {
        self.charsets.is_plain() && self.dec.is_on(dec::AUTOWRAP) && !self.inserts && !self.protects
    }

    /// The tab stops of a screen `cols` wide.
    pub fn tab_columns(&self, cols: u16) -> Vec<u16> {
        self.tab_stops.clone().unwrap_or_else(|| usual_tab_stops(cols))
    }

    /// The sequences for the modes that bear on text. None moves the cursor.
    pub fn text_sequences(&self) -> String {
        let flags =
            [(self.inserts, "\x1b[4h"), (self.new_line, "\x1b[20h"), (self.protects, "\x1b[1\"q")];
        let mut output = self.charsets.sequences();
        output
            .extend(flags.into_iter().filter_map(|(is_set, sequence)| is_set.then_some(sequence)));
        output + &self.dec.sequences(|mode| matches!(mode, dec::AUTOWRAP | dec::REVERSE_WRAP))
    }

    /// The sequences for the modes that bear on the keyboard, the mouse and the screen's look.
    pub fn input_sequences(&self) -> String {
        use dec::{AUTOWRAP, ORIGIN, REVERSE_WRAP, SIDE_MARGINS, SYNCHRONIZED_UPDATE};
        let mut output = self.dec.sequences(|mode| {
            !matches!(mode, AUTOWRAP | REVERSE_WRAP | ORIGIN | SIDE_MARGINS | SYNCHRONIZED_UPDATE)
        });
        if self.cursor_shape > 0 {
            let _ = write!(output, "\x1b[{} q", self.cursor_shape);
        }
        output
    }

    /// The sequence for xterm's keyboard protocol, if that is on.
    pub fn modify_other_keys_sequence(&self) -> String {
        match self.modify_other_keys {
            0 => String::new(),
            level => format!("\x1b[>4;{level}m"),
        }
    }
}
