//! What makes a call an MCP tool: its entry in `tools/list`, and how its arguments are read.

use cleat_proto::v2::{Arguments, Call, Refusal, Run};
use rmcp::model::{self, MetaObject, ToolAnnotations};
use serde_json::Value;

use crate::schema::json::{self, Object};

/// What a tool can do to the world. Clients decide by it whether to ask the person.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Impact {
    /// It only reads.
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
    impact: Impact,
    description: &'static str,
    schema: fn(&Value) -> Object,
    read: fn(&str, Object, &Value) -> Result<Call, Refusal>,
}

impl Tool {
    /// The tool that makes the call `C`, under that call's name.
    pub const fn of<C: Arguments>(impact: Impact, description: &'static str) -> Self {
        Self {
            name: C::NAME,
            impact,
            description,
            schema: json::schema::<C>,
            read: json::read::<C>,
        }
    }

    pub const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// The call that these arguments ask for. `settings` is the config as JSON.
    pub fn call(&self, given: Object, settings: &Value) -> Result<Call, Refusal> {
        (self.read)(self.name, given, settings)
    }

    /// The entry in `tools/list`.
    pub fn describe(&self, settings: &Value) -> model::Tool {
        // The hints that are left out default to the cautious value.
        let annotations = ToolAnnotations::new().read_only(self.impact == Impact::Reads);
        let annotations = match self.impact {
            Impact::Reads => annotations,
            Impact::Adjusts => annotations.destructive(false),
            Impact::Ends | Impact::Anything => annotations.destructive(true),
        };
        let tool = model::Tool::new(self.name, self.description, (self.schema)(settings))
            .with_annotations(annotations.open_world(self.impact == Impact::Anything));
        if self.name != Run::NAME {
            return tool;
        }
        // Claude Code would otherwise hide it behind a search.
        let always_load = ("anthropic/alwaysLoad".into(), true.into());
        tool.with_meta(MetaObject(Object::from_iter([always_load])))
    }
}
