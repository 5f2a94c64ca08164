//! What a call ends with, a [`Report`] or a [`Refusal`], and the macro that expands the table in
//! `fields.rs`.

use serde_json::{Value as Json, json};

use super::Field;
use super::value::{BadValue, Fields, Value};
use crate::{FileChanges, SessionId, SessionName, Size};

/// The result of a call: its fields, in the order in which they are shown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report(pub Vec<Field>);

impl Report {
    /// The fields that hold what a terminal has shown.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|field| match field {
            Field::Stdout(text)
            | Field::Output(text)
            | Field::Stderr(text)
            | Field::Screen(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Appends a field.
    pub fn push(&mut self, field: Field) {
        self.0.push(field);
    }

    /// Appends the fields which say that the output was cut, and how large the whole of it is.
    pub fn push_truncated(&mut self, total_lines: u64, total_bytes: u64) {
        let (lines, bytes) = (Field::TotalLines(total_lines), Field::TotalBytes(total_bytes));
        self.0.extend([Field::Truncated(true), lines, bytes]);
    }

    /// Appends notices, keeping them all in one field.
    pub fn add_notices(&mut self, notices: impl IntoIterator<Item = String>) {
        let mut notices = notices.into_iter().peekable();
        match self.0.iter_mut().find(|field| matches!(field, Field::Notices(_))) {
            Some(Field::Notices(known)) => known.extend(notices),
            _ if notices.peek().is_some() => self.push(Field::Notices(notices.collect())),
            _ => {}
        }
    }

    /// The object that the MCP tools and `cleatctl --json` give.
    pub fn into_json(self) -> Json {
        let members = self.0.into_iter().filter_map(|field| {
            let key = match field.json_key() {
                JsonKey::Name => field.name(),
                JsonKey::Renamed(key) => key,
                JsonKey::Hidden => return None,
            };
            Some((key, field.into_json()))
        });
        members.collect()
    }

    pub(super) fn to_fields(&self) -> Fields {
        self.0.iter().map(|field| (field.name().into(), field.encode())).collect()
    }

    /// Skips what a later release has added. A damaged field is an error, since a result without
    /// its output would look like that of a command which printed nothing.
    pub(super) fn from_fields(fields: &Fields) -> Result<Self, String> {
        let mut report = Self::default();
        for (name, bytes) in fields {
            match Field::decode(name, bytes) {
                Ok(field) => report.push(field),
                Err(BadValue::UnknownName(_)) => {}
                Err(BadValue::Malformed(fault)) => return Err(format!("`{name}` {fault}")),
            }
        }
        Ok(report)
    }
}

impl Value for Vec<Report> {
    fn encode_into(&self, bytes: &mut Vec<u8>) {
        self.iter().map(Report::to_fields).collect::<Vec<_>>().encode_into(bytes);
    }

    fn decode(bytes: &[u8]) -> Result<Self, BadValue> {
        let decode = |fields| {
            Report::from_fields(fields)
                .map_err(|fault| BadValue::Malformed(format!("has an entry whose {fault}")))
        };
        Vec::<Fields>::decode(bytes)?.iter().map(decode).collect()
    }
}

/// Borrows the value of a report's field, if it has one: `field!(report, Cwd)`.
#[doc(hidden)]
#[macro_export]
macro_rules! v2_field {
    ($report:expr, $variant:ident) => {
        $report.0.iter().find_map(|field| match field {
            $crate::v2::Field::$variant(value) => Some(value),
            _ => None,
        })
    };
}

/// Why a call was not carried out, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A cause that only its text names.
    #[error("{0}")]
    Other(String),
    /// The session does not exist, or was closed during the call.
    #[error("{0}")]
    NoSession(String),
    /// The daemon has no room for another session.
    #[error("{0}")]
    Full(String),
    /// The daemon lacks the call, an argument or a choice, and did nothing. A newer one may serve.
    #[error("{0}")]
    Unsupported(String),
    /// The config file cannot be used. The text names the file, and may quote a line of it.
    #[error("{0}")]
    Config(String),
}

impl Refusal {
    /// The name of the variant on the wire.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Other(_) => "other",
            Self::NoSession(_) => "no_session",
            Self::Full(_) => "full",
            Self::Unsupported(_) => "unsupported",
            Self::Config(_) => "config",
        }
    }

    /// The refusal with this code. A code of a later release gives [`Refusal::Other`].
    pub fn with_code(code: &str, text: String) -> Self {
        match code {
            "no_session" => Self::NoSession(text),
            "full" => Self::Full(text),
            "unsupported" => Self::Unsupported(text),
            "config" => Self::Config(text),
            _ => Self::Other(text),
        }
    }
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(text: T) -> Self {
        Self::Other(text.into())
    }
}

/// The key that a field has in JSON.
#[derive(Clone, Copy)]
pub(super) enum JsonKey {
    /// Its name.
    Name,
    /// This one.
    Renamed(&'static str),
    /// None: the field is for the clients' own use.
    Hidden,
}

/// A type that a result field can have.
pub trait ToJson {
    fn into_json(self) -> Json;
}

/// Implements [`ToJson`] from rows of the form `type, type => |value| its JSON;`.
macro_rules! to_json {
    ($($($type:ty),+ => |$value:ident| $json:expr;)*) => {$($(
        impl ToJson for $type {
            fn into_json(self) -> Json {
                let $value = self;
                $json
            }
        }
    )+)*};
}

to_json! {
    bool, u8, u16, u32, u64, i32, String, [u16; 2] => |value| value.into();
    SessionName, SessionId => |value| value.to_string().into();
    Size => |size| json!([size.cols.get(), size.rows.get()]);
    Report => |report| Report::into_json(report);
}

impl<T: ToJson> ToJson for Option<T> {
    fn into_json(self) -> Json {
        self.map_or(Json::Null, T::into_json)
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn into_json(self) -> Json {
        self.into_iter().map(T::into_json).collect()
    }
}

impl ToJson for FileChanges {
    fn into_json(self) -> Json {
        let Self { created, modified, deleted, truncated } = self;
        let mut object = json!({"created": created, "modified": modified, "deleted": deleted});
        if truncated {
            object["truncated"] = true.into();
        }
        object
    }
}

/// Expands the table in `fields.rs`, whose overview gives the syntax.
macro_rules! fields {
    ($($(#[$help:meta])* $variant:ident($type:ty) = $name:literal $(, $key:expr)?;)*) => {
        /// One fact in a result. `docs/tools.md` says when each appears.
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Field {
            $($(#[$help])* $variant($type),)*
        }

        impl Field {
            /// The field's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }

            pub(super) fn json_key(&self) -> JsonKey {
                match self {
                    $($(Self::$variant(_) => $key,)?)*
                    _ => JsonKey::Name,
                }
            }

            pub(super) fn into_json(self) -> serde_json::Value {
                match self {
                    $(Self::$variant(value) => ToJson::into_json(value),)*
                }
            }

            pub(super) fn encode(&self) -> serde_bytes::ByteBuf {
                match self {
                    $(Self::$variant(value) => value.encode(),)*
                }
            }

            pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Self, BadValue> {
                match name {
                    $($name => Value::decode(bytes).map(Self::$variant),)*
                    _ => Err(BadValue::UnknownName(name.into())),
                }
            }
        }
    };
}

pub(super) use fields;
