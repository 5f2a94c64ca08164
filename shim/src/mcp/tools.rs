//! The tools: what each tells a model, and the request that its arguments become.
//!
//! Schemas are written out, since some clients reject what generators emit. The whole list must
//! stay within 10 KiB.

use std::num::NonZeroU16;

use cleat_proto::{
    Action, Keys, MaxChars, Page, Request, Run, Size, Target, Timeout, Wait, check_input_length,
};
use rmcp::model::{self, JsonObject, MetaObject, ToolAnnotations};
use serde_json::json;

use super::arguments::{Arguments, about, required};

/// A tool's argument: its name, its type, and what a model needs to know.
struct Parameter(&'static str, Kind, &'static str);

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Number,
    Integer,
    Flag,
    /// Two words, of which the first is the default.
    Choice([&'static str; 2]),
}

/// What a tool can do to the world.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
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
    description: &'static str,
    reach: Reach,
    parameters: &'static [Parameter],
    required: &'static [&'static str],
    read: fn(&mut Arguments, Target) -> Result<Request, String>,
}

const ON_TIMEOUT: [&str; 2] = ["keep", "recover"];
const UNTIL_WORDS: [&str; 2] = ["attention", "exit"];

const SESSION: Parameter = Parameter("session", Kind::Text, "");
const LONG_TIMEOUT: Parameter =
    Parameter("timeout", Kind::Number, "Seconds to wait (30, at most 3600)");
const SHORT_TIMEOUT: Parameter = Parameter("timeout", Kind::Number, "Seconds to wait (2)");
const MAX_CHARS: Parameter = Parameter("max_chars", Kind::Integer, "Output limit (20000)");
const PATTERN: Parameter =
    Parameter("pattern", Kind::Text, "Return once the output matches this regex");
const PORT: Parameter = Parameter("port", Kind::Integer, "Return once this TCP port is listening");
const UNTIL: Parameter =
    Parameter("until", Kind::Choice(UNTIL_WORDS), "exit: wait on even if it wants input");

pub const TOOLS: [Tool; 10] = [
    Tool {
        name: "run_command",
        description: "Run a command or script in a persistent shell. Returns its output and exit code when it ends, \
            or completed:false when it wants input or the timeout passes; it then keeps running.",
        reach: Reach::Anything,
        parameters: &[
            Parameter("command", Kind::Text, ""),
            Parameter(
                "session",
                Kind::Text,
                "Name, or id like @7; a new name starts a shell. Omit for your default. Every tool takes it",
            ),
            LONG_TIMEOUT,
            Parameter(
                "on_timeout",
                Kind::Choice(ON_TIMEOUT),
                "recover: stop the command at the timeout",
            ),
            Parameter("exact", Kind::Flag, "Add stdout_exact, with white space and CRs kept"),
            MAX_CHARS,
            PATTERN,
            PORT,
            UNTIL,
        ],
        required: &["command"],
        read: |arguments, target| {
            let command =
                about("command", required("command", arguments.text("command")?)?.try_into())?;
            let (recover, exact) =
                (arguments.is("on_timeout", ON_TIMEOUT)?, arguments.flag("exact")?);
            Ok(Request::Session(
                target,
                Action::Run(Run { command, wait: wait(arguments)?, recover, exact }),
            ))
        },
    },
    Tool {
        name: "read_output",
        description: "Get output that you have not seen yet, background jobs' too. With command_id, from_line, lines \
            or grep, read a command's stored output instead.",
        reach: Reach::Reads,
        parameters: &[
            SESSION,
            SHORT_TIMEOUT,
            MAX_CHARS,
            Parameter("command_id", Kind::Integer, "Default: the latest"),
            Parameter("from_line", Kind::Integer, "From 1; negative counts from the end"),
            Parameter("lines", Kind::Integer, ""),
            Parameter("grep", Kind::Text, "Regex"),
        ],
        required: &[],
        read: |arguments, target| {
            let (timeout, max_chars) = (timeout(arguments, 2.0)?, max_chars(arguments)?);
            let page = Page {
                command_id: arguments.count("command_id", 1)?,
                from_line: arguments.integer("from_line")?,
                lines: arguments.count("lines", 1)?,
                grep: arguments.text("grep")?,
                max_chars,
            };
            if page.from_line == Some(0) {
                return about("from_line", Err("counts from 1, or from -1 at the end"));
            }
            let is_new = page == Page { max_chars, ..Page::default() };
            Ok(Request::Session(
                target,
                if is_new {
                    Action::ReadNew { timeout, max_chars }
                } else {
                    Action::ReadStored(page)
                },
            ))
        },
    },
    Tool {
        name: "wait_for",
        description: "Wait until the running command ends or wants input, and get its new output. Use this instead of polling or sleep.",
        reach: Reach::Reads,
        parameters: &[SESSION, LONG_TIMEOUT, MAX_CHARS, PATTERN, PORT, UNTIL],
        required: &[],
        read: |arguments, target| Ok(Request::Session(target, Action::Wait(wait(arguments)?))),
    },
    Tool {
        name: "send_keys",
        description: "Type into the running program (a prompt, REPL or editor), and get the screen once it has reacted.",
        reach: Reach::Anything,
        parameters: &[
            Parameter(
                "keys",
                Kind::Text,
                "Sent as is: \\u001b is Esc, \\u0003 Ctrl-C, \\u0004 Ctrl-D",
            ),
            Parameter("enter", Kind::Flag, "Press Enter afterwards"),
            SESSION,
            SHORT_TIMEOUT,
            Parameter(
                "confirm_password_prompt",
                Kind::Flag,
                "Needed at a password prompt; only for a secret that the person gave you for it",
            ),
        ],
        required: &[],
        read: |arguments, target| {
            let text = arguments.text("keys")?.unwrap_or_default();
            about("keys", check_input_length(&text))?;
            let (enter, confirm_password_prompt) =
                (arguments.flag("enter")?, arguments.flag("confirm_password_prompt")?);
            let keys =
                Keys { text, enter, timeout: timeout(arguments, 2.0)?, confirm_password_prompt };
            Ok(Request::Session(target, Action::SendKeys(keys)))
        },
    },
    Tool {
        name: "read_screen",
        description: "Get the terminal's screen, and its cursor as [x,y] from 0.",
        reach: Reach::Reads,
        parameters: &[SESSION],
        required: &[],
        read: |_, target| Ok(Request::Session(target, Action::ReadScreen)),
    },
    Tool {
        name: "resize",
        description: "Resize the terminal (120x40 at first; each 2-500).",
        reach: Reach::Adjusts,
        parameters: &[
            Parameter("cols", Kind::Integer, ""),
            Parameter("rows", Kind::Integer, ""),
            SESSION,
        ],
        required: &["cols", "rows"],
        read: |arguments, target| {
            let (cols, rows) = (
                required("cols", arguments.limited("cols")?)?,
                required("rows", arguments.limited("rows")?)?,
            );
            Ok(Request::Session(target, Action::Resize(Size { cols, rows })))
        },
    },
    Tool {
        name: "watch_files",
        description: "Have each later result list the files that its command created, modified and deleted under a directory.",
        reach: Reach::Adjusts,
        parameters: &[
            Parameter("path", Kind::Text, "Relative to the shell's directory; \"\" stops watching"),
            SESSION,
        ],
        required: &["path"],
        read: |arguments, target| {
            let path = required("path", arguments.text("path")?)?;
            Ok(Request::Session(target, Action::Watch((!path.is_empty()).then(|| path.into()))))
        },
    },
    Tool {
        name: "interrupt",
        description: "Stop the running command: Ctrl-C, then a kill, then a new shell, as far as needed.",
        reach: Reach::Ends,
        parameters: &[
            SESSION,
            Parameter(
                "force",
                Kind::Flag,
                "Go on even if Ctrl-C brings a REPL or debugger to its prompt",
            ),
        ],
        required: &[],
        read: |arguments, target| {
            Ok(Request::Session(target, Action::Interrupt { force: arguments.flag("force")? }))
        },
    },
    Tool {
        name: "list_sessions",
        description: "List this project's sessions with their state, directory and command.",
        reach: Reach::Reads,
        parameters: &[
            Parameter("all", Kind::Flag, "Every project's"),
            Parameter("history", Kind::Integer, "Add each one's last N commands"),
            SESSION,
        ],
        required: &[],
        read: |arguments, _| {
            let history = arguments
                .count("history", 0)?
                .map_or(0, |count| count.try_into().unwrap_or(u32::MAX));
            Ok(Request::List { all: arguments.flag("all")?, history })
        },
    },
    Tool {
        name: "close_session",
        description: "End a session and all its processes, background jobs too.",
        reach: Reach::Ends,
        parameters: &[SESSION],
        required: &[],
        read: |_, target| Ok(Request::Session(target, Action::Close)),
    },
];

