//! Values with limits. Each is checked when it is made and again when it is decoded, so code
//! that holds one need not check it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A value is outside its limits. The text completes a sentence that starts with the value's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(rule())) }
}

/// A session's name within its project. It is safe as a file name and as a shell word.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionName(String);

impl SessionName {
    /// The session that runs the commands from Claude Code's prompt box.
    pub fn prompt_box() -> Self {
        Self("prompt-box".into())
    }

    /// The name of the fork that a client's call with this sequence number starts. A retry of the
    /// call therefore finds it.
    pub fn of_fork(client: crate::ClientId, sequence: u64) -> Self {
        let hash = crate::paths::fingerprint(format!("{sequence} {}", client.0).as_ref());
        Self(format!("fork-{:08x}", (hash >> 32) as u32))
    }

    /// Whether it has the form of a fork's name, as [`SessionName::of_fork`] makes it.
    pub fn is_forks(&self) -> bool {
        let is_hash =
            |rest: &str| rest.len() == 8 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.0.strip_prefix("fork-").is_some_and(is_hash)
    }

    /// Whether only people may know of the session.
    pub fn is_private(&self) -> bool {
        self.0 == "prompt-box"
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        require(
            (1..=64).contains(&name.len())
                && name.bytes().all(allowed)
                && !name.starts_with(['.', '-']),
            || "must be 1 to 64 of A-Z a-z 0-9 . _ - and not start with . or -".into(),
        )?;
        Ok(Self(name))
    }
}

impl FromStr for SessionName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A live session's number, written `@7`. It reaches the session from any project.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u64);

impl FromStr for SessionId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.strip_prefix('@').and_then(|digits| digits.parse().ok());
        number.map(Self).ok_or_else(|| Invalid("must be a name, or an id such as @7".into()))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.0)
    }
}

/// The session that a call is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// The client's default shell.
    Default,
    /// A session of the client's project.
    Name(SessionName),
    /// A session of any project.
    Id(SessionId),
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.starts_with('@') {
            text.parse().map(Self::Id)
        } else {
            text.parse().map(Self::Name)
        }
    }
}

/// How long a call may wait, in whole milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct Timeout(u32);

impl Timeout {
    /// So many whole seconds, or the nearest that is allowed.
    pub fn seconds(count: u16) -> Self {
        Self((u32::from(count) * 1000).clamp(1, 3_600_000))
    }

    /// Rounds `seconds` up to a millisecond.
    pub fn from_seconds(seconds: f64) -> Result<Self, Invalid> {
        // The cast saturates, and turns NaN into 0, so every bad value stays bad.
        Self::try_from((seconds * 1000.0).ceil() as u32)
    }

    /// The time to wait.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.into())
    }

    /// The timeout for a retry of a call that has `spent` some of its time. It keeps up to a
    /// second, since the call's write may not have been done yet.
    pub(crate) fn left_after(self, spent: Duration) -> Self {
        let least = self.duration().min(Duration::from_secs(1));
        let left = self.duration().saturating_sub(spent).max(least);
        Self::from_seconds(left.as_secs_f64()).unwrap_or(self)
    }
}

impl TryFrom<u32> for Timeout {
    type Error = Invalid;

    fn try_from(milliseconds: u32) -> Result<Self, Invalid> {
        require((1..=3_600_000).contains(&milliseconds), || {
            "must be more than 0 and at most 3600 seconds".into()
        })?;
        Ok(Self(milliseconds))
    }
}

impl FromStr for Timeout {
    type Err = Invalid;

    fn from_str(seconds: &str) -> Result<Self, Invalid> {
        Self::from_seconds(seconds.parse().unwrap_or(f64::NAN))
    }
}

/// The most characters of output that one result holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct MaxChars(u32);

impl MaxChars {
    /// The limit.
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

impl Default for MaxChars {
    fn default() -> Self {
        Self(20_000)
    }
}

impl TryFrom<i64> for MaxChars {
    type Error = Invalid;

    fn try_from(count: i64) -> Result<Self, Invalid> {
        require((200..=4_000_000).contains(&count), || "must be from 200 to 4000000".into())?;
        Ok(Self(count as u32))
    }
}

impl From<MaxChars> for i64 {
    fn from(limit: MaxChars) -> Self {
        limit.0.into()
    }
}

/// A terminal's width or height, in cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Cells(u16);

impl Cells {
    const MIN: u16 = 2;
    const MAX: u16 = 500;

    /// The allowed count that is closest to `count`.
    pub fn nearest(count: u16) -> Self {
        Self(count.clamp(Self::MIN, Self::MAX))
    }

    /// The count.
    pub fn get(self) -> u16 {
        self.0
    }
}

impl TryFrom<i64> for Cells {
    type Error = Invalid;

    fn try_from(count: i64) -> Result<Self, Invalid> {
        require((Self::MIN.into()..=Self::MAX.into()).contains(&count), || {
            format!("must be from {} to {}", Self::MIN, Self::MAX)
        })?;
        Ok(Self(count as u16))
    }
}

impl From<Cells> for i64 {
    fn from(cells: Cells) -> Self {
        cells.0.into()
    }
}

/// A terminal's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// The width.
    pub cols: Cells,
    /// The height.
    pub rows: Cells,
}

impl Default for Size {
    fn default() -> Self {
        Self { cols: Cells(120), rows: Cells(40) }
    }
}

/// The most bytes in a command, or in the keys of one call.
pub const MAX_INPUT: usize = 4 << 20;

/// Refuses text that is longer than [`MAX_INPUT`].
pub fn check_input_length(text: &str) -> Result<(), Invalid> {
    require(text.len() <= MAX_INPUT, || {
        format!("is {} bytes, and the limit is 4 MiB ({MAX_INPUT} bytes)", text.len())
    })
}

/// Text for a shell to run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommandText(String);

impl CommandText {
    /// The text itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for CommandText {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        check_input_length(&text)?;
        require(!text.contains('\0'), || "holds a NUL character, which no shell can run".into())?;
        Ok(Self(text))
    }
}

impl From<CommandText> for String {
    fn from(text: CommandText) -> Self {
        text.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_safe_as_paths_and_arguments() {
        for good in ["main", "web-2", "a.b_c", "7", &"x".repeat(64)] {
            assert!(good.parse::<SessionName>().is_ok(), "{good}");
        }
        for bad in ["", ".", "..", "../up", "-rf", "a b", "é", "@7", &"x".repeat(65)] {
            assert!(bad.parse::<SessionName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_target_is_a_name_or_an_id() {
        assert_eq!("@7".parse(), Ok(Target::Id(SessionId(7))));
        assert_eq!("web".parse(), Ok(Target::Name("web".parse().unwrap())));
        assert!("@web".parse::<Target>().is_err());
    }

    #[test]
    fn timeouts_are_positive_and_at_most_an_hour() {
        assert_eq!(Timeout::from_seconds(1e-9).unwrap().duration(), Duration::from_millis(1));
        assert_eq!(Timeout::from_seconds(3600.0).unwrap().duration(), Duration::from_secs(3600));
        for bad in [0.0, -1.0, 3600.01, 1e30, f64::NAN, f64::INFINITY] {
            assert!(Timeout::from_seconds(bad).is_err(), "{bad}");
        }
    }
}
