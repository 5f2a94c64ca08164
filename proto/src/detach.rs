//! The key that detaches, and the forms that terminals send it in.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Invalid;

/// Ctrl with a letter or one of `\]^_`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DetachKey(u8);

impl Default for DetachKey {
    fn default() -> Self {
        Self(b'\\')
    }
}

impl TryFrom<String> for DetachKey {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        match name.to_ascii_lowercase().as_bytes() {
            // Ctrl with H, I, J or M is Backspace, Tab or Enter.
            [b'c', b't', b'r', b'l', b'-' | b'+', key @ (b'a'..=b'z' | b'\\'..=b'_')]
                if !b"hijm".contains(key) =>
            {
                Ok(Self(*key))
            }
            _ => Err(Invalid(
                r"must be Ctrl- and one of \ ] ^ _, or a letter other than H, I, J and M".into(),
            )),
        }
    }
}

impl fmt::Display for DetachKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ctrl-{}", char::from(self.0.to_ascii_uppercase()))
    }
}

impl From<DetachKey> for String {
    fn from(key: DetachKey) -> Self {
        key.to_string()
    }
}

impl DetachKey {
    /// Whether `bytes` start with the key: as a control character, in kitty's keyboard protocol or
    /// with xterm's `modifyOtherKeys`.
    pub fn starts(self, bytes: &[u8]) -> bool {
        let Some(rest) = bytes.strip_prefix(b"\x1b[") else {
            return bytes.first() == Some(&(self.0 & 0x1f));
        };
        let length = rest.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
        let numbers =
            |field: &str| field.split(':').map(|digits| digits.parse().unwrap_or(0)).collect();
        let fields: Vec<Vec<u32>> =
            String::from_utf8_lossy(&rest[..length]).split(';').map(numbers).collect();
        let (codes, modifiers) = match (&fields[..], rest.get(length)) {
            ([codes, modifiers, ..], Some(b'u')) => (codes, modifiers),
            ([kind, modifiers, codes], Some(b'~')) if *kind == [27] => (codes, modifiers),
            _ => return false,
        };
        // Caps Lock and Num Lock are the two high bits, and event 3 is a release.
        codes.contains(&self.0.into())
            && modifiers[0].saturating_sub(1) & 0x3f == 4
            && modifiers.get(1) != Some(&3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_known_in_every_protocol() {
        let starts = |bytes: &str| DetachKey::default().starts(bytes.as_bytes());
        assert!(
            ["\x1c", "\x1b[92;5u", "\x1b[92;133:1u", "\x1b[1093::92;5u", "\x1b[27;5;92~"]
                .into_iter()
                .all(starts)
        );
        assert!(
            !["\\", "\x1b[92u", "\x1b[92;7u", "\x1b[92;5:3u", "\x1b[93;5u", "\x1b[92;5"]
                .into_iter()
                .any(starts)
        );
    }
}
