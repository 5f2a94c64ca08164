//! Text that the daemon and its clients both write for terminals and shells.

/// Undoes the modes that a program can leave on: a synchronized update, keyboard protocols, cursor
/// keys, keypad, mouse, focus reports, bracketed paste, the cursor's look, colours, character
/// sets, insertion, wrapping, new line mode, protection and the margins.
pub const RESET_MODES: &str = "\
    \x1b[?2026l\x1b[<99u\x1b[>4m\x1b[?1l\x1b>\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\
    \x1b[?1005l\x1b[?1006l\x1b[?1015l\x1b[?1016l\x1b[?1004l\x1b[?2004l\x1b[?25h\x1b[0 q\x1b[m\
    \x1b[?5l\x0f\x1b(B\x1b)B\x1b*B\x1b+B\x1b[4l\x1b[?7h\x1b[?45l\x1b[20l\x1b[0\"q\x1b[?69l\
    \x1b7\x1b[r\x1b8";

/// Returns from a full-screen program's screen to the main one.
pub const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";

/// The first `count` characters of `text`.
pub fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(at, _)| &text[..at])
}

/// Joins `words` into a command that bash, zsh and fish all read as those words.
pub fn quote(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote_word = |word: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.into();
        }
        let escape = |(at, c): (usize, char)| {
            // Inside single quotes, fish takes a backslash for an escape if another or a quote
            // follows. Such a backslash goes outside the quotes, as a quote itself does.
            let is_read = || matches!(word.as_bytes().get(at + 1), None | Some(b'\\' | b'\''));
            if c == '\'' || c == '\\' && is_read() { format!("'\\{c}'") } else { c.into() }
        };
        format!("'{}'", word.char_indices().map(escape).collect::<String>())
    };
    words.into_iter().map(|word| quote_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}
