//! Reads a tool's arguments. Models often send `"5"` for 5 and null for nothing, so both are
//! accepted; anything else that is wrong is refused by name.

use std::fmt::Display;

use rmcp::model::JsonObject;
use serde_json::Value;

/// The arguments of one call. Each is taken out as it is read.
pub struct Arguments(pub JsonObject);

/// Says which argument an error is about.
pub fn about<T>(name: &str, outcome: Result<T, impl Display>) -> Result<T, String> {
    outcome.map_err(|rule| format!("`{name}` {rule}."))
}

/// Refuses an argument that was not given.
pub fn required<T>(name: &str, value: Option<T>) -> Result<T, String> {
    about(name, value.ok_or("is required"))
}

impl Arguments {
    fn take<T>(
        &mut self,
        name: &str,
        kind: &str,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let value = self.0.remove(name).filter(|value| !value.is_null());
        value
            .map(|value| about(name, read(value).ok_or_else(|| format!("must be {kind}"))))
            .transpose()
    }

    /// A string. Some clients turn one that looks like a number or a boolean into that.
    pub fn text(&mut self, name: &str) -> Result<Option<String>, String> {
        self.take(name, "a string", |value| match value {
            Value::String(text) => Some(text),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        })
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
        let read = |value| match value {
            Value::String(text) => text.trim().to_lowercase().parse().ok(),
            other => other.as_bool(),
        };
        Ok(self.take(name, "true or false", read)?.unwrap_or(false))
    }

    /// Whether a choice between two words is the `other` one.
    pub fn is(&mut self, name: &str, [default, other]: [&str; 2]) -> Result<bool, String> {
        let read = |value: Value| {
            value.as_str().filter(|word| [default, other].contains(word)).map(|word| word == other)
        };
        Ok(self.take(name, &format!("\"{default}\" or \"{other}\""), read)?.unwrap_or(false))
    }
}

fn as_number(value: Value) -> Option<f64> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}
