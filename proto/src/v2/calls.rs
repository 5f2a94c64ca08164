//! The table of calls. Each argument is one row:
//!
//! ```text
//! /// Help, for cleatctl, the tool and the Rust docs alike
//! name: Type = default, option, option(value);
//! ```
//!
//! A row with no options is an argument of the call's MCP tool, and a flag of its `cleatctl`
//! command. A boolean whose default is true gets the flag `--no-NAME`, with "Do not" before its
//! help. The options are the `const` methods of [`Argument`], and the types are those in
//! `input.rs` and `choices.rs`.
//!
//! A call starts with its struct, its name, `on` and the row that names its session, and its
//! [`Effects`]. Build one from its defaults: `Interrupt::default().session(target).force(true)`.
//!
//! Defaults are not sent. So once a row is released, its name, type and default never change.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::time::Duration;

use super::argument::{Effects, calls, unsupported};
use super::input::FromInput;
use super::{Argument, Arguments, EncodedArgument, OnTimeout, Refusal, Until, View};
use crate::limits::Pattern;
use crate::text::first_chars;
use crate::{
    Access, Cells, CommandText, Invalid, MaxChars, Role, ScreenFormat, Size, Style, Target,
    Timeout, check_input_length,
};

calls! {
    /// Runs a command, and waits for it or streams its output.
    Run = "run_command" on session, writes, creates {
        /// The command
        command: CommandText = CommandText::default(), required, no_flag, tool_help("");
        /// Name, or id like @7; a new name starts a shell. Omit for your default. Every tool
        /// takes it
        session: Target = Target::Default, no_flag;
        /// The longest wait. A stream has none, unless `on_timeout` is `recover`
        timeout: Timeout = Timeout::seconds(30), setting("command_timeout"), no_flag,
            tool_help("Seconds to wait ({default}, at most 3600)");
        /// recover: stop the command at the timeout
        on_timeout: OnTimeout = OnTimeout::Keep, no_flag;
        /// Add stdout_exact, with white space and CRs kept
        exact: bool = false, no_flag;
        /// The limit on the text
        max_chars: MaxChars = MaxChars::default(), setting("max_chars"), no_flag,
            tool_help("Output limit ({default})");
        /// Return once the output matches this regex
        pattern: Option<Pattern> = None, no_flag;
        /// Return once this TCP port is listening
        port: Option<NonZeroU16> = None, no_flag;
        /// exit: wait on even if it wants input
        until: Until = Until::Attention, no_flag;
        /// Run in a throw-away bash with the session's directory and exported variables
        fork: bool = false,
            tool_help("Run in a throw-away bash with the session's directory and exports: works \
                       while it is busy, many at once");
        /// A session whose directory and exported variables a new shell starts with
        from: Option<Target> = None, value_name("NAME"),
            tool_help("A new session takes this one's directory and exports");
        /// Give the command the terminal as its stdin, stdout and stderr
        tty: bool = true,
            tool_help("false: pipes and no stdin, as in a script. Plainer and faster, and stderr \
                       comes apart");
        /// A secret to export for this command alone. It can be repeated
        secrets: Vec<String> = Vec::new(), value_name("NAME"),
            tool_help("Names of the person's secrets, to export for this command alone");
        /// Send the output as it comes, and reply only when the command ends. Without `tty`, stdout
        /// is sent as it is, and stderr in items of that kind. Otherwise it has this style
        stream: Option<Style> = None, internal;
        /// Have the command read the call's `Paths::stdin_pipe`, which the client opens at its
        /// start
        stdin: bool = false, internal;
        /// Take keys and sizes, as the call of an attached terminal does
        interactive: bool = false, internal;
        /// The width of the client's terminal, if it has a size
        cols: Option<Cells> = None, internal;
        /// Its height
        rows: Option<Cells> = None, internal;
        /// Stop the command if the call is cancelled
        ends_with_call: bool = false, internal;
    }

    /// Gives the output that the client has not had yet, or lines of a command's stored output.
    ReadOutput = "read_output" on session {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// How long to wait for new output
        timeout: Timeout = Timeout::seconds(2), setting("input_timeout"),
            tool_help("Seconds to wait ({default})");
        /// The limit on the text
        max_chars: MaxChars = MaxChars::default(), setting("max_chars"),
            tool_help("Output limit ({default})");
        /// The command, or else the latest
        command_id: Option<u64> = None, minimum(1), tool_help("Default: the latest");
        /// From 1; negative counts from the end
        from_line: Option<i64> = None,
            rule(|call| refuse_if(call.from_line == Some(0), FROM_LINE_RULE));
        /// The most lines to give
        lines: Option<u64> = None, minimum(1), tool_help("");
        /// A regex that the lines must match
        grep: Option<Pattern> = None, tool_help("Regex");
        /// Lines around each grep match
        context: u32 = 0, rule(|call| {
            refuse_if(call.context > 0 && call.grep.is_none(), "needs `grep`")?;
            refuse_if(call.context > 100, "must be at most 100")
        });
        /// Read stored output even if no other argument asks for it
        stored: bool = false, internal;
    }

    /// Waits for the running command.
    Wait = "wait_for" on session {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// The longest wait
        timeout: Timeout = Timeout::seconds(30), setting("command_timeout"), value_name("SECONDS"),
            tool_help("Seconds to wait ({default}, at most 3600)");
        /// The limit on the text
        max_chars: MaxChars = MaxChars::default(), setting("max_chars"), no_flag,
            tool_help("Output limit ({default})");
        /// Return once the command's output matches this regex
        pattern: Option<Pattern> = None, value_name("REGEX"),
            tool_help("Return once the output matches this regex");
        /// Return once a new listener is on this TCP port
        port: Option<NonZeroU16> = None, tool_help("Return once this TCP port is listening");
        /// With `exit`, wait on even if the command wants input. With `output`, wait for new text
        until: Until = Until::Attention,
            tool_help("exit: wait on even if it wants input. output: only text you have not seen \
                       counts; use it for a watcher's next run");
        /// Wait for the first of these sessions that has news. It can be repeated, and `*` is all
        sessions: Vec<String> = Vec::new(), value_name("NAME"),
            tool_help("Wait for the first of several: names, or [\"*\"]"),
            rule(|call| {
                let has_both = !call.sessions.is_empty() && call.session != Target::Default;
                refuse_if(has_both, "takes the place of `session`, so give only one of them")
            });
    }

    /// Types at the terminal.
    SendKeys = "send_keys" on session, writes {
        /// Text, sent as is
        keys: String = String::new(), no_flag, rule(|call| check_input_length(&call.keys));
        /// Send the text as a paste
        paste: bool = false,
            tool_help("Send keys as a paste, so that lines are not run or indented");
        /// A key to press after the text, such as Esc, Up, F5, Ctrl+C or Click:3,7. It can be
        /// repeated
        press: Vec<String> = Vec::new(), short('p'), value_name("KEY"),
            tool_help("Keys to press after keys: Enter, Tab, Esc, Up, PageDown, F5, Ctrl+C, \
                       Alt+x, Shift+Tab, Click:X,Y, ScrollUp, ScrollDown...");
        /// Press Enter last
        enter: bool = false, short('e');
        /// Return once the screen matches this regex
        pattern: Option<Pattern> = None, value_name("REGEX");
        /// With `output`, print the command's text and not the screen
        view: View = View::Screen, tool_help("output: only the new text, for a REPL or debugger");
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// The longest wait
        timeout: Timeout = Timeout::seconds(2), setting("input_timeout"), value_name("SECONDS"),
            tool_help("Seconds to wait ({default})");
        /// The text is the answer to a password prompt
        confirm_password_prompt: bool = false,
            tool_help("Needed at a password prompt; only for a secret that the person gave you \
                       for it");
        /// At a password prompt, type this secret's value and Enter
        secret: Option<String> = None, value_name("NAME"), rule(|call| {
            let has_keys = !call.keys.is_empty() || !call.press.is_empty() || call.paste;
            refuse_if(call.secret.is_some() && has_keys, "cannot be given with other keys")
        });
    }

    /// Gives the screen.
    ReadScreen = "read_screen" on session {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// `ansi` keeps the colours, and `png` writes a picture to stdout
        format: ScreenFormat = ScreenFormat::Plain, tool_help("ansi or png to see colours");
        /// How many earlier rows to print first
        scrollback: u32 = 0, value_name("ROWS"), tool_help("Earlier rows to add");
    }

    /// Changes the terminal's size.
    Resize = "resize" on session, writes {
        /// The terminal's width
        cols: Cells = Size::default().cols, required, tool_help("");
        /// The terminal's height
        rows: Cells = Size::default().rows, required, tool_help("");
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
    }

    /// Has later results list the files that each command changes under a directory.
    Watch = "watch_files" on session, creates {
        /// Relative to the shell's directory; "" stops watching
        path: OsString = OsString::new(), required;
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
    }

    /// Stops the running command with the recovery ladder.
    Interrupt = "interrupt" on session, writes_for_agent {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// Go on even if Ctrl-C brings a REPL or debugger to its prompt
        force: bool = false;
        /// The limit on the text
        max_chars: MaxChars = MaxChars::default(), setting("max_chars"), no_flag,
            tool_help("Output limit ({default})");
    }

    /// Describes sessions.
    List = "list_sessions" {
        /// List every project's sessions
        all: bool = false, short('a'), tool_help("Every project's");
        /// Add each one's last N commands
        history: u32 = 0, no_flag;
        /// Has no effect. It is here because models are told that every tool takes it
        session: Target = Target::Default, no_flag, ignorable, tool_help("");
    }

    /// Ends a session and its processes.
    Close = "close_session" on session, writes_for_agent {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
    }

    /// Creates a session, and waits until its program has drawn or asks for input.
    Start = "start_session" on session, writes, creates {
        /// A new name
        session: Target = Target::Default, required, no_flag;
        /// The program alone. Omit for a shell
        command: Option<OsString> = None, no_flag;
        /// The program's arguments
        args: Vec<OsString> = Vec::new(), no_flag, tool_help(""),
            rule(|call| refuse_if(call.command.is_none() && !call.args.is_empty(), ARGS_RULE));
        /// The directory to start in [default: this one]
        cwd: Option<OsString> = None, value_name("DIR"), tool_help("");
        /// Add a variable to the environment
        env: Vec<(OsString, OsString)> = Vec::new(), short('e'), value_name("NAME=VALUE"),
            tool_help("Variables to add");
        /// A session whose directory and exported variables it starts with
        from: Option<Target> = None, value_name("NAME"), tool_help("As in run_command");
        /// The shell: bash, zsh, fish or the path of one
        shell: Option<OsString> = None, tool_help("bash, zsh or fish");
        /// Read your start-up files
        rc: bool = true, tool_help("false: skip the user's start-up files");
        /// The terminal's width
        cols: Cells = Size::default().cols, tool_help("");
        /// The terminal's height
        rows: Cells = Size::default().rows, tool_help("");
        /// The longest wait for the first screen
        timeout: Timeout = Timeout::seconds(10), value_name("SECONDS"),
            tool_help("Seconds to wait ({default})");
    }

    /// Ends a session's processes, starts it as it first was, and waits as [`Start`] does.
    Restart = "restart_session" on session, writes {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
        /// The longest wait for the first screen
        timeout: Timeout = Timeout::seconds(10), value_name("SECONDS"),
            tool_help("Seconds to wait ({default})");
    }

    /// Gives one session's entry in [`List`].
    Describe = "describe" on session {
        /// The session
        session: Target = Target::Default, no_flag, tool_help("");
    }

    /// Gives the latest line that the command of one of the client's open calls has printed.
    LatestLine = "latest_line" {
        /// The session that the call has named
        name: Target = Target::Default, internal;
        /// The call's sequence number
        call: u64 = 0, internal;
    }

    /// Describes each session that an agent's command may run in, as it is or as it would start.
    Locate = "locate" on session {
        /// The session that the agent has named
        session: Target = Target::Default, internal;
        /// The agent's process, from which its `cleat-mcp` descends
        agent: Option<u32> = None, internal;
    }

    /// Gives a session's latest commands. The session may be closed.
    History = "history" on session {
        /// The session
        session: Target = Target::Default, no_flag;
        /// How many of the latest commands to list
        last: u32 = 50, short('n'), value_name("COUNT");
    }

    /// Streams a command's stored output. The session may be closed.
    Log = "log" on session {
        /// The session
        session: Target = Target::Default, no_flag;
        /// The command, or else the latest
        command_id: Option<u64> = None, no_flag;
        /// Go on printing until the command ends
        follow: bool = false, short('f');
        /// Write an asciicast, with the command's real pauses
        cast: bool = false;
        /// How the output is sent
        style: Style = Style::Plain, internal;
    }

    /// Streams the lines of stored commands and output that match, as `SESSION:ID:NUMBER:line`.
    Grep = "grep" {
        /// The regex
        pattern: Option<Pattern> = None, no_flag;
        /// Search only this session
        name: Option<Target> = None, no_flag;
        /// Search every project's sessions
        all: bool = false, short('a');
    }

    /// Streams the terminal to a person's own, until the call is cancelled or the session closes.
    Attach = "attach" on session {
        /// The session
        session: Target = Target::Default, no_flag;
        /// Start the session if it is not open
        create: bool = false, short('c');
        /// What the person may do
        access: Access = Access::Shared, internal;
        /// The width of their terminal, if it has a size
        cols: Option<Cells> = None, internal;
        /// Its height
        rows: Option<Cells> = None, internal;
        /// Its file system, which with `inode` tells it from the session's own terminal
        file_system: u64 = 0, internal;
        /// Its inode
        inode: u64 = 0, internal;
    }

    /// Streams what happens in sessions from now on, as items of the kind `event`.
    Events = "events" {
        /// Those of every project
        all: bool = false, short('a');
        /// Give only the ends and questions that the agent in this process has not been told of
        agent: Option<u32> = None, internal;
    }

    /// Removes a session's stored commands and output, and clears its screen. It may be closed.
    Forget = "forget" on session {
        /// The session
        session: Target = Target::Default, no_flag;
        /// Only this command
        command_id: Option<u64> = None, no_flag;
    }

    /// Gives the client's project a secret, or takes one away.
    SetSecret = "set_secret" {
        /// Its name
        name: String = String::new(), internal;
        /// Its value, unless it is to be removed
        value: Option<String> = None, internal;
    }

    /// Gives the names of the project's secrets.
    ListSecrets = "list_secrets" {}

    /// Gives the shell that new sessions get, and the earlier sessions that the client can use.
    Welcome = "welcome" {}

    /// Gives the daemon's pid, version, socket and session count.
    Status = "status" {}

    /// Ends every shell and the daemon.
    StopDaemon = "stop_daemon" {
        /// Also when commands are running
        force: bool = false;
    }

    /// Hands every session to another `cleatd`, which then answers as for [`Status`].
    RestartDaemon = "restart_daemon" {
        /// The path of that `cleatd`
        program: OsString = OsString::new(), internal;
    }
}

