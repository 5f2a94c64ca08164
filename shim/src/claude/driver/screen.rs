//! The little that is read from Claude Code's screen. No result comes from here.

use cleat_proto::v2::{Report, field};

/// What the screen shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct View {
    pub text: String,
    /// The prompt box, unless a dialog has taken its place. In a dialog, Enter would approve.
    pub prompt_box: Option<PromptBox>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PromptBox {
    /// It shows a hint when it is empty, so only the cursor can tell.
    pub is_empty: bool,
    /// Whether a turn is running, behind which a prompt would queue.
    pub is_busy: bool,
}

impl View {
    pub fn of(screen: &Report) -> Self {
        let text = field!(screen, Screen).cloned().unwrap_or_default();
        let rows: Vec<_> = text.lines().collect();
        let cursor = field!(screen, Cursor).map(|[col, row]| (*col, usize::from(*row)));
        // The box lies between the last two rules, and has the cursor.
        let mut rules = (0..rows.len()).rev().filter(|&row| rows[row].starts_with("────"));
        let prompt_box =
            rules.next().zip(rules.next()).zip(cursor).and_then(|((bottom, top), (col, row))| {
                let is_busy =
                    rows[bottom..].iter().any(|footer| footer.contains("esc to interrupt"));
                let is_box =
                    rows[top + 1].starts_with(['❯', '>']) && (top + 1..bottom).contains(&row);
                is_box.then_some(PromptBox {
                    is_empty: (col, row) == (2, top + 1) && bottom == top + 2,
                    is_busy,
                })
            });
        Self { text, prompt_box }
    }

    /// The last rows that hold any words.
    pub fn ending(&self) -> String {
        let mut rows: Vec<_> = self
            .text
            .lines()
            .map(str::trim)
            .filter(|row| row.contains(char::is_alphanumeric))
            .collect();
        rows.split_off(rows.len().saturating_sub(12)).join("\n")
    }
}
