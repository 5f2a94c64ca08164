//! The `[prompt_box]` table.

use serde::{Deserialize, Serialize};

/// The settings for commands from Claude Code's prompt box.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PromptBox {
    /// What lasts from one command to the next.
    pub mode: Mode,
    /// Whether every command may run.
    pub trust: bool,
    /// The leading words of more commands that may.
    pub allow: Vec<String>,
    /// The seconds after which a command is stopped. The plugin gives the hook 30 more than the
    /// most.
    pub timeout: UpTo<120>,
    /// How many lines of output are shown.
    pub lines: UpTo<1000>,
    /// How they are shown.
    pub style: Look,
}

impl Default for PromptBox {
    fn default() -> Self {
        Self {
            mode: Mode::Shell,
            trust: false,
            allow: Vec::new(),
            timeout: UpTo(20),
            lines: UpTo(40),
            style: Look::Colour,
        }
    }
}

/// What lasts from one prompt-box command to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The whole shell.
    Shell,
    /// Its directory.
    Cwd,
    /// Nothing.
    Stateless,
}

/// How a status line looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Look {
    /// With colour and glyphs.
    #[serde(alias = "color")]
    Colour,
    /// Without them, for screen readers.
    Plain,
}

/// A whole number from 1 to `MOST`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct UpTo<const MOST: u16>(pub u16);

impl<const MOST: u16> TryFrom<i64> for UpTo<MOST> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let fits = u16::try_from(number).ok().filter(|number| (1..=MOST).contains(number));
        fits.map(Self).ok_or_else(|| format!("must be from 1 to {MOST}"))
    }
}
