//! Masks output that comes in pieces. How it is cut into pieces makes no difference to the result.

use super::masks::{LOOK_BACK, Masks};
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
        self.advance(masks, false)
    }

    fn advance(&mut self, masks: &Masks, may_hold: bool) -> Vec<u8> {
        let (view, mut output) = (View::of(&self.recent), Vec::with_capacity(self.recent.len()));
        let mut place = view.place_of(self.searched);
        let (found, open) = masks.search(&view, place);
        let first_open = |place| open.get(open.partition_point(|&start| start < place)).copied();
        for secret in found {
            if secret.start < place {
                continue;
            } else if may_hold && first_open(place).is_some_and(|start| start <= secret.start) {
                // A secret that starts sooner, or is longer, may yet take its place.
                break;
            }
            place = secret.range.end;
            let (start, end) = (view.offset_of(secret.range.start), view.offset_of(place - 1) + 1);
            self.show_up_to(start, &mut output);
            if self.shown < end {
                output.extend(format!("[secret {}]", secret.name).bytes());
                output.extend(view::colours(&self.recent[self.shown..end]).flatten());
                self.shown = end;
            }
        }
        let open = first_open(place);
        self.searched = open.map_or(self.recent.len(), |start| view.offset_of(start));
        self.show_up_to(if may_hold { self.searched } else { self.recent.len() }, &mut output);

        let context = open.unwrap_or(view.text.len()).checked_sub(LOOK_BACK + 1);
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
