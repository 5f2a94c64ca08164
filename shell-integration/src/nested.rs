//! What is typed into a nested shell, which may be on another machine and has no files of ours.
//!
//! Text gets there as short lines of plain ASCII, which survive any terminal and line editor.
//! Each line adds a piece to a variable and prints a mark, and the last one runs the whole.

use serde::{Deserialize, Serialize};

use crate::hooks::{code_lines, pager_settings};

/// The most escaped text in one line. Terminals and small shells cut lines at 1,024 bytes.
const LONGEST_PIECE: usize = 600;

/// The syntax that a nested shell speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// bash, zsh, dash, ksh and busybox.
    Posix,
    /// fish.
    Fish,
}

/// The keys that enter `text`. Ctrl-U first drops stray input, and the space keeps the line out of
/// many shells' history.
fn typed_line(text: &str) -> Vec<u8> {
    format!("\x15 {text}\r").into_bytes()
}

/// A line that does nothing but print [`Mark::Answer`](crate::Mark::Answer) in a shell, and is a
/// syntax error in most other things.
pub fn probe(secret: &str) -> Vec<u8> {
    typed_line(&format!(r#"printf '\033]133;P;cleat={secret};%s\007' "$0""#))
}

impl Dialect {
    /// The dialect of the shell that gave `answer` to the [`probe`], if it is one that is known.
    pub fn of(answer: &str) -> Option<Self> {
        match answer {
            // fish has no `$0`.
            "" => Some(Self::Fish),
            name if name.ends_with("csh") => None,
            _ => Some(Self::Posix),
        }
    }

    /// The lines that give the shell its hooks. It marks a prompt after the last.
    pub fn hooks(self, secret: &str) -> Vec<Vec<u8>> {
        let script = match self {
            Self::Posix => include_str!("../hooks/nested.sh"),
            Self::Fish => include_str!("../hooks/nested.fish"),
        };
        let code =
            compact(script).replace("@SECRET@", secret).replace("@PAGERS@", &pager_settings());
        self.evaluation(&code, secret)
    }

    /// The lines that have a shell without hooks evaluate `code`.
    pub(crate) fn evaluation(self, code: &str, secret: &str) -> Vec<Vec<u8>> {
        let run = match self {
            Self::Posix => r#"eval "$(printf "$__cleat_text")""#,
            Self::Fish => r#"printf "$__cleat_text" | source"#,
        };
        self.lines(&format_pieces(code), run, &format!(r"printf '\033]133;P;cleat={secret};\007'"))
    }

    /// The lines that run `text`, with `status` as the status before it.
    ///
    /// The shell may have the hooks of an earlier release, so what these lines call never changes.
    pub fn command(self, text: &str, status: i32, secret: &str) -> Vec<Vec<u8>> {
        let pieces = format_pieces(text);
        let length: usize = pieces.iter().map(String::len).sum();
        self.lines(
            &pieces,
            &format!(r#"__cleat_begin {secret} {status} {length} && eval "$__cleat_run""#),
            "__cleat_mark P ''",
        )
    }

    /// The lines that collect `pieces` in `__cleat_text`. The last ends with the statement `run`,
    /// and the others with `acknowledge`, which prints [`Mark::Answer`](crate::Mark::Answer).
    fn lines(self, pieces: &[String], run: &str, acknowledge: &str) -> Vec<Vec<u8>> {
        let assign = if self == Self::Fish { "set -g __cleat_text " } else { "__cleat_text=" };
        let lines = pieces.iter().enumerate().map(|(index, piece)| {
            let earlier = if index == 0 { "" } else { r#""$__cleat_text""# };
            let then = if index + 1 == pieces.len() { run } else { acknowledge };
            typed_line(&format!("{assign}{earlier}'{piece}'; {then}"))
        });
        lines.collect()
    }
}

/// `script` without its indentation, empty lines and comment lines, so that it is quick to type.
pub(crate) fn compact(script: &str) -> String {
    let lines = code_lines(script).map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

/// `text` as a `printf` format that can go between single quotes, in at least one piece.
fn format_pieces(text: &str) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    for (index, byte) in text.bytes().enumerate() {
        if piece.len() >= LONGEST_PIECE {
            pieces.push(std::mem::take(&mut piece));
        }
        // These mean something to the quotes, to printf or to history expansion, and printf would
        // take a leading dash for an option.
        let is_special = br"'\%!".contains(&byte) || (index == 0 && byte == b'-');
        if (b' '..=b'~').contains(&byte) && !is_special {
            piece.push(byte.into());
        } else {
            piece += &format!("\\{byte:03o}");
        }
    }
    pieces.push(piece);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_short_and_plain_whatever_the_text() {
        let lines = Dialect::Posix.command(&"é'\t!\n~.".repeat(500), 0, "SECRET");
        for line in lines.iter().chain(&Dialect::Fish.hooks("SECRET")) {
            let body = &line[1..line.len() - 1];
            assert!(
                line.len() < 1000
                    && body.iter().all(|byte| (b' '..=b'~').contains(byte) && *byte != b'!')
            );
        }
    }

    /// The loop in nested.sh deletes that many lines from bash's history, the probe's included.
    #[test]
    fn the_hooks_take_fewer_than_16_lines() {
        assert!(Dialect::Posix.hooks("0123456789ABCDEF").len() < 16);
    }
}
