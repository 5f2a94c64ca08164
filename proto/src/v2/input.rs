//! How an argument gets its value from a model or a person.
//!
//! Each argument type has a [`Kind`], which decides its JSON schema and its flag. The MCP server
//! and `cleatctl` read what they are given into an [`Input`] of that kind, and the type then checks
//! its own limits, so both refuse the same values in the same words.

use std::ffi::OsString;
use std::num::NonZeroU16;

use crate::limits::Pattern;
use crate::{Cells, CommandText, Invalid, MaxChars, Target, Timeout};

/// The shape of an argument's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A string.
    Text,
    /// A number that may have a fraction.
    Number,
    /// A whole number.
    Integer,
    /// True or false.
    Boolean,
    /// A list of strings.
    Texts,
    /// Names, each with a string.
    Pairs,
    /// One of these strings.
    Choice(&'static [&'static str]),
}

impl Kind {
    /// The error for a value of another shape.
    pub fn expected(self) -> Invalid {
        Invalid(match self {
            Self::Text => "must be a string".into(),
            Self::Number => "must be a number".into(),
            Self::Integer => "must be a whole number".into(),
            Self::Boolean => "must be true or false".into(),
            Self::Texts => "must be a list of strings".into(),
            Self::Pairs => "must be an object whose values are strings".into(),
            Self::Choice(names) => format!("must be \"{}\"", names.join("\" or \"")),
        })
    }
}

/// A value as it was given, not yet checked. Text need not be UTF-8, since it may be a path.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// For [`Kind::Text`] and [`Kind::Choice`].
    Text(OsString),
    /// For [`Kind::Number`].
    Number(f64),
    /// For [`Kind::Integer`].
    Integer(i64),
    /// For [`Kind::Boolean`].
    Boolean(bool),
    /// For [`Kind::Texts`].
    Texts(Vec<OsString>),
    /// For [`Kind::Pairs`].
    Pairs(Vec<(OsString, OsString)>),
}

/// A type that an argument can have.
pub trait FromInput: Sized {
    const KIND: Kind;

    fn from_input(input: Input) -> Result<Self, Invalid>;

    /// The value as a person would type it, if help should show it as a default.
    fn to_text(&self) -> Option<String> {
        None
    }
}

impl<T: FromInput> FromInput for Option<T> {
    const KIND: Kind = T::KIND;

    fn from_input(input: Input) -> Result<Self, Invalid> {
        T::from_input(input).map(Some)
    }

    fn to_text(&self) -> Option<String> {
        self.as_ref()?.to_text()
    }
}

/// Implements [`FromInput`] from rows of the form
/// `type: Kind(value given) => checked value, shown as |value| text;`.
macro_rules! from_input {
    ($($type:ty: $kind:ident($given:ident) => $checked:expr $(, shown as $text:expr)?;)*) => {$(
        impl FromInput for $type {
            const KIND: Kind = Kind::$kind;

            fn from_input(input: Input) -> Result<Self, Invalid> {
                let Input::$kind($given) = input else { return Err(Self::KIND.expected()) };
                $checked
            }

            $(fn to_text(&self) -> Option<String> {
                Some(self).map($text)
            })?
        }
    )*};
}

from_input! {
    bool: Boolean(value) => Ok(value), shown as bool::to_string;
    OsString: Text(text) => Ok(text);
    String: Text(text) => utf8(text);
    CommandText: Text(text) => utf8(text)?.try_into();
    Pattern: Text(text) => utf8(text)?.try_into();
    Target: Text(text) => utf8(text)?.parse();
    Vec<OsString>: Texts(texts) => Ok(texts);
    Vec<String>: Texts(texts) => texts.into_iter().map(utf8).collect();
    Vec<(OsString, OsString)>: Pairs(pairs) => Ok(pairs);
    i64: Integer(number) => Ok(number), shown as i64::to_string;
    u64: Integer(number) => count(number), shown as u64::to_string;
    // A count that is too large for the type asks for all there is.
    u32: Integer(number) => Ok(count(number)?.try_into().unwrap_or(u32::MAX)),
        shown as u32::to_string;
    NonZeroU16: Integer(number) => port(number);
    Cells: Integer(number) => number.try_into(), shown as |cells| cells.get().to_string();
    MaxChars: Integer(number) => number.try_into(), shown as |limit| limit.get().to_string();
    Timeout: Number(seconds) => Timeout::from_seconds(seconds),
        shown as |timeout| timeout.duration().as_secs_f64().to_string();
}

fn utf8(text: OsString) -> Result<String, Invalid> {
    text.into_string().map_err(|_| Invalid("must be UTF-8".into()))
}

fn count(number: i64) -> Result<u64, Invalid> {
    number.try_into().map_err(|_| Invalid("must be 0 or more".into()))
}

fn port(number: i64) -> Result<NonZeroU16, Invalid> {
    let port = u16::try_from(number).ok().and_then(NonZeroU16::new);
    port.ok_or_else(|| Invalid("must be from 1 to 65535".into()))
}