const FROM_LINE_RULE: &str = "counts from 1, or from -1 at the end";
const ARGS_RULE: &str = "needs `command`";

fn refuse_if(is_wrong: bool, rule: &str) -> Result<(), Invalid> {
    if is_wrong { Err(Invalid(rule.into())) } else { Ok(()) }
}

impl Call {
    /// Whether the call changes its session when a client in this `role` makes it.
    pub fn writes(&self, role: Role) -> bool {
        self.effects().is_write_for(role)
    }

    /// Whether the call creates its session if there is none of that name.
    pub fn creates(&self) -> bool {
        self.effects().can_create
    }

    /// Takes the time that has been `spent` off the timeout, before the call is sent again.
    pub fn shorten(&mut self, spent: Duration) {
        let timeout = match self {
            Self::Run(Run { timeout, on_timeout: OnTimeout::Keep, .. })
            | Self::ReadOutput(ReadOutput { timeout, .. })
            | Self::Wait(Wait { timeout, .. })
            | Self::SendKeys(SendKeys { timeout, .. })
            | Self::Start(Start { timeout, .. })
            | Self::Restart(Restart { timeout, .. }) => timeout,
            _ => return,
        };
        *timeout = timeout.left_after(spent);
    }
}

impl Run {
    /// How to wait for the command once it runs.
    pub fn wait(&self) -> Wait {
        let Self { timeout, max_chars, port, until, .. } = *self;
        let (session, pattern) = (self.session.clone(), self.pattern.clone());
        Wait::default()
            .session(session)
            .timeout(timeout)
            .max_chars(max_chars)
            .pattern(pattern)
            .port(port)
            .until(until)
    }

