//! No output panics the terminal, at any size or across a change of size.
#![no_main]

use cleat_daemon::fuzzing::{Framer, Terminal};
use cleat_proto::{Cells, Size};

fn size(byte: u8) -> Size {
    Size { cols: Cells::nearest((byte >> 3).into()), rows: Cells::nearest((byte & 7).into()) }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [first, second, bytes @ ..] = bytes else { return };
    let (mut terminal, mut framer) = (Terminal::new(size(*first)), Framer::default());
    for half in bytes.chunks(bytes.len() / 2 + 1) {
        framer.push(half, |whole| drop(terminal.feed(whole, &mut Vec::new())));
        assert!(!terminal.text_with(10, false).contains('\x1b'));
        terminal.line_before_cursor();
        terminal.redraw();
        terminal.frame(size(*second));
        terminal.resize(size(*second));
    }
});
