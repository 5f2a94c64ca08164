//! The ways in which programs write a value: as it is, quoted for a shell, and encoded for JSON, a
//! URL or base64.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

/// A line of a value that has several is masked by itself from this length on.
const SHORTEST_LINE: usize = 16;

/// One way to write a value.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    /// Without line breaks.
    pub text: Vec<u8>,
    pub breaks: Breaks,
}

/// Where a form can have line breaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breaks {
    Never,
    /// The value has several lines, and the first is this long.
    After(usize),
    /// Wherever base64 is wrapped.
    Wrapped,
}

pub fn of(value: &str) -> BTreeSet<Form> {
    let mut texts = vec![value.to_owned()];
    texts.extend([r"'\''", r#"'"'"'"#].map(|quote| value.replace('\'', quote)));
    // Between double quotes, in fish's single ones, and from bash's and zsh's `printf %q`.
    let unquoted = " !\"$&'()*;<>?[\\]^`{|}";
    for escaped in ["\"$\\`", "'\\", &format!("{unquoted},"), &format!("{unquoted}#")] {
        let escape = |c| escaped.contains(c).then_some('\\').into_iter().chain([c]);
        texts.push(value.chars().flat_map(escape).collect());
    }
    // bash writes `$'...'` for bytes that its locale cannot print, and 3.2 for all but ASCII.
    let in_octal = |byte: u8| match byte {
        b'\'' | b'\\' => format!("\\{}", char::from(byte)),
        0x80.. => format!("\\{byte:o}"),
        _ => char::from(byte).into(),
    };
    texts.push(value.bytes().map(in_octal).collect());
    for is_upper in [false, true] {
        // Encoders differ in the signs that they leave alone, and in how they write a space.
        for spared in ["-._~", "-._~/", "-._*", "-._", "-._~!*'()"] {
            let encoded = for_url(value, spared, is_upper);
            texts.extend([encoded.replace("%20", "+"), encoded]);
        }
        for escaped in ["", "<>&", "<>&'=", "<>&'+\"`"] {
            for is_ascii in [false, true] {
                let encoded = for_json(value, escaped, is_ascii, is_upper);
                texts.extend([encoded.replace('/', "\\/"), encoded]);
            }
        }
    }
    let lines: Vec<_> = value.split(['\r', '\n']).filter(|line| !line.is_empty()).collect();
    // The first and last lines of a key only say what it is.
    let is_telling =
        |line: &&&str| line.trim().len() >= SHORTEST_LINE && !line.starts_with("-----");
    texts.extend(lines.iter().filter(is_telling).map(|line| line.trim().to_owned()));
    let form = |text: String| match lines[..] {
        _ if text != value => Form { text: text.into(), breaks: Breaks::Never },
        [first, _, ..] => Form { text: lines.concat().into(), breaks: Breaks::After(first.len()) },
        _ => Form { text: lines.concat().into(), breaks: Breaks::Never },
    };
    texts.into_iter().map(form).chain(base64(value)).collect()
}

fn for_url(value: &str, spared: &str, is_upper: bool) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || spared.as_bytes().contains(&byte) {
        true => char::from(byte).into(),
        false if is_upper => format!("%{byte:02X}"),
        false => format!("%{byte:02x}"),
    };
    value.bytes().map(spell).collect()
}

/// With `\u` for the `escaped` signs, and for all beyond ASCII if the result `is_ascii`.
fn for_json(value: &str, escaped: &str, is_ascii: bool, is_upper: bool) -> String {
    let mut encoded = String::new();
    for c in value.chars() {
        if escaped.contains(c) || is_ascii && !c.is_ascii() {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = if is_upper {
                    write!(encoded, "\\u{unit:04X}")
                } else {
                    write!(encoded, "\\u{unit:04x}")
                };
            }
        } else if c >= ' ' && c != '"' && c != '\\' {
            encoded.push(c);
        } else {
            let quoted = serde_json::Value::from(String::from(c)).to_string();
            encoded += &quoted[1..quoted.len() - 1];
        }
    }
    encoded
}

/// Three bytes become four characters, so there are three forms, by how many bytes come before the
/// value. Each has only the characters that do not also depend on the bytes around it.
fn base64(value: &str) -> impl Iterator<Item = Form> {
    [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].into_iter().flat_map(move |engine| {
        (0..3).map(move |before: usize| {
            let encoded = engine.encode([&[0; 2][..before], value.as_bytes()].concat());
            let own = (before * 8).div_ceil(6)..(before + value.len()) * 8 / 6;
            Form { text: encoded[own].into(), breaks: Breaks::Wrapped }
        })
    })
}
