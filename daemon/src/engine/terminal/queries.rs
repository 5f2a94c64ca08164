//! The questions that programs ask a terminal. Some wait for ever without an answer.

use super::Terminal;

/// The answer to `sequence`, if it is a query. It is empty for a query that has none here.
pub fn answer(sequence: &[u8], terminal: &mut Terminal) -> Option<String> {
    let body = sequence.get(1..)?;
    let body = body.strip_suffix(b"\x07").or(body.strip_suffix(b"\x1b\\")).unwrap_or(body);
    let terminator = if sequence.ends_with(b"\x07") { "\x07" } else { "\x1b\\" };
    Some(match body {
        // Device attributes: a VT220 with colour.
        b"[c" | b"[0c" | b"Z" => "\x1b[?62;22c".into(),
        b"[>c" | b"[>0c" => "\x1b[>1;10;0c".into(),
        b"[>q" | b"[>0q" => format!("\x1bP>|cleat {}\x1b\\", cleat_proto::VERSION),
        // Device status, and the cursor's position.
        b"[5n" => "\x1b[0n".into(),
        b"[6n" | b"[?6n" => {
            let (col, row) = terminal.cursor();
            let private = if body[1] == b'?' { "?" } else { "" };
            format!("\x1b[{private}{};{}R", row + 1, col + 1)
        }
        b"[18t" => format!("\x1b[8;{};{}t", terminal.size.rows.get(), terminal.size.cols.get()),
        // The default colours: light grey on black.
        b"]10;?" => format!("\x1b]10;rgb:e5e5/e5e5/e5e5{terminator}"),
        b"]11;?" => format!("\x1b]11;rgb:0000/0000/0000{terminator}"),
        // Keyboard protocols, modes, capabilities, other colours and the clipboard.
        b"[?u" | b"[=c" | b"[=0c" | b"[14t" | b"[16t" | b"[21t" => String::new(),
        [b'[', .., b'$', b'p'] | [b'P', b'+' | b'$', b'q', ..] | [b']', .., b';', b'?'] => {
            String::new()
        }
        _ => return None,
    })
}
