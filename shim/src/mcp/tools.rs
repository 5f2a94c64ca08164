//! The tools: what each tells a model, and the request that its arguments become.
//!
//! The whole list must stay within 10 KiB.

use std::num::NonZeroU16;

use cleat_proto::{
    Action, Keys, MaxChars, Page, Request, Run, ScreenFormat, Size, Start, Timeout, Wait,
    check_input_length,
};

use super::arguments::{Arguments, about, required};
use super::schema::{Kind, Parameter, Reach, Tool};

/// The tool that opens a window once the daemon has found its session.
pub const SHOW_SESSION: &str = "show_session";

const ON_TIMEOUT: &[&str] = &["keep", "recover"];
const UNTIL_WORDS: &[&str] = &["attention", "exit"];
const VIEWS: &[&str] = &["screen", "output"];
const FORMATS: &[&str] = &["plain", "ansi", "png"];

const SESSION: Parameter = Parameter("session", Kind::Text, "");
const LONG_TIMEOUT: Parameter =
    Parameter("timeout", Kind::Number, "Seconds to wait ({command_timeout}, at most 3600)");
const SHORT_TIMEOUT: Parameter =
    Parameter("timeout", Kind::Number, "Seconds to wait ({input_timeout})");
const START_TIMEOUT: Parameter = Parameter("timeout", Kind::Number, "Seconds to wait (10)");
const MAX_CHARS: Parameter = Parameter("max_chars", Kind::Integer, "Output limit ({max_chars})");
const PATTERN: Parameter =
    Parameter("pattern", Kind::Text, "Return once the output matches this regex");
const PORT: Parameter = Parameter("port", Kind::Integer, "Return once this TCP port is listening");
const UNTIL: Parameter =
    Parameter("until", Kind::Choice(UNTIL_WORDS), "exit: wait on even if it wants input");

