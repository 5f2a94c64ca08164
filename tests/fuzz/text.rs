//! Any output renders to text without escape codes, the same however it is cut, and within a limit.
#![no_main]

use cleat_daemon::fuzzing::{Digest, Framer, Numbering, Renderer};

const LIMIT: usize = 200;

fn render(bytes: &[u8], cols: u16, chunk: usize) -> (String, String) {
    let (mut whole, mut cut) =
        (Renderer::new(String::new(), cols), Renderer::new(Digest::new(LIMIT), cols));
    let mut feed = |bytes: &[u8]| {
        whole.feed(bytes);
        cut.feed(bytes);
    };
    let mut framer = Framer::default();
    bytes.chunks(chunk).for_each(|chunk| framer.push(chunk, &mut feed));
    feed(&framer.take_rest());
    (whole.finish(), cut.finish().finish(Numbering::Command { id: 1, lines_before: 0 }).text)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [cols, chunk, bytes @ ..] = bytes else { return };
    let cols = u16::from(*cols) + 2;
    let (text, excerpt) = render(bytes, cols, usize::MAX);
    assert!(!text.contains(['\x1b', '\r']), "{text:?}");
    assert!(excerpt.chars().count() <= LIMIT, "{excerpt:?}");
    assert_eq!(render(bytes, cols, usize::from(chunk % 16) + 1), (text, excerpt));
});
