//! JSON with the comments and trailing commas that editors allow.

use std::fmt;

use anyhow::ensure;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::settings::Document;

pub struct Json(CstRootNode);

impl Json {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        // Clients accept comments and trailing commas, but none of the other extensions.
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(text, &options)?;
        ensure!(root.value().is_none() || root.object_value().is_some(), "it is not an object");
        Ok(Self(root))
    }
}

/// Of two properties with one name, clients take the last.
fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|it| it.decoded_name().as_deref() == Some(name))
}

fn has_comment_beside(property: &CstObjectProp) -> bool {
    let mut rest_of_line = property.next_siblings().take_while(|node| !node.is_newline());
    rest_of_line.any(|node| node.is_comment())
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(name, value)| (name.clone(), to_input(value))).collect(),
        ),
    }
}

impl Document for Json {
    fn value(&self) -> Value {
        self.0.to_serde_value().unwrap_or_default()
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        let enter = |object: CstObject, name: &&str| match property(&object, name) {
            Some(found) if found.to_serde_value()?.is_null() => Some(found.object_value_or_set()),
            Some(found) => found.object_value(),
            None => object.object_value_or_create(name),
        };
        let object = tables.iter().try_fold(self.0.object_value_or_create()?, enter)?;
        match property(&object, key) {
            Some(found) => found.set_value(to_input(value)),
            None => _ = object.append(key, to_input(value)),
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let enter = |object: CstObject, name: &&str| property(&object, name)?.object_value();
        let object = tables.iter().try_fold(self.0.object_value()?, enter)?;
        property(&object, key)?.remove();
        // A table that has neither settings nor comments left goes too.
        if let [table] = tables
            && object.to_string().split_whitespace().collect::<String>() == "{}"
            && !has_comment_beside(&property(&self.0.object_value()?, table)?)
        {
            self.remove(&[], table);
        }
        Some(())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
