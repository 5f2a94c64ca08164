//! How output is cut into chunks never changes its marks, and only the secret makes one.
#![no_main]

use cleat_shell_integration::{Mark, Piece, Scanner};

fn scan(bytes: &[u8], chunk: usize) -> (Vec<u8>, Vec<(usize, Option<Mark>)>) {
    let (mut scanner, mut output, mut marks) = (Scanner::new("S"), Vec::new(), Vec::new());
    for chunk in bytes.chunks(chunk) {
        scanner.scan(chunk, |piece| match piece {
            Piece::Bytes(bytes) => output.extend(bytes),
            Piece::Mark(mark) => marks.push((output.len(), Some(mark))),
            Piece::Forgery => marks.push((output.len(), None)),
        });
    }
    (output, marks)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&chunk, bytes)) = bytes.split_first() else { return };
    let whole = scan(bytes, usize::MAX);
    assert_eq!(scan(bytes, usize::from(chunk % 16) + 1), whole);
    if !bytes.contains(&b'S') {
        assert!(bytes.starts_with(&whole.0) && whole.1.iter().all(|(_, mark)| mark.is_none()));
    }
});
