//! Reads a tool's arguments. Models often send `"5"` for 5 and null for nothing, so both are
//! accepted; anything else that is wrong is refused by name.

use std::fmt::Display;

use cleat_proto::config::Config;
use rmcp::model::JsonObject;
use serde_json::Value;

/// The arguments of one call. Each is taken out as it is read.
pub struct Arguments<'a> {
    pub given: JsonObject,
    /// Has the defaults.
    pub config: &'a Config,
}

/// Says which argument an error is about.
pub fn about<T>(name: &str, outcome: Result<T, impl Display>) -> Result<T, String> {
    outcome.map_err(|rule| format!("`{name}` {rule}."))
}

/// Refuses an argument that was not given.
pub fn required<T>(name: &str, value: Option<T>) -> Result<T, String> {
    about(name, value.ok_or("is required"))
}

impl Arguments<'_> {
    fn take<T>(
        &mut self,
        name: &str,
        kind: &str,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let value = self.given.remove(name).filter(|value| !value.is_null());
        value
            .map(|value| about(name, read(value).ok_or_else(|| format!("must be {kind}"))))
            .transpose()
    }

    /// A string. Some clients turn one that looks like a number or a boolean into that.
    pub fn text(&mut self, name: &str) -> Result<Option<String>, String> {
        self.take(name, "a string", as_text)
    }

    /// A list of strings, which is empty unless given. One string is a list of one, unless it holds
    /// a list as JSON.
    pub fn texts(&mut self, name: &str) -> Result<Vec<String>, String> {
        let read = |value| match unwrap_json(value) {
            Value::Array(items) => items.into_iter().map(as_text).collect(),
            one => as_text(one).map(|text| vec![text]),
        };
        Ok(self.take(name, "a list of strings", read)?.unwrap_or_default())
    }

    /// An object of strings, which is empty unless given.
    pub fn pairs(&mut self, name: &str) -> Result<Vec<(String, String)>, String> {
        let read = |value| match unwrap_json(value) {
            Value::Object(members) => {
                members.into_iter().map(|(name, value)| Some((name, as_text(value)?))).collect()
            }
            _ => None,
        };
        Ok(self.take(name, "an object whose values are strings", read)?.unwrap_or_default())
    }

    pub fn number(&mut self, name: &str) -> Result<Option<f64>, String> {
        self.take(name, "a number", as_number)
    }

    pub fn integer(&mut self, name: &str) -> Result<Option<i64>, String> {
        self.take(name, "a whole number", |value| {
            as_number(value).filter(|number| number.fract() == 0.0).map(|number| number as i64)
        })
    }

    /// An integer from `least` up.
    pub fn count(&mut self, name: &str, least: u64) -> Result<Option<u64>, String> {
        let in_range = |number| u64::try_from(number).ok().filter(|number| *number >= least);
        self.integer(name)?
            .map(|number| about(name, in_range(number).ok_or(format!("must be {least} or more"))))
            .transpose()
    }

    /// An integer that `T` has limits for.
    pub fn limited<T: TryFrom<i64, Error: Display>>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>, String> {
        self.integer(name)?.map(|number| about(name, number.try_into())).transpose()
    }

    /// A boolean, which is false unless given.
    pub fn flag(&mut self, name: &str) -> Result<bool, String> {
        Ok(self.boolean(name)?.unwrap_or(false))
    }

    pub fn boolean(&mut self, name: &str) -> Result<Option<bool>, String> {
        self.take(name, "true or false", |value| match value {
            Value::String(text) => text.trim().to_lowercase().parse().ok(),
            other => other.as_bool(),
        })
    }

    /// One of `words`, or else the first of them.
    pub fn choice(&mut self, name: &str, words: &[&'static str]) -> Result<&'static str, String> {
        let read = |value: Value| words.iter().copied().find(|word| value == *word);
        Ok(self.take(name, &format!("\"{}\"", words.join("\" or \"")), read)?.unwrap_or(words[0]))
    }
}

fn as_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The list or object that a string holds as JSON, or else the value as it is.
fn unwrap_json(value: Value) -> Value {
    let inner = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    inner.filter(|inner| inner.is_array() || inner.is_object()).unwrap_or(value)
}

fn as_number(value: Value) -> Option<f64> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}
