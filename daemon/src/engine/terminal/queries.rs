//! The questions that programs ask a terminal. Some wait for ever without an answer, and each
//! attached terminal would add one of its own if it saw the question.

use super::emulator::Emulator;
use super::modes::dec;
use super::{Terminal, picture};
use crate::engine::escape::{ALTERNATE_SCREEN_MODES, Csi, ESC};
use crate::engine::text::{STDERR_END, STDERR_START};

/// A cell's width and height in pixels, for programs that ask.
const CELL: (u32, u32) = (10, 19);

/// The answer to `sequence`, if it is a query. It is empty for a query that has none here.
pub fn answer(sequence: &[u8], terminal: &mut Terminal) -> Option<String> {
    // Only the daemon may put these in the log.
    if sequence == STDERR_START || sequence == STDERR_END {
        return Some(String::new());
    }
    if let Some(csi) = Csi::parse(sequence) {
        return answer_csi(&csi, terminal);
    }
    let terminator = if sequence.ends_with(b"\x07") { "\x07" } else { "\x1b\\" };
    let body = sequence.strip_prefix(&[ESC])?;
    Some(match body.strip_suffix(terminator.as_bytes()).unwrap_or(body) {
        b"Z" => return answer(b"\x1b[c", terminal),
        [b']', fields @ .., b';', b'?'] => {
            answer_colour(std::str::from_utf8(fields).ok()?, terminator)
        }
        // Settings and capabilities: none is known.
        [b'P', b'$', b'q', ..] => "\x1bP0$r\x1b\\".into(),
        [b'P', b'+', b'q', ..] => "\x1bP0+r\x1b\\".into(),
        // kitty's pictures, each of which is acknowledged.
        [b'_', b'G', ..] => String::new(),
        _ => return None,
    })
}

fn answer_csi(csi: &Csi, terminal: &mut Terminal) -> Option<String> {
    let (cols, rows) =
        (u32::from(terminal.size().cols.get()), u32::from(terminal.size().rows.get()));
    let private = if csi.prefix == Some(b'?') { "?" } else { "" };
    Some(match (csi.prefix, csi.intermediate, csi.action, csi.number(0)) {
        // Device attributes: a VT220 with colour.
        (None, None, b'c', 0) => "\x1b[?62;22c".into(),
        (Some(b'>'), None, b'c', 0) => "\x1b[>1;10;0c".into(),
        (Some(b'='), None, b'c', 0) => "\x1bP!|00000000\x1b\\".into(),
        (Some(b'>'), None, b'q', 0) => format!("\x1bP>|cleat {}\x1b\\", cleat_proto::VERSION),
        (None, None, b'n', 5) => "\x1b[0n".into(),
        (None | Some(b'?'), None, b'n', 6) => {
            terminal.catch_up();
            let (row, col) = terminal.emulator.position();
            format!("\x1b[{private}{};{}R", row + 1, col + 1)
        }
        // The colour scheme, which is dark.
        (Some(b'?'), None, b'n', 996) => "\x1b[?997;1n".into(),
        (None, None, b't', 14) => format!("\x1b[4;{};{}t", rows * CELL.1, cols * CELL.0),
        (None, None, b't', 16) => format!("\x1b[6;{};{}t", CELL.1, CELL.0),
        (None, None, b't', kind @ (18 | 19)) => format!("\x1b[{};{rows};{cols}t", kind - 10),
        (Some(b'?'), None, b'u', _) => {
            format!("\x1b[?{}u", terminal.emulator.keyboard().flags())
        }
        (Some(b'?'), None, b'm', 4) => {
            format!("\x1b[>4;{}m", terminal.emulator.modes.modify_other_keys)
        }
        (None | Some(b'?'), Some(b'$'), b'p', mode) => {
            let is_set = is_set(mode, csi.prefix.is_some(), &terminal.emulator);
            format!("\x1b[{private}{mode};{}$y", is_set.map_or(0, |is_set| 2 - u8::from(is_set)))
        }
        // Other reports, moving the window, and the modes that have a terminal send reports.
        (None | Some(b'?'), None, b'n', _)
        | (None, None, b'x', _)
        | (None, None, b't', ..22)
        | (Some(b'?'), None, b'S' | b'm', _)
        | (Some(b'?'), None, b'h', 2031 | 2048) => String::new(),
        _ => return None,
    })
}

/// Whether a mode is set, if it is one that is kept.
fn is_set(mode: u16, is_dec: bool, emulator: &Emulator) -> Option<bool> {
    match (is_dec, mode) {
        (false, 4) => Some(emulator.modes.inserts),
        (false, 20) => Some(emulator.modes.new_line),
        (false, _) => None,
        _ if ALTERNATE_SCREEN_MODES.contains(&mode) => Some(emulator.screen().alternate_screen()),
        (true, _) => dec::is_kept(mode).then(|| emulator.is_on(mode)),
    }
}

/// The answer to `OSC fields ; ?`. The clipboard gets none.
fn answer_colour(fields: &str, terminator: &str) -> String {
    let [red, green, blue] = match fields {
        "10" | "12" => picture::FOREGROUND,
        "11" => picture::BACKGROUND,
        _ if let Some(Ok(index)) = fields.strip_prefix("4;").map(str::parse) => {
            picture::palette(index)
        }
        _ => return String::new(),
    }
    .map(|level| u16::from(level) * 0x101);
    format!("\x1b]{fields};rgb:{red:04x}/{green:04x}/{blue:04x}{terminator}")
}
