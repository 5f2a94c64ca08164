//! Masks output that comes in pieces. How it is cut into pieces makes no difference to the result.

use super::masks::{Found, LOOK_BACK, Masks};
use super::view::{self, View};
use crate::saved::v2 as saved;

/// Masks one source of output, as it comes in pieces.
#[derive(Debug, Default)]
pub struct Masker {
    /// The latest output: a little that gives context, and then all that may be part of a secret.
    recent: Vec<u8>,
    /// How much of that can start no further secret, and how much has been passed on.
    searched: usize,
    shown: usize,
}

impl Masker {
    /// Whether some output is being held back.
    pub fn is_holding(&self) -> bool {
        self.shown < self.recent.len()
    }

    /// What can be shown once `bytes` are added.
    pub fn push(&mut self, masks: &Masks, bytes: &[u8]) -> Vec<u8> {
        self.recent.extend_from_slice(bytes);
        self.advance(masks, true)
    }

    /// All that is held back, with any whole secret in it masked.
    pub fn release(&mut self, masks: &Masks) -> Vec<u8> {
        let held = if self.is_holding() { self.advance(masks, false) } else { Vec::new() };
        // The terminal drops a sequence that a command has left unfinished. If it stayed here, it
        // would take the first characters of the next command's output for its own last ones.
        if view::ends_in_half_sequence(&self.recent) {
            *self = Self::default();
        }
        held
    }

    fn advance(&mut self, masks: &Masks, may_hold: bool) -> Vec<u8> {
        let (view, mut output) = (View::of(&self.recent), Vec::with_capacity(self.recent.len()));
        let (found, open) = masks.search(&view, view.place_of(self.searched));
        // The first place that has to be searched again when more output comes.
        let mut undecided = open.first().copied();
        for Found { start, range, name } in found {
            if undecided.is_some_and(|place| place < range.end) {
                if may_hold {
                    // More output may complete a secret that comes before this one or overlaps it.
                    undecided = undecided.min(Some(start));
                    break;
                }
                undecided = open.get(open.partition_point(|&place| place < range.end)).copied();
            }
            self.show_up_to(view.offset_of(range.start), &mut output);
            // Of a secret that overlaps the one before, the mask stands for the rest.
            let end = view.offset_of(range.end - 1) + 1;
            if self.shown < end {
                output.extend(format!("[secret {name}]").bytes());
                output.extend(view::colours(&self.recent[self.shown..end]).flatten());
                self.shown = end;
            }
        }
        self.searched = undecided.map_or(self.recent.len(), |place| view.offset_of(place));
        self.show_up_to(if may_hold { self.searched } else { self.recent.len() }, &mut output);

        let context = undecided.unwrap_or(view.text.len()).checked_sub(LOOK_BACK + 1);
        let dropped = self.recent.drain(..context.map_or(0, |place| view.offset_of(place))).len();
        (self.searched, self.shown) = (self.searched - dropped, self.shown - dropped);
        output
    }

    fn show_up_to(&mut self, end: usize, output: &mut Vec<u8>) {
        output.extend_from_slice(self.recent.get(self.shown..end).unwrap_or_default());
        self.shown = self.shown.max(end);
    }

    pub(super) fn save(&self) -> saved::Masker<'_> {
        saved::Masker { recent: self.recent[..].into(), searched: self.searched, shown: self.shown }
    }

    pub(super) fn restore(saved::Masker { recent, searched, shown }: saved::Masker) -> Self {
        Self { recent: recent.into_vec(), searched, shown }
    }
}
