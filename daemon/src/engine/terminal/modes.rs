//! The modes that vt100 does not keep.

use std::fmt::Write;

use crate::engine::escape::Csi;

/// The deepest stack of keyboard flags that a program can push.
const KEYBOARD_DEPTH: usize = 16;

/// The modes that the main screen and the alternate screen keep separately.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScreenModes {
    /// The scroll region's first and last rows, from 1, unless it is the whole screen.
    pub region: Option<(u16, u16)>,
    /// Whether rows are counted from the region's top.
    pub origin: bool,
    /// The flags of kitty's keyboard protocol, the one in force last.
    keyboard: Vec<u16>,
}

impl ScreenModes {
    pub fn keyboard_flags(&self) -> u16 {
        self.keyboard.last().copied().unwrap_or(0)
    }

    /// Applies `CSI > flags u`, `CSI < count u` or `CSI = flags ; how u`.
    pub fn change_keyboard(&mut self, csi: &Csi) {
        let (flags, current) = (csi.number(0) & 0x1f, self.keyboard_flags());
        match csi.prefix {
            Some(b'>') if self.keyboard.len() < KEYBOARD_DEPTH => self.keyboard.push(flags),
            Some(b'<') => {
                self.keyboard.truncate(self.keyboard.len().saturating_sub(csi.count(0).into()))
            }
            _ => {
                self.keyboard.pop();
                self.keyboard.push(match csi.number(1) {
                    2 => current | flags,
                    3 => current & !flags,
                    _ => flags,
                });
            }
        }
    }

    /// The sequences that bring a new terminal's keyboard to this state.
    pub fn keyboard_sequences(&self) -> String {
        self.keyboard.iter().map(|flags| format!("\x1b[>{flags}u")).collect()
    }
}

/// The character sets. Saving the cursor saves these too.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Charsets {
    /// Whether G0 and G1 are DEC's line drawing set.
    pub draws_lines: [bool; 2],
    /// Whether G1 is in use.
    pub shifted: bool,
}

/// All the modes that are tracked here.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Modes {
    /// The main screen's, and the alternate screen's.
    pub screens: [ScreenModes; 2],
    pub charsets: Charsets,
    pub saved_charsets: Charsets,
    /// Insert mode: a character pushes the rest of its row to the right.
    pub inserts: bool,
    /// Autowrap is off: characters past the last column overwrite it.
    pub no_wrap: bool,
    /// The tab stops, sorted, unless they are at every eighth column.
    pub tab_stops: Option<Vec<u16>>,
    pub reports_focus: bool,
    /// Whether the program is in the middle of a synchronized update.
    pub synchronizing: bool,
    /// The level of xterm's `modifyOtherKeys`.
    pub modify_other_keys: u16,
}

impl Modes {
    /// Whether vt100 draws text correctly on its own.
    pub fn is_plain(&self) -> bool {
        self.charsets.draws_lines == [false; 2]
            && !self.inserts
            && !self.no_wrap
            && self.tab_stops.is_none()
    }

    /// The tab stops of a screen `cols` wide.
    pub fn tab_columns(&self, cols: u16) -> Vec<u16> {
        self.tab_stops.clone().unwrap_or_else(|| (8..cols).step_by(8).collect())
    }

    /// The sequences that give a new terminal these tab stops. They move the cursor.
    pub fn tab_sequences(&self) -> String {
        let mut output = String::new();
        if let Some(stops) = &self.tab_stops {
            output += "\x1b[3g";
            for stop in stops {
                let _ = write!(output, "\x1b[{}G\x1bH", stop + 1);
            }
        }
        output
    }

    /// The sequences that set the character sets, insert mode and autowrap. None moves the cursor.
    pub fn text_sequences(&self) -> String {
        let Charsets { draws_lines: [g0, g1], shifted } = self.charsets;
        [
            (g0, "\x1b(0"),
            (g1, "\x1b)0"),
            (shifted, "\x0e"),
            (self.inserts, "\x1b[4h"),
            (self.no_wrap, "\x1b[?7l"),
        ]
        .into_iter()
        .filter_map(|(is_set, sequence)| is_set.then_some(sequence))
        .collect()
    }
}
