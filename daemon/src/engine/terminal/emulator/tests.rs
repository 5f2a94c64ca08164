//! What sequences leave on a screen of 10 columns and 4 rows. In the output `␛` stands for ESC, and
//! in the screen `|` ends a row. xterm shows the same, except where a comment says otherwise.

use crate::engine::terminal::tests::terminal;

/// Four full rows, after which the cursor is in the second row's third column.
const FULL: &str = "0123456789abcdefghijABCDEFGHIJklmnopqrst␛[2;3H";

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (output, screen) in cases {
        let expanded = output.replace("FULL", FULL).replace('␛', "\x1b");
        assert_eq!(terminal(10, 4, &expanded).text().replace('\n', "|"), *screen, "{output:?}");
    }
}

#[test]
fn a_pending_wrap_leaves_the_cursor_in_the_last_column() {
    check(&[
        ("0123456789x", "0123456789|x"),
        ("0123456789\x08x", "01234567x9"),
        ("0123456789␛[2Dx", "0123456x89"),
        ("0123456789\nx", "0123456789|         x"),
        ("\n0123456789␛[Ax", "         x|0123456789"),
        ("\n0123456789␛Mx", "         x|0123456789"),
        ("0123456789\tx", "0123456789|x"),
        ("0123456789␛[1mx", "0123456789|x"),
        ("0123456789␛[Px", "012345678x"),
        ("0123456789␛[X", "012345678"),
        ("0123456789␛7␛[H␛8x", "0123456789|x"),
        ("␛[?7l0123456789ab\x08c", "01234567cb"),
        ("␛[?45h0123456789a\x08\x08x", "012345678x|a"),
        // xterm would erase the 9.
        ("0123456789␛[Kx", "0123456789|x"),
    ]);
}

#[test]
fn margins_stop_the_cursor_and_confine_scrolling() {
    check(&[
        ("␛[2;3ra", "a"),
        ("ab␛[3;3rc", "abc"),
        ("␛[2;3r␛[9Bx", "||x"),
        ("␛[2;3r␛[4H␛[9Ax", "|x"),
        ("␛[1;2r␛[4Ha\nb", "|||ab"),
        ("FULL␛[2;3r␛[3H\nx", "0123456789|ABCDEFGHIJ|x|klmnopqrst"),
        ("FULL␛[2;3r␛[2H␛Mx", "0123456789|x|abcdefghij|klmnopqrst"),
        ("FULL␛[2;3r␛Mx", "x123456789|abcdefghij|ABCDEFGHIJ|klmnopqrst"),
        ("FULL␛[2;3r␛[S", "0123456789|ABCDEFGHIJ||klmnopqrst"),
        ("FULL␛[2;3r␛[9T", "0123456789|||klmnopqrst"),
        ("FULL␛[2;3r␛[L␛[M", "0123456789|abcdefghij|ABCDEFGHIJ|klmnopqrst"),
    ]);
}

#[test]
fn origin_mode_counts_from_the_margins() {
    check(&[
        ("␛[2;3r␛[?6hx", "|x"),
        ("␛[2;3r␛[?6h␛[9;2Hx", "|| x"),
        ("␛[2;4r␛[?6h␛[2dx", "||x"),
        ("␛[?6h␛[3;4rx", "||x"),
        ("␛[2;3r␛[?6h␛7␛[?6l␛8␛[Hx", "|x"),
        ("␛[?69h␛[3;6s␛[?6h␛[2Gx", "   x"),
    ]);
    let mut answer = Vec::new();
    terminal(10, 4, "\x1b[2;4r\x1b[?6h\n").feed(b"\x1b[6n", &mut answer);
    assert_eq!(answer, b"\x1b[2;1R");
}

#[test]
fn side_margins_confine_wrapping_and_editing() {
    check(&[
        ("␛[?69h␛[3;5s␛[3Gabcde\rx", "  abc|  xe"),
        ("FULL␛[?69h␛[3;5s␛[S", "01cde56789|abCDEfghij|ABmnoFGHIJ|kl   pqrst"),
        ("FULL␛[?69h␛[3;5s␛[3;4H␛[L", "0123456789|abcdefghij|AB   FGHIJ|klCDEpqrst"),
        ("0123456789␛[?69h␛[3;6s␛[4G␛[P", "01245 6789"),
        ("0123456789␛[?69h␛[3;6s␛[4G␛[@", "012 346789"),
        ("␛[?69h␛[3;5s␛[?69l0123456789", "0123456789"),
    ]);
}

