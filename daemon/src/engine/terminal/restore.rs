//! Gives the terminal back the modes that it had before a command.

use cleat_proto::text::RESET_MODES;

use super::emulator::Cursor;
use super::modes::{self, dec};
use super::redraw::{self, RESET_ORIGIN};
use super::{Terminal, cells};

/// The modes that stay as a command has left them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spared {
    /// The tab stops and the cursor's shape, which a person may have chosen.
    pub preferences: bool,
    /// Those that a line editor turns on, since one may be open already.
    pub editor_modes: bool,
}

const EDITOR_MODES: [u16; 3] =
    [dec::APPLICATION_CURSOR_KEYS, dec::APPLICATION_KEYPAD, dec::BRACKETED_PASTE];

impl Terminal {
    /// The modes, as the sequences that set them. They are empty for a new terminal.
    ///
    /// Keyboard protocols are left out. A shell that uses one turns it on at each prompt.
    pub fn modes(&mut self) -> String {
        if !self.backlog.is_short_plain_text() {
            self.catch_up();
        }
        self.layout_sequences(true) + &self.other_mode_sequences()
    }

    /// Returns to the main screen, and to the modes that there were `before`. Returns the output
    /// that has done it, which is nothing after most commands.
    pub fn restore_modes(&mut self, before: &str, spared: Spared) -> Vec<u8> {
        let is_unchanged = self.modes() == before
            && !self.in_alternate_screen()
            && !self.is_synchronizing()
            && self.emulator.keyboard().flags() == 0
            && self.emulator.modes.modify_other_keys == 0;
        if is_unchanged {
            return Vec::new();
        }
        self.catch_up();
        let (mut cursor, had_margins) = (self.emulator.cursor(), self.emulator.has_margins());
        let mut output = String::new();
        if self.in_alternate_screen() {
            cursor = self.emulator.main_cursor;
            // Each screen has keyboard flags of its own.
            output += "\x1b[<99u\x1b[?1049l";
        }
        output += RESET_MODES;
        output += RESET_ORIGIN;
        if self.emulator.modes.tab_stops.is_some() {
            output += &modes::tab_sequences(&modes::usual_tab_stops(self.size().cols.get()));
        }
        output += &(before.to_owned() + &self.spared_sequences(spared));
        self.emulator.feed(output.as_bytes());

        // Setting margins has sent the cursor to the top, where the prompt would overwrite text.
        let below_text =
            (had_margins && !self.emulator.has_margins()).then(|| self.go_below(cursor));
        let place = below_text.flatten().unwrap_or_else(|| {
            let place =
                redraw::place_cursor(self.emulator.screen(), cursor, &self.emulator.addressable());
            format!("\x1b[m{place}{}", self.emulator.grid.pen())
        });
        self.emulator.feed(place.as_bytes());
        (output + &place).into_bytes()
    }

    /// The sequences that give the `spared` modes their present values.
    fn spared_sequences(&self, spared: Spared) -> String {
        let (modes, mut output) = (&self.emulator.modes, String::new());
        if spared.preferences {
            output += &modes::tab_sequences(&modes.tab_columns(self.size().cols.get()));
            output += &format!("\x1b[{} q", modes.cursor_shape);
        }
        if spared.editor_modes {
            output += &modes.dec.sequences(|mode| EDITOR_MODES.contains(&mode));
        }
        output
    }

    /// The output that goes to a new line below all text, if there is any below the `cursor`'s row.
    fn go_below(&self, cursor: Cursor) -> Option<String> {
        let has_text = |&row: &u16| cells::used_width(self.emulator.screen(), row) > 0;
        let last = (cursor.row..self.size().rows.get()).rfind(has_text)?;
        Some(format!("\x1b[{}H\n", last + 1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::tests::{terminal, varied_output};
    use super::*;

    fn restored(start_up: &str, command: &str, spared: Spared) -> Terminal {
        let mut terminal = terminal(20, 4, start_up);
        let before = terminal.modes();
        terminal.feed(command.as_bytes(), &mut Vec::new());
        terminal.restore_modes(&before, spared);
        terminal
    }

    #[test]
    fn a_tidy_command_needs_no_output() {
        let mut terminal = terminal(20, 4, "\x1b[31ma\x1b[m\x1b[?1049h\x1b[?1h\x1b[?1l\x1b[?1049l");
        assert_eq!(terminal.restore_modes("", Spared::default()), b"");
    }

    #[test]
    fn the_prompt_comes_after_the_text() {
        for (command, text) in [
            ("a\x1b[31m", "a$"),
            ("a\r\nb\r\nc\x1b[1;2r", "a\nb\nc\n$"),
            ("a\x1b[?47h\x1b[4;9Hb", "a$"),
            ("\x1b[4h0123456789abcdefghij", "0123456789abcdefghij\n$"),
        ] {
            let mut terminal = restored("", command, Spared::default());
            terminal.feed(b"$", &mut Vec::new());
            assert_eq!(terminal.text_with(0, true), text, "{command:?}");
        }
    }

    #[test]
    fn what_is_spared_stays() {
        let left = "\x1b[3g\x1b[5 q\x1b[?25l\x1b[?2004h";
        let kept = |spared| restored("", left, spared).modes();
        assert_eq!(kept(Spared { preferences: true, editor_modes: false }), "\x1b[3g\x1b[5 q");
        assert_eq!(kept(Spared { preferences: false, editor_modes: true }), "\x1b[?2004h");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn whatever_a_command_does_the_modes_come_back(
            start_up in prop::sample::select(vec!["", "\x1b[3 q\x1b=", "\x1b[3g\x1b[1;3r\x1b[32m"]),
            command in varied_output(),
        ) {
            let [mut wanted, mut found] =
                [terminal(20, 4, start_up), restored(start_up, &command, Spared::default())];
            prop_assert_eq!(found.modes(), wanted.modes());
            prop_assert_eq!(&found.emulator.modes, &wanted.emulator.modes);
            prop_assert!(!found.in_alternate_screen());
        }
    }
}
