//! What a tool is made of: its entry in `tools/list`, and how a call's arguments are checked.
//!
//! Schemas are written out, since some clients reject what generators emit.

use cleat_proto::config::Config;
use cleat_proto::{Request, Target};
use rmcp::model::{self, JsonObject, MetaObject, ToolAnnotations};
use serde_json::json;

use super::arguments::{Arguments, about};

/// A tool's argument: its name, its type, and what a model needs to know, in which a setting's
/// name in braces stands for its value.
pub struct Parameter(pub &'static str, pub Kind, pub &'static str);

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Number,
    Integer,
    Flag,
    Texts,
    /// An object whose values are strings.
    Pairs,
    /// Words, of which the first is the default.
    Choice(&'static [&'static str]),
}

/// What a tool can do to the world.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Reads,
    /// It changes a setting of the session.
    Adjusts,
    /// It ends processes.
    Ends,
    /// It does whatever a shell can.
    Anything,
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub reach: Reach,
    pub parameters: &'static [Parameter],
    pub required: &'static [&'static str],
    pub read: fn(&mut Arguments, Target) -> Result<Request, String>,
}

impl Tool {
    /// The request for a call with these arguments, or the reason that there is none.
    pub fn request(&self, given: JsonObject, config: &Config) -> Result<Request, String> {
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.0).collect();
        if let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) {
            let unknown = &unknown[..unknown.floor_char_boundary(100)];
            return Err(format!(
                "{} has no argument `{unknown}`. It takes: {}.",
                self.name,
                names.join(", ")
            ));
        }
        let mut arguments = Arguments { given, config };
        let target = arguments
            .text("session")?
            .map_or(Ok(Target::Default), |text| about("session", text.parse()))?;
        (self.read)(&mut arguments, target)
    }

    /// The entry in `tools/list`.
    pub fn describe(&self, config: &Config) -> model::Tool {
        let properties: JsonObject = self
            .parameters
            .iter()
            .map(|parameter| (parameter.0.into(), parameter.schema(config)))
            .collect();
        let mut schema = JsonObject::from_iter([
            ("type".into(), json!("object")),
            ("properties".into(), properties.into()),
        ]);
        if !self.required.is_empty() {
            schema.insert("required".into(), json!(self.required));
        }
        // The hints that are left out default to the cautious value.
        let annotations = ToolAnnotations::new().read_only(self.reach == Reach::Reads);
        let annotations = match self.reach {
            Reach::Reads => annotations,
            Reach::Adjusts => annotations.destructive(false),
            Reach::Ends | Reach::Anything => annotations.destructive(true),
        };
        let tool = model::Tool::new(self.name, self.description, schema)
            .with_annotations(annotations.open_world(self.reach == Reach::Anything));
        if self.name != "run_command" {
            return tool;
        }
        // Claude Code would otherwise hide it behind a search.
        tool.with_meta(MetaObject(JsonObject::from_iter([(
            "anthropic/alwaysLoad".into(),
            true.into(),
        )])))
    }
}

impl Parameter {
    fn schema(&self, config: &Config) -> serde_json::Value {
        let mut schema = match self.1 {
            Kind::Text => json!({"type": "string"}),
            Kind::Number => json!({"type": "number"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Pairs => json!({"type": "object", "additionalProperties": {"type": "string"}}),
            Kind::Choice(words) => json!({"type": "string", "enum": words}),
        };
        if !self.2.is_empty() {
            let text =
                self.2.replace("{command_timeout}", &f64::from(config.command_timeout).to_string());
            let text =
                text.replace("{input_timeout}", &f64::from(config.input_timeout).to_string());
            schema["description"] =
                text.replace("{max_chars}", &config.max_chars.get().to_string()).into();
        }
        schema
    }
}
