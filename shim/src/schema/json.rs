//! A call's arguments as JSON: their schema, and how they are read.
//!
//! The schema is flat, since some clients reject what generators emit. Models often send `"5"` for
//! 5 and null for nothing, so both are accepted. Anything else that is wrong is refused by name.
//!
//! Claude Code's hooks see the same arguments before and after the server does. They read them with
//! [`boolean`], [`text`], [`texts`] and [`pairs`], so that no spelling means less to a hook.

use cleat_proto::Invalid;
use cleat_proto::text::first_chars;
use cleat_proto::v2::{Argument, Arguments, Call, Input, Kind, Refusal};
use serde_json::{Map, Value, json};

/// The most members and elements in a request, at any depth. Each takes some 100 bytes of memory.
pub const MAX_VALUES: usize = 100_000;

/// A JSON object.
pub type Object = Map<String, Value>;

fn tool_rows<C: Arguments>() -> impl Iterator<Item = &'static Argument<C>> {
    C::ROWS.iter().filter(|row| row.is_in_tool)
}

/// The input schema of the tool for `C`. `settings` is the config, which has some of the defaults.
pub fn schema<C: Arguments>(settings: &Value) -> Object {
    let properties = tool_rows::<C>().map(|row| (row.name, property(row, settings))).collect();
    let mut schema =
        Object::from_iter([("type".into(), json!("object")), ("properties".into(), properties)]);
    let required: Vec<_> =
        tool_rows::<C>().filter(|row| row.is_required).map(|row| row.name).collect();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

fn property<C: Arguments>(row: &Argument<C>, settings: &Value) -> Value {
    let mut schema = match row.kind {
        Kind::Number => json!({"type": "number"}),
        Kind::Integer => json!({"type": "integer"}),
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Pairs => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        Kind::Choice(names) => json!({"type": "string", "enum": names}),
        _ => json!({"type": "string"}),
    };
    if !row.tool_help.is_empty() {
        let setting = row.setting.and_then(|key| settings[key].as_f64());
        let default = setting.map(|number| number.to_string()).or_else(|| row.default_text());
        schema["description"] =
            row.tool_help.replace("{default}", &default.unwrap_or_default()).into();
    }
    schema
}

/// The call that the arguments `given` to the tool named `tool` ask for.
pub fn read<C: Arguments>(
    tool: &str,
    mut given: Object,
    settings: &Value,
) -> Result<Call, Refusal> {
    let names: Vec<_> = tool_rows::<C>().map(|row| row.name).collect();
    if let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) {
        let (unknown, names) = (first_chars(unknown, 100), names.join(", "));
        return Err(format!("{tool} has no argument `{unknown}`. It takes: {names}.").into());
    }
    let mut call = C::default();
    for row in tool_rows::<C>() {
        let value = given.remove(row.name).filter(|value| !value.is_null());
        let outcome = match value.or_else(|| Some(settings[row.setting?].clone())) {
            Some(value) => input(row.kind, value)
                .ok_or_else(|| row.kind.expected())
                .and_then(|input| row.set(&mut call, input)),
            None if row.is_required => Err(Invalid("is required".into())),
            None => Ok(()),
        };
        outcome.map_err(|invalid| row.refuse(invalid))?;
    }
    call.check()?;
    Ok(call.into())
}

fn input(kind: Kind, value: Value) -> Option<Input> {
    Some(match kind {
        Kind::Number => Input::Number(number(value)?),
        Kind::Integer => Input::Integer(number(value).filter(|n| n.fract() == 0.0)? as i64),
        Kind::Boolean => Input::Boolean(boolean(&value)?),
        Kind::Texts => Input::Texts(texts(value)?.into_iter().map(Into::into).collect()),
        Kind::Pairs => {
            let pairs = pairs(value)?.into_iter();
            Input::Pairs(pairs.map(|(name, value)| (name.into(), value.into())).collect())
        }
        _ => Input::Text(text(value)?.into()),
    })
}

/// A boolean, or a string that spells one.
pub fn boolean(value: &Value) -> Option<bool> {
    match value {
        Value::String(text) => text.trim().to_lowercase().parse().ok(),
        other => other.as_bool(),
    }
}

/// A string. Some clients turn one that looks like a number or a boolean into that.
pub fn text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list of strings, a string that holds one as JSON, or a single string.
pub fn texts(value: Value) -> Option<Vec<String>> {
    match parse_if_json(value)? {
        Value::Array(items) => items.into_iter().map(text).collect(),
        one => Some(vec![text(one)?]),
    }
}

/// The members of an object of strings, or of a string that holds one as JSON.
pub fn pairs(value: Value) -> Option<Vec<(String, String)>> {
    let Value::Object(members) = parse_if_json(value)? else { return None };
    members.into_iter().map(|(name, value)| Some((name, text(value)?))).collect()
}

fn number(value: Value) -> Option<f64> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}

/// The list or object that a string holds as JSON, or else the value as it is. The limit on a
/// request's values cannot see into a string, so this gives nothing for one that may hold more.
fn parse_if_json(value: Value) -> Option<Value> {
    match value.as_str().filter(|text| text.trim_start().starts_with(['[', '{'])) {
        Some(text) if text.matches([',', '[', '{']).count() > MAX_VALUES => None,
        Some(text) => Some(serde_json::from_str(text).unwrap_or(value)),
        None => Some(value),
    }
}
