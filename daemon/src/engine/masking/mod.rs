//! Replaces secrets in output with `[secret NAME]`, before anything shows or stores it.
//!
//! - `forms` gives the ways in which a value can be written, and `shapes` the tokens that are known
//!   by their look.
//! - `view` is the text that is searched: the output without its colours and line breaks.
//! - `masks` finds secrets in a view, and `stream` does so across reads.

mod forms;
mod masks;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;
mod view;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use self::masks::Masks;
pub use self::stream::Masker;
use super::Moment;
use super::text::Stream;
use crate::saved::v2 as saved;

/// The longest that text is held back because it may be the start of a secret.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// Where output comes from: a pipe, or else the terminal.
pub type Origin = Option<Stream>;

/// A session's masks, and how far each source of its output has been searched.
#[derive(Debug, Default)]
pub struct Masking {
    masks: Arc<Masks>,
    maskers: [Masker; 3],
    /// When the text that is held back began to be held.
    held_at: Option<Moment>,
}

impl Masking {
    pub fn set_masks(&mut self, masks: Arc<Masks>) {
        self.masks = masks;
    }

    fn masker(&mut self, origin: Origin) -> (&mut Masker, &Masks) {
        (&mut self.maskers[origin.map_or(2, |stream| stream as usize)], &self.masks)
    }

    /// What can be shown once `bytes` are added. They may end anywhere.
    pub fn push<'a>(&mut self, now: Moment, origin: Origin, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let (masker, masks) = self.masker(origin);
        if masks.is_empty() && !masker.is_holding() {
            return bytes.into();
        }
        let was_holding = masker.is_holding();
        let shown = masker.push(masks, bytes);
        let is_same_hold = was_holding && shown.is_empty();
        self.held_at = self.held_at.filter(|_| is_same_hold).or(Some(now));
        shown.into()
    }

    /// Gives up what is held back. If the rest of a secret follows, that rest is still masked.
    pub fn release(&mut self, origin: Origin) -> Vec<u8> {
        let (masker, masks) = self.masker(origin);
        masker.release(masks)
    }

    /// When what is held back must be released.
    pub fn deadline(&self) -> Option<Moment> {
        let is_holding = self.maskers.iter().any(Masker::is_holding);
        is_holding.then(|| self.held_at.unwrap_or_default() + LONGEST_HOLD)
    }

    pub fn masks(&self) -> &Arc<Masks> {
        &self.masks
    }

    /// The masks are not in the record. They must be set again before any output.
    pub fn save(&self) -> Option<[saved::Masker<'_>; 3]> {
        (!self.masks.is_empty()).then(|| self.maskers.each_ref().map(Masker::save))
    }

    pub fn restore(saved: Option<[saved::Masker; 3]>) -> Self {
        Self {
            maskers: saved.map(|it| it.map(Masker::restore)).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Masks {
    /// A whole `text`, such as a command, with its secrets masked.
    pub fn mask(&self, text: String) -> String {
        if self.is_empty() {
            return text;
        }
        let mut masker = Masker::default();
        let masked = [masker.push(self, text.as_bytes()), masker.release(self)];
        String::from_utf8_lossy(&masked.concat()).into()
    }

    /// The same for a directory that is to be recorded.
    pub fn mask_path(&self, path: &Path) -> PathBuf {
        path.to_str().map_or(path.into(), |text| self.mask(text.into()).into())
    }
}