#[test]
fn insertion_and_deletion() {
    check(&[
        ("ad\x08␛[4hbc␛[4lD", "abcD"),
        ("\r\nabc␛[H␛[4h0123456789x", "0123456789|xabc"),
        ("FULL␛[Lx", "0123456789|x|abcdefghij|ABCDEFGHIJ"),
        ("FULL␛[2Mx", "0123456789|xlmnopqrst"),
        ("0123456789␛[3G␛[99@", "01"),
        ("0123456789␛[3G␛[2P", "01456789"),
        ("abc\r\ndef␛[ @", "bc|ef"),
        ("abc\r\ndef␛[2G␛[2'}", "a  bc|d  ef"),
    ]);
}

#[test]
fn selective_erasure_spares_protected_text() {
    check(&[
        ("to␛[1\"qkeep␛[0\"qgo␛[?2K", "  keep"),
        ("a␛[1\"q界␛[2\"qb\r\nc␛[?1J", " 界"),
        ("a␛[1\"qb␛[\"qc\r␛[@␛[?J", "  b"),
        ("␛[1\"qkeep␛[2K", ""),
    ]);
}

#[test]
fn tab_stops() {
    check(&[
        ("␛[3g␛[4G␛H\ra\tb\tc", "a  b     c"),
        ("␛[Ia␛[Zb", "        b"),
        ("␛[9G␛[g\r\tx", "         x"),
        ("␛[3g␛c\tx", "        x"),
    ]);
}

#[test]
fn character_sets() {
    check(&[
        ("␛(0lqk␛(Bq", "┌─┐q"),
        ("␛)0x\x0ex\x0fx", "x│x"),
        ("\x0e␛)0q", "─"),
        ("␛*0␛+A␛Nq␛O#q#␛nq", "─£q#─"),
        ("␛(0␛7␛(B␛8q", "─"),
    ]);
}

#[test]
fn wide_and_combining_characters() {
    check(&[
        ("012345678界", "012345678|界"),
        ("界界␛[2Gx", " x界"),
        ("界x␛[2G␛[@", "   x"),
        ("012345678e\u{301}x", "012345678e\u{301}|x"),
        ("␛[?7l012345678e\u{301}", "012345678e\u{301}"),
        ("a\u{fffd}b", "a\u{fffd}b"),
    ]);
}

#[test]
fn repetition() {
    check(&[
        ("␛(0q␛[3b", "────"),
        ("ab\r␛[4hx␛[2b", "xxxab"),
        ("x␛[65002b", "xxxxxxxxxx|xxxxxxxxxx|xxxxxxxxxx|xxx"),
    ]);
}

#[test]
fn the_screens_share_the_cursor_and_the_margins() {
    check(&[
        ("␛[2;3H␛[?1049hhere", "|  here"),
        ("ab␛[?1049h␛[3;3H␛7␛(0␛[?1049lq", "abq"),
        ("ab␛[?47h\ncd␛[?47le", "ab|    e"),
        ("␛[?47hab␛[?47l␛[?47h", "ab"),
        ("␛[?1047hab␛[?1047l␛[?47h", ""),
        ("␛[?47hab␛[?47l␛[?1049h", ""),
        ("␛[1;2r␛[?1049ha\r\nb\r\nc", "b|c"),
        ("a␛[?1048h\r\nb␛[?1048lc", "ac|b"),
        ("a␛[s\r\nb␛[uc", "ac|b"),
    ]);
}

#[test]
fn resets() {
    check(&[
        ("old␛[2;3r␛#8ok␛[9Bx", "okEEEEEEEE|EEEEEEEEEE|EEEEEEEEEE|EExEEEEEEE"),
        ("ab␛[2;3r␛[?6h␛[4h␛(0␛7␛[!pq␛8x", "xb|q"),
        ("ab␛[?1049h␛[2;3r␛[?7l␛(0␛cq123456789x", "q123456789|x"),
        // xterm must first be allowed to change its width.
        ("one\r\ntwo␛[2;3r␛[?3lnew␛[9Bx", "new|||   x"),
    ]);
}

#[test]
fn control_characters() {
    check(&[
        ("a␛Db␛Ec", "a| b|c"),
        ("␛[20ha\nb\x0bc", "a|b|c"),
        ("a␛[2\x08Cb␛[\r4Cc", "a b c"),
        ("a␛[2\x18Cb", "aCb"),
        ("a␛[1?2Cb", "ab"),
    ]);
}

#[test]
fn new_blanks_have_only_the_pens_background() {
    for edit in ["[K", "[9X", "[2J", "[L", "[9M", "[9@", "[9P", "[9S", "[T", "M"] {
        let text = terminal(2, 2, &format!("ab\r\x1b[4;7;31;44m\x1b{edit}")).text_with(0, true);
        assert_eq!(text.lines().next(), Some("\x1b[0;44m  \x1b[0m"), "{edit}");
    }
}
