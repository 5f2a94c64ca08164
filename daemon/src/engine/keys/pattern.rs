//! The search for a pattern on the screen. The runtime does the matching, one screen at a time.

use regex::Regex;

use crate::engine::screen::Screen;
use crate::engine::{CallId, ScreenSearch};

pub struct ScreenPattern {
    pattern: Regex,
    has_matched: bool,
    is_searching: bool,
    /// The [version](Screen::version) of the screen that was searched last.
    searched: Option<u64>,
}

impl ScreenPattern {
    pub fn new(pattern: Regex) -> Self {
        Self { pattern, has_matched: false, is_searching: false, searched: None }
    }

    /// A search of the screen, if it has changed and no search is under way.
    pub fn search(&mut self, call: CallId, screen: &Screen) -> Option<ScreenSearch> {
        if self.has_matched || self.is_searching || self.has_missed(screen) {
            return None;
        }
        (self.is_searching, self.searched) = (true, Some(screen.version()));
        let texts = [screen.text(), screen.text_to_match()];
        Some(ScreenSearch { call, pattern: self.pattern.clone(), texts })
    }

    pub fn on_searched(&mut self, is_match: bool) {
        self.is_searching = false;
        self.has_matched |= is_match;
    }

    pub fn has_matched(&self) -> bool {
        self.has_matched
    }

    /// Whether the screen, as it is now, is known not to match.
    pub fn has_missed(&self, screen: &Screen) -> bool {
        !self.has_matched && !self.is_searching && self.searched == Some(screen.version())
    }
}
