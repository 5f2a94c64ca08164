//! Which settings the terminal driver is to have between commands.
//!
//! They can be read and set only while the shell stands still with its line editor closed. It does
//! so before its first command, when the start-up files have had their say, and at each end mark.
//! What a command changed is then undone. What a person typed, such as `stty -ixon`, is kept.

use crate::saved::v2 as saved;

/// The terminal driver's settings. Only the system knows what the numbers mean.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Settings {
    /// The input, output, control and local flags.
    pub flags: [u64; 4],
    /// The special characters.
    pub special_codes: [u8; 16],
    /// Whether lines, echo, Enter and Ctrl-C work as usual.
    pub is_cooked: bool,
}

#[derive(Debug, Default)]
pub struct KeptSettings {
    /// Absent until the shell has first stood still.
    kept: Option<Settings>,
    /// Whether a command has run whose changes are to be undone.
    must_undo: bool,
    /// Whether the shell waits for its release, as far as its marks have told.
    is_shell_waiting: bool,
    /// Whether a release has been sent that the shell may not have needed. It would then not stand
    /// still at its next wait.
    has_spare_release: bool,
}

impl KeptSettings {
    pub fn kept(&self) -> Option<&Settings> {
        self.kept.as_ref()
    }

    /// A command starts, which `is_persons` if a person typed it at the prompt.
    pub fn on_command_start(&mut self, is_persons: bool) {
        (self.must_undo, self.is_shell_waiting) = (!is_persons, false);
    }

    pub fn must_undo(&self) -> bool {
        self.must_undo
    }

    pub fn set_shell_waiting(&mut self, is_waiting: bool) {
        self.is_shell_waiting = is_waiting && !self.has_spare_release;
    }

    pub fn set_spare_release(&mut self, has_spare_release: bool) {
        self.has_spare_release = has_spare_release;
    }

    /// Keeps the settings that were `found`, or else says that they must be put back.
    pub fn must_restore(&mut self, found: Settings) -> bool {
        // Ctrl-C can end the shell's wait. The settings are then its editor's, and must stay.
        if !self.is_shell_waiting {
            return false;
        }
        let must_undo = std::mem::take(&mut self.must_undo) && self.kept.is_some();
        if found.is_cooked && !must_undo {
            self.kept = Some(found);
        }
        self.kept != Some(found)
    }

    pub fn save(&self) -> saved::KeptSettings {
        let kept = self.kept.map(|kept| (kept.flags, kept.special_codes));
        saved::KeptSettings(kept, self.must_undo)
    }

    pub fn restore(saved::KeptSettings(kept, must_undo): saved::KeptSettings) -> Self {
        let kept =
            kept.map(|(flags, special_codes)| Settings { flags, special_codes, is_cooked: true });
        Self { kept, must_undo, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Settings = Settings { flags: [1; 4], special_codes: [0; 16], is_cooked: true };
    const CHANGED: Settings = Settings { flags: [2; 4], ..USUAL };
    const RAW: Settings = Settings { is_cooked: false, ..CHANGED };

    fn after_command(is_persons: bool) -> KeptSettings {
        let mut settings = KeptSettings { kept: Some(USUAL), ..KeptSettings::default() };
        settings.on_command_start(is_persons);
        settings.set_shell_waiting(true);
        settings
    }

    #[test]
    fn only_a_persons_change_is_kept_and_only_if_the_terminal_still_works() {
        for (is_persons, found, kept) in
            [(false, CHANGED, USUAL), (true, CHANGED, CHANGED), (true, RAW, USUAL)]
        {
            let mut settings = after_command(is_persons);
            assert_eq!(settings.must_restore(found), found != kept);
            assert_eq!(settings.kept(), Some(&kept));
        }
    }

    #[test]
    fn an_open_editor_is_left_alone() {
        let mut settings = after_command(false);
        settings.set_shell_waiting(false);
        assert!(!settings.must_restore(RAW));
    }
}