    /// Whether the client gets what the command writes to its pipes, byte for byte.
    pub fn is_relayed(&self) -> bool {
        self.stream.is_some() && !self.tty
    }

    /// How long the call waits, if it has a limit.
    pub fn wait_limit(&self) -> Option<Timeout> {
        if self.stream.is_some() { self.recover_after() } else { Some(self.timeout) }
    }

    /// How long the command may run before the recovery ladder stops it, if it ever does.
    pub fn recover_after(&self) -> Option<Timeout> {
        (self.on_timeout == OnTimeout::Recover).then_some(self.timeout)
    }
}

impl ReadOutput {
    /// Whether it asks for stored output, and not for what is new.
    pub fn is_stored(&self) -> bool {
        self.stored
            || self.command_id.is_some()
            || self.from_line.is_some()
            || self.lines.is_some()
            || self.grep.is_some()
    }
}

impl Resize {
    /// The new size.
    pub fn size(&self) -> Size {
        Size { cols: self.cols, rows: self.rows }
    }
}

impl Start {
    /// The terminal's size.
    pub fn size(&self) -> Size {
        Size { cols: self.cols, rows: self.rows }
    }

    /// Sets `command` and `args` from a program and its arguments. No words mean a shell.
    #[must_use]
    pub fn words(self, words: impl IntoIterator<Item = OsString>) -> Self {
        let mut words = words.into_iter();
        self.command(words.next()).args(words.collect())
    }
}

impl Attach {
    /// The size of the person's terminal, if it has one.
    pub fn size(&self) -> Option<Size> {
        Some(Size { cols: self.cols?, rows: self.rows? })
    }

    /// Sets `cols` and `rows`.
    pub fn set_size(&mut self, size: Option<Size>) {
        (self.cols, self.rows) = size.map(|size| (size.cols, size.rows)).unzip();
    }
}