pub const TOOLS: [Tool; 13] = [
    Tool {
        name: "run_command",
        description: "Run a command or script in a persistent shell. Returns its output and exit \
                      code when it ends, or completed:false when it wants input or the timeout \
                      passes; it then keeps running.",
        reach: Reach::Anything,
        parameters: &[
            Parameter("command", Kind::Text, ""),
            Parameter(
                "session",
                Kind::Text,
                "Name, or id like @7; a new name starts a shell. Omit for your default. Every \
                 tool takes it",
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
            let (recover, exact) = (
                arguments.choice("on_timeout", ON_TIMEOUT)? == "recover",
                arguments.flag("exact")?,
            );
            Ok(Request::Session(
                target,
                Action::Run(Run { command, wait: wait(arguments)?, recover, exact }),
            ))
        },
    },
    Tool {
        name: "read_output",
        description: "Get output that you have not seen yet, background jobs' too. With \
                      command_id, from_line, lines or grep, read a command's stored output \
                      instead.",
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
            let (timeout, max_chars) = (input_timeout(arguments)?, max_chars(arguments)?);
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
        description: "Wait until the running command ends or wants input, and get its new output. \
                      Use this instead of polling or sleep.",
        reach: Reach::Reads,
        parameters: &[SESSION, LONG_TIMEOUT, MAX_CHARS, PATTERN, PORT, UNTIL],
        required: &[],
        read: |arguments, target| Ok(Request::Session(target, Action::Wait(wait(arguments)?))),
    },
    Tool {
        name: "send_keys",
        description: "Type into the running program (a prompt, REPL or editor), and get the \
                      screen once it has reacted.",
        reach: Reach::Anything,
        parameters: &[
            Parameter("keys", Kind::Text, "Text, sent as is"),
            Parameter(
                "paste",
                Kind::Flag,
                "Send keys as a paste, so that lines are not run or indented",
            ),
            Parameter(
                "press",
                Kind::Texts,
                "Keys to press after keys: Enter, Tab, Esc, Up, PageDown, F5, Ctrl+C, Alt+x, \
                 Shift+Tab, Click:X,Y, ScrollUp, ScrollDown...",
            ),
            Parameter("enter", Kind::Flag, "Press Enter last"),
            Parameter("pattern", Kind::Text, "Return once the screen matches this regex"),
            Parameter(
                "view",
                Kind::Choice(VIEWS),
                "output: only the new text, for a REPL or debugger",
            ),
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
            let keys = Keys {
                text,
                paste: arguments.flag("paste")?,
                press: arguments.texts("press")?,
                enter: arguments.flag("enter")?,
                pattern: arguments.text("pattern")?,
                wants_output: arguments.choice("view", VIEWS)? == "output",
                timeout: input_timeout(arguments)?,
                confirm_password_prompt: arguments.flag("confirm_password_prompt")?,
            };
            Ok(Request::Session(target, Action::SendKeys(keys)))
        },
    },
    Tool {
        name: "read_screen",
        description: "Get the terminal's screen, its cursor as [x,y] from 0, and any highlighted \
                      text such as a menu's selection.",
        reach: Reach::Reads,
        parameters: &[
            SESSION,
            Parameter("format", Kind::Choice(FORMATS), "ansi or png to see colours"),
            Parameter("scrollback", Kind::Integer, "Earlier rows to add"),
        ],
        required: &[],
        read: |arguments, target| {
            let format = match arguments.choice("format", FORMATS)? {
                "ansi" => ScreenFormat::Ansi,
                "png" => ScreenFormat::Png,
                _ => ScreenFormat::Plain,
            };
            Ok(Request::Session(
                target,
                Action::ReadScreen { format, scrollback: amount(arguments, "scrollback")? },
            ))
        },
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
        description: "Have each later result list the files that its command created, modified \
                      and deleted under a directory.",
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
        description: "Stop the running command: Ctrl-C, then a kill, then a new shell, as far as \
                      needed.",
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
            let history = amount(arguments, "history")?;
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
    Tool {
        name: "start_session",
        description: "Start a program in a terminal of its own, without a shell, or else a shell \
                      with chosen settings. Returns the screen once it has drawn. For an ordinary \
                      shell just pass a new session to run_command.",
        reach: Reach::Anything,
        parameters: &[
            Parameter("session", Kind::Text, "A new name"),
            Parameter("command", Kind::Text, "The program alone. Omit for a shell"),
            Parameter("args", Kind::Texts, ""),
            Parameter("cwd", Kind::Text, ""),
            Parameter("env", Kind::Pairs, "Variables to add"),
            Parameter("shell", Kind::Text, "bash, zsh or fish"),
            Parameter("rc", Kind::Flag, "false: skip the user's start-up files"),
            Parameter("cols", Kind::Integer, ""),
            Parameter("rows", Kind::Integer, ""),
            START_TIMEOUT,
        ],
        required: &["session"],
        read: |arguments, target| {
            Ok(Request::Session(
                target,
                Action::Start(start(arguments)?, timeout(arguments, Timeout::seconds(10))?),
            ))
        },
    },
    Tool {
        name: "restart_session",
        description: "End a session's processes and start it again exactly as it first was.",
        reach: Reach::Anything,
        parameters: &[SESSION, START_TIMEOUT],
        required: &[],
        read: |arguments, target| {
            Ok(Request::Session(target, Action::Restart(timeout(arguments, Timeout::seconds(10))?)))
        },
    },
    Tool {
        name: SHOW_SESSION,
        description: "Open the session in a window or tmux pane, so that the person can watch, \
                      help or type a password.",
        reach: Reach::Adjusts,
        parameters: &[SESSION],
        required: &[],
        read: |_, target| Ok(Request::Session(target, Action::Describe)),
    },
];

fn start(arguments: &mut Arguments) -> Result<Start, String> {
    let (program, rest) = (arguments.text("command")?, arguments.texts("args")?);
    if program.is_none() && !rest.is_empty() {
        return about("args", Err("needs `command`"));
    }
    let (cols, rows, usual) =
        (arguments.limited("cols")?, arguments.limited("rows")?, Size::default());
    Ok(Start {
        command: program.into_iter().chain(rest).map(Into::into).collect(),
        directory: arguments.text("cwd")?.map(Into::into),
        environment: arguments
            .pairs("env")?
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        shell: arguments.text("shell")?.map(Into::into),
        skip_rc: arguments.boolean("rc")? == Some(false),
        size: Size { cols: cols.unwrap_or(usual.cols), rows: rows.unwrap_or(usual.rows) },
    })
}

/// A number of things, which is 0 unless given.
fn amount(arguments: &mut Arguments, name: &str) -> Result<u32, String> {
    Ok(arguments.count(name, 0)?.map_or(0, |count| count.try_into().unwrap_or(u32::MAX)))
}

fn timeout(arguments: &mut Arguments, default: Timeout) -> Result<Timeout, String> {
    about("timeout", arguments.number("timeout")?.map_or(Ok(default), Timeout::from_seconds))
}

fn input_timeout(arguments: &mut Arguments) -> Result<Timeout, String> {
    let usual = arguments.config.input_timeout.0;
    timeout(arguments, usual)
}

fn max_chars(arguments: &mut Arguments) -> Result<MaxChars, String> {
    Ok(arguments.limited("max_chars")?.unwrap_or(arguments.config.max_chars))
}

fn wait(arguments: &mut Arguments) -> Result<Wait, String> {
    let in_range =
        |port| u16::try_from(port).ok().and_then(NonZeroU16::new).ok_or("must be from 1 to 65535");
    let usual = arguments.config.command_timeout.0;
    Ok(Wait {
        timeout: timeout(arguments, usual)?,
        max_chars: max_chars(arguments)?,
        pattern: arguments.text("pattern")?,
        port: arguments.integer("port")?.map(|port| about("port", in_range(port))).transpose()?,
        until_exit: arguments.choice("until", UNTIL_WORDS)? == "exit",
    })
}
