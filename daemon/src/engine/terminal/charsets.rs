//! The character sets of a VT220, by which ASCII letters can stand for other characters.

use crate::engine::escape::line_drawing;

const ASCII: u8 = b'B';
const BRITISH: u8 = b'A';
const LINE_DRAWING: u8 = b'0';

/// For each of G0 to G3: what follows ESC to give it a set, and what puts it in use.
const SLOTS: [(char, &str); 4] = [('(', ""), (')', "\x0e"), ('*', "\x1bn"), ('+', "\x1bo")];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Charsets {
    /// G0 to G3, each by the letter that names its set.
    sets: [u8; 4],
    /// Which of them is in use.
    pub in_use: usize,
    /// Which one the next character alone comes from.
    pub single_shift: Option<usize>,
}

impl Default for Charsets {
    fn default() -> Self {
        Self { sets: [ASCII; 4], in_use: 0, single_shift: None }
    }
}

impl Charsets {
    /// Undoes [`Charsets::sequences`].
    pub const RESET: &str = "\x0f\x1b(B\x1b)B\x1b*B\x1b+B";

    /// Whether every character stands for itself, whichever set is in use.
    pub fn is_plain(&self) -> bool {
        self.sets == [ASCII; 4] && self.single_shift.is_none()
    }

    /// Gives a slot the set with this `name`. One that is not known counts as ASCII.
    pub fn designate(&mut self, slot: usize, name: &[u8]) {
        self.sets[slot] = match *name {
            [known @ (BRITISH | LINE_DRAWING)] => known,
            _ => ASCII,
        };
    }

    /// What `c` stands for, as the next character that is printed.
    pub fn translate(&mut self, c: char) -> char {
        match self.sets[self.single_shift.take().unwrap_or(self.in_use)] {
            LINE_DRAWING => line_drawing(c),
            BRITISH if c == '#' => '£',
            _ => c,
        }
    }

    /// The sequences that give a new terminal these sets.
    pub fn sequences(&self) -> String {
        let changed = SLOTS.iter().zip(self.sets).filter(|(_, name)| *name != ASCII);
        let designations =
            changed.map(|((slot, _), name)| format!("\x1b{slot}{}", char::from(name)));
        designations.collect::<String>() + SLOTS[self.in_use].1
    }
}
