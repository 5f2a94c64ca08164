//! Tokens and private keys that are known by their look, for `mask_secrets`.

use super::view::View;

/// A longer token is masked up to here.
const LONGEST_TOKEN: usize = 8 << 10;

/// How a token starts, the fewest characters after that, and the signs besides letters and digits
/// that can be among them.
pub const TOKENS: [(&str, usize, &str); 22] = [
    ("ghp_", 36, ""),
    ("gho_", 36, ""),
    ("ghr_", 36, ""),
    ("ghs_", 36, ""),
    ("ghu_", 36, ""),
    ("github_pat_", 40, "_"),
    ("glpat-", 20, "-_"),
    ("AKIA", 16, ""),
    ("ASIA", 16, ""),
    ("AIza", 35, "-_"),
    ("sk-", 40, ""),
    ("sk-ant-", 32, "-_"),
    ("sk-proj-", 32, "-_"),
    ("sk_live_", 20, ""),
    ("rk_live_", 20, ""),
    ("xoxb-", 20, "-"),
    ("xoxp-", 20, "-"),
    ("xapp-", 20, "-"),
    ("npm_", 36, ""),
    ("pypi-AgE", 50, "-_"),
    ("hf_", 34, ""),
    ("eyJhbGci", 40, "-_."),
];

/// How the first line of a private key ends. The rest of that line is no secret.
pub const KEY_HEADERS: [&str; 2] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];

/// Whether a line that has this text `before` one of the [`KEY_HEADERS`] is a key's last line.
pub fn is_footer(before: &[u8]) -> bool {
    before.rsplit(|byte| *byte == b'-').next().is_some_and(|words| words.starts_with(b"END "))
}

/// What follows the start of a token or a key.
pub struct Body {
    pub end: usize,
    /// Whether it is a secret as it is, and whether more text could lengthen it.
    pub is_secret: bool,
    pub is_open: bool,
}

/// The body of the token of this `kind` that starts at `start`.
pub fn token(view: &View, start: usize, kind: usize) -> Body {
    let (prefix, fewest, signs) = TOKENS[kind];
    let from = start + prefix.len();
    let limit = view.break_after(start).unwrap_or(usize::MAX).min(from + LONGEST_TOKEN);
    let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || signs.as_bytes().contains(byte);
    let end = from + view.text[from..limit.min(view.text.len())].iter().take_while(fits).count();
    let body = &view.text[from..end];
    let has = |test: fn(&u8) -> bool| body.iter().any(test);
    let is_random = match prefix {
        "AKIA" | "ASIA" => body.len() == fewest && !has(u8::is_ascii_lowercase),
        // A long name has only small letters and signs.
        _ => has(u8::is_ascii_uppercase) || has(u8::is_ascii_digit),
    };
    let is_open = end == view.text.len() && end < limit;
    Body { end, is_secret: body.len() >= fewest && is_random, is_open }
}

/// The body of the private key whose header ends at `from`, up to its last line.
pub fn key(view: &View, from: usize) -> Body {
    // A key can be indented or written in a JSON string, and an old one has lines of settings.
    let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=\\ \t:,-".contains(byte);
    let length = view.text[from..].iter().take(2 * LONGEST_TOKEN).take_while(fits).count();
    let run = &view.text[from..from + length];
    let body = &run[..memchr::memmem::find(run, b"-----").unwrap_or(length)];
    let is_encoded = |word: &[u8]| word.len() >= 48 && word.iter().any(u8::is_ascii_digit);
    Body {
        end: from + body.len(),
        is_secret: body.split(|byte| b" \t".contains(byte)).any(is_encoded),
        is_open: from + body.len() == view.text.len() && length < 2 * LONGEST_TOKEN,
    }
}