fn timeout(arguments: &mut Arguments, default: f64) -> Result<Timeout, String> {
    about("timeout", Timeout::from_seconds(arguments.number("timeout")?.unwrap_or(default)))
}

fn max_chars(arguments: &mut Arguments) -> Result<MaxChars, String> {
    Ok(arguments.limited("max_chars")?.unwrap_or_default())
}

fn wait(arguments: &mut Arguments) -> Result<Wait, String> {
    let in_range =
        |port| u16::try_from(port).ok().and_then(NonZeroU16::new).ok_or("must be from 1 to 65535");
    Ok(Wait {
        timeout: timeout(arguments, 30.0)?,
        max_chars: max_chars(arguments)?,
        pattern: arguments.text("pattern")?,
        port: arguments.integer("port")?.map(|port| about("port", in_range(port))).transpose()?,
        until_exit: arguments.is("until", UNTIL_WORDS)?,
    })
}

impl Tool {
    /// The request for a call with these arguments, or the reason that there is none.
    pub fn request(&self, given: JsonObject) -> Result<Request, String> {
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.0).collect();
        if let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) {
            let unknown = &unknown[..unknown.floor_char_boundary(100)];
            return Err(format!(
                "{} has no argument `{unknown}`. It takes: {}.",
                self.name,
                names.join(", ")
            ));
        }
        let mut arguments = Arguments(given);
        let target = arguments
            .text("session")?
            .map_or(Ok(Target::Default), |text| about("session", text.parse()))?;
        (self.read)(&mut arguments, target)
    }

    /// The entry in `tools/list`.
    pub fn describe(&self) -> model::Tool {
        let properties: JsonObject = self
            .parameters
            .iter()
            .map(|parameter| (parameter.0.into(), parameter.schema()))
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
    fn schema(&self) -> serde_json::Value {
        let mut schema = match self.1 {
            Kind::Text => json!({"type": "string"}),
            Kind::Number => json!({"type": "number"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Choice(words) => json!({"type": "string", "enum": words}),
        };
        if !self.2.is_empty() {
            schema["description"] = self.2.into();
        }
        schema
    }
}
