//! The release's public Rust items, used as its callers could use them. Most of the checking is the
//! compiler's: a new field, a new variant, a changed type or a lost trait stops this file building.
#![allow(clippy::type_complexity, reason = "the signatures are spelled out on purpose")]

use std::ffi::{OsStr, OsString};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use cleat_proto::config::{self, Config, ConfigError, LogLevel, Look, Mode, PromptBox, UpTo};
use cleat_proto::paths::{self, PathError, Paths};
use cleat_proto::*;
use cleat_shell_integration as hooks;
use cleat_shell_integration::{Dialect, End, Launch, Mark, Piece, Scanner, Shell, Startup};
use cleat_shim::claude::{self, Failure, Options, Outcome};
use cleat_shim::client::{self, Call, Client, Event};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

type Environment = Vec<(OsString, OsString)>;

/// Each struct has exactly these fields, with these types.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        const _: () = { let _ = |$($field: $type),*| $name { $($field),* }; };
    )*};
}

/// Each enum has exactly these variants, with these types.
macro_rules! enums {
    ($(
        $name:ty { $($variant:ident $(($($part:ty),*))? $({ $($field:ident: $type:ty),* })?),* }
    )*) => {$(
        const _: () = {
            type Checked<'a> = $name;
            let _ = |value: Checked| match value { $(Checked::$variant { .. } => ()),* };
            $(
                $(let _: fn($($part),*) -> Checked<'static> = Checked::$variant;)?
                $(let _ = |$($field: $type),*| Checked::$variant { $($field),* };)?
            )*
        };
    )*};
}

/// Each type has the traits in the brackets before it, and can be sent to and shared by threads.
macro_rules! traits {
    ($([$($bounds:tt)*] $($type:ty),*;)*) => {$(
        const _: () = {
            const fn check<T: Send + Sync + Unpin + $($bounds)*>() {}
            $(check::<$type>();)*
        };
    )*};
}

/// Each function or constant has this type.
macro_rules! items {
    ($($item:path: $type:ty;)*) => { $(const _: $type = $item;)* };
}

structs! {
    Identity {
        id: ClientId, role: Role, project: OsString, directory: OsString, environment: Environment,
        umask: u32, pinned: Option<SessionName>, inside: Option<SessionId>
    }
    Start {
        command: Vec<OsString>, directory: Option<OsString>, environment: Environment,
        shell: Option<OsString>, skip_rc: bool, size: Size
    }
    Attach { size: Option<Size>, access: Access, device: (u64, u64) }
    Run { command: CommandText, wait: Wait, recover: bool, exact: bool }
    Wait {
        timeout: Timeout, max_chars: MaxChars, pattern: Option<String>, port: Option<NonZeroU16>,
        until_exit: bool
    }
    Page {
        command_id: Option<u64>, from_line: Option<i64>, lines: Option<u64>, grep: Option<String>,
        max_chars: MaxChars
    }
    Keys {
        text: String, paste: bool, press: Vec<String>, enter: bool, pattern: Option<String>,
        wants_output: bool, timeout: Timeout, confirm_password_prompt: bool
    }
    Size { cols: Cells, rows: Cells }
    FileChanges {
        created: Vec<String>, modified: Vec<String>, deleted: Vec<String>, truncated: bool
    }
    Paths { state: PathBuf, config: PathBuf, socket: PathBuf, host: String }
    Config {
        shell: Option<PathBuf>, max_sessions: NonZeroUsize, idle_timeout: config::Span,
        store_history: bool, max_command_output_mib: NonZeroU32, max_history_mib: NonZeroU32,
        max_history_age: config::Span, command_timeout: config::Seconds,
        input_timeout: config::Seconds, max_chars: MaxChars, launchers: Vec<String>,
        open_command: Vec<String>, detach_key: DetachKey, log_level: LogLevel, prompt_box: PromptBox
    }
    PromptBox {
        mode: Mode, trust: bool, allow: Vec<String>, timeout: UpTo<120>, lines: UpTo<1000>,
        style: Look
    }
    End { status: i32, pipeline: Vec<i32>, has_jobs: bool, directory: PathBuf }
    Launch { arguments: Vec<OsString>, environment: Vec<(&'static str, OsString)> }
    Options {
        session: Option<SessionName>, resume: Option<String>, session_id: Option<String>,
        cwd: Option<PathBuf>, mcp_servers: Vec<String>, arguments: Vec<String>,
        timeout: Option<Duration>, stop: _
    }
    Outcome { text: String, failure: Option<Failure>, session_id: Option<String> }
}

enums! {
    Role { Agent, Person }
    ToDaemon {
        Hello(Identity), Call { sequence: u64, request: Request }, Cancel { sequence: u64 },
        Viewer { sequence: u64, event: ViewerEvent },
        Again { sequence: u64, request: Request, mark: Option<u64>, sent: Duration }
    }
    ViewerEvent { Typed(Vec<u8>), Resized(Size) }
    ToClient {
        Reply { sequence: u64, result: Result<Report, Refusal> },
        Output { sequence: u64, bytes: Vec<u8>, mark: Option<u64> },
        Notice { sequence: u64, text: String }, Hello { lineage: u64, version: String }
    }
    Refusal { Other(String), NoSession(String), Full(String) }
    Request {
        Welcome, Status, Stop { force: bool }, List { all: bool, history: u32 },
        Session(Target, Action), Restart(OsString)
    }
    Action {
        Run(Run), ReadNew { timeout: Timeout, max_chars: MaxChars }, ReadStored(Page), Wait(Wait),
        SendKeys(Keys), ReadScreen { format: ScreenFormat, scrollback: u32 }, Resize(Size),
        Watch(Option<OsString>), Interrupt { force: bool }, Close, Attach(Attach),
        Stream { command: CommandText, recover_after: Option<Timeout>, style: Style }, History(u32),
        Log { command_id: Option<u64>, follow: bool, style: Style }, Start(Start, Timeout),
        Restart(Timeout), Describe
    }
    ScreenFormat { Plain, Ansi, Png }
    Access { Shared, ReadOnly, Exclusive }
    Style { Terminal, Plain }
    State { Idle, Running, AwaitingInput, PossiblyAwaitingInput, Password, Tui, Exited }
    Recovery { Interrupt, Kill, Respawn }
    Field {
        Stdout(String), Output(String), StdoutExact(String), ExitCode(Option<i32>), Completed(bool),
        State(State), Cwd(String), DurationMs(u64), CommandId(u64),
        Truncated { total_lines: u64, total_bytes: u64 }, Screen(String), Cursor(u16, u16),
        Size(Size), Resized(Size), FilesChanged(FileChanges), WatchRoot(Option<String>),
        Recovered(Recovery), SpoofedMarks(u64), Notices(Vec<String>), Session(SessionName),
        Id(SessionId), Project(String), Pid(Option<u32>), Command(String), Closed, Version(String),
        Sessions(Vec<Report>), SessionCount(u64), Socket(String), Shell(String), YourDefault,
        Pipestatus(Vec<i32>), Ports(Vec<u16>), Inside(String), Matched(bool), History(Vec<Report>),
        By(Role), StartedMs(u64), Highlighted(Vec<String>), Png(Vec<u8>), OpenedIn(String),
        AgeMs(u64), Config(String), Viewers(u32)
    }
    Target { Default, Name(SessionName), Id(SessionId) }
    CodecError { Io(io::Error), Malformed(String) }
    PathError { NoHome, Io(PathBuf, io::Error), NotPrivate(PathBuf, &'static str) }
    ConfigError {
        Unreadable(PathBuf, io::Error),
        Invalid { path: PathBuf, number: usize, line: String, fault: String }
    }
    LogLevel { Error, Warn, Info, Debug }
    Mode { Shell, Cwd, Stateless }
    Look { Colour, Plain }
    Shell { Bash, Zsh, Fish }
    Startup { Interactive, Login, Bare }
    Dialect { Posix, Fish }
    Mark {
        Prompt { directory: PathBuf }, Start, Typed { text: String, certain: bool }, OutputEnd,
        End(End), Answer(String), Exiting { directory: PathBuf }
    }
    Piece<'a> { Bytes(&'static [u8]), Mark(Mark), Forgery }
    client::Error {
        Refused(Refusal), NotRunning, Start(String), Connect(PathBuf, io::Error),
        TooOld { version: String, daemon: u16, needed: u16 }, Lost, Directory(PathBuf, io::Error),
        Paths(PathError)
    }
    Event { Output(Vec<u8>), Notice(String), Reply(Report) }
    Failure { Api, Interrupted, Dialog, Timeout, Exited }
}

traits! {
    [Debug + Clone + Eq + Serialize + DeserializeOwned + UnwindSafe + RefUnwindSafe]
        Identity, ToDaemon, ViewerEvent, ToClient, Refusal, Request, Action, Start, Run, Wait, Page,
        Keys, FileChanges, Field, Report, SessionName, Target, CommandText, Config, PromptBox;
    [Debug + Copy + Eq + Serialize + DeserializeOwned]
        ClientId, Role, ScreenFormat, Attach, Access, Style, State, Recovery, SessionId, Timeout,
        MaxChars, Cells, Size, DetachKey, config::Span, config::Seconds, LogLevel, Mode, Look,
        UpTo<120>, Shell, Dialect;
    [Default]
        Start, Page, FileChanges, Report, MaxChars, Size, DetachKey, Config, PromptBox, End, Launch,
        Options, Codec<ToClient>;
    [Display] Role, State, Recovery, SessionName, SessionId, DetachKey, Shell;
    [std::error::Error] Refusal, Invalid, CodecError, PathError, ConfigError, client::Error;
    [Debug + Clone + Eq] Invalid, Mark, End;
    [Debug + Copy + Eq] Startup, Failure;
    [Debug + Eq] Piece<'static>;
    [Debug + Clone] Paths, Options, Outcome;
    [Debug] Launch, Event, Scanner, Codec<ToClient>;
    [Serialize] Failure, Scanner;
    [DeserializeOwned] Scanner;
    [Hash] ClientId, SessionName, SessionId;
    [Ord] SessionName, SessionId;
    [FromStr<Err = Invalid>] SessionName, SessionId, Target, Timeout;
    [TryFrom<String, Error = Invalid>] SessionName, CommandText, DetachKey;
    [TryFrom<String, Error = &'static str>] config::Span;
    [TryFrom<i64, Error = Invalid> + Into<i64>] MaxChars, Cells;
    [TryFrom<i64, Error = String>] UpTo<120>;
    [TryFrom<u32, Error = Invalid>] Timeout;
    [TryFrom<f64, Error = Invalid> + Into<f64>] config::Seconds;
    [Into<String>] CommandText, DetachKey, config::Span;
    [From<String> + From<&'static str>] Refusal;
    [From<io::Error>] CodecError;
    [From<Refusal> + From<PathError>] client::Error;
    [Sized] Client, Call;
}

items! {
    VERSION: &str;
    MAX_INPUT: usize;
    uptime: fn() -> Duration;
    check_input_length: fn(&str) -> Result<(), Invalid>;
    ClientId: fn(u64) -> ClientId;
    SessionId: fn(u64) -> SessionId;
    Invalid: fn(String) -> Invalid;
    Report: fn(Vec<Field>) -> Report;
    Report::push: fn(&mut Report, Field);
    Report::add_notices: fn(&mut Report, Vec<String>);
    Request::protocol: fn(&Request) -> u16;
    Request::shorten: fn(&mut Request, Duration);
    Run::plain: fn(CommandText, Timeout, MaxChars) -> Run;
    SessionName::prompt_box: fn() -> SessionName;
    SessionName::is_private: fn(&SessionName) -> bool;
    SessionName::as_str: fn(&SessionName) -> &str;
    Timeout::seconds: fn(u16) -> Timeout;
    Timeout::from_seconds: fn(f64) -> Result<Timeout, Invalid>;
    Timeout::duration: fn(Timeout) -> Duration;
    MaxChars::get: fn(MaxChars) -> usize;
    Cells::nearest: fn(u16) -> Cells;
    Cells::get: fn(Cells) -> u16;
    DetachKey::starts: fn(DetachKey, &[u8]) -> bool;
    UpTo: fn(u16) -> UpTo<120>;
    config::Span: fn(Option<Duration>) -> config::Span;
    config::Seconds: fn(Timeout) -> config::Seconds;
    Config::load: fn(&Path) -> Result<Config, ConfigError>;
    Config::parse: fn(&str, &Path) -> Result<Config, ConfigError>;
    handshake::PROTOCOL: u16;
    handshake::greeting: fn(u16) -> [u8; 8];
    text::RESET_MODES: &str;
    text::LEAVE_ALTERNATE_SCREEN: &str;
    text::first_chars: fn(&str, usize) -> &str;
    text::quote: fn(Vec<String>) -> String;
    paths::HOME_VARIABLE: &str;
    paths::INSIDE_VARIABLE: &str;
    paths::LONGEST_SOCKET_PATH: usize;
    paths::fingerprint: fn(&Path) -> u64;
    paths::identify: fn(std::fs::File) -> Option<(u64, u64)>;
    paths::make_private: fn(&Path) -> Result<(), PathError>;
    paths::check_private: fn(&Path) -> Result<(), PathError>;
    Paths::discover: fn() -> Result<Paths, PathError>;
    Paths::is_moved: fn(&Paths) -> bool;
    Paths::command_line: fn(&Paths, &[&str]) -> String;
    Paths::of_host: fn(&Paths, &str) -> PathBuf;
    Paths::is_claimed: fn(&Paths) -> bool;
    Paths::signal_daemon: fn(&Paths, rustix::process::Signal) -> bool;
    Paths::socket_folder: fn(&Paths) -> &Path;

    hooks::PAGERS: [(&str, &str); 9];
    hooks::hook_files: fn() -> [(&'static str, String); 4];
    hooks::probe: fn(&str) -> Vec<u8>;
    Shell::of: fn(&Path) -> Option<Shell>;
    Shell::launch: fn(Shell, &Path, &Path, &Path, Startup, Option<&OsStr>) -> Launch;
    Dialect::of: fn(&str) -> Option<Dialect>;
    Dialect::hooks: fn(Dialect, &str) -> Vec<Vec<u8>>;

    Client::new: fn(Role, Option<&Path>, Option<SessionName>) -> Result<Client, client::Error>;
    Client::paths: fn(&Client) -> &Paths;
    Client::project: fn(&Client) -> &Path;
    Call::send: fn(&Call, ViewerEvent);
    client::installed: fn(&str) -> PathBuf;
    client::project_around: fn(&Path) -> &Path;
    cleat_shim::ctl::main: fn() -> ExitCode;
    cleat_shim::mcp::main: fn() -> ExitCode;
    cleat_daemon::main: fn() -> ExitCode;
}

/// The asynchronous functions have these types, and their futures can move between threads.
const _: () = {
    fn gives<T>(_: impl Future<Output = Result<T, client::Error>> + Send) {}
    let _ = |client: &Client, mut call: Call, options: &Options| {
        gives::<Call>(client.begin(Request::Status));
        gives::<Report>(client.call(Request::Status));
        gives::<Report>(client.call_if_running(Request::Status));
        gives::<Report>(client.act(Target::Default, Action::Close));
        gives::<Event>(call.next());
        gives::<Report>(call.result());
        let _: &(dyn Future<Output = ()> + Send) = &client.flush();
        let _: &(dyn Future<Output = ()> + Send) = &client.disconnected();
        let on_event = |_: serde_json::Value| ();
        let _: [&dyn Future<Output = Result<Outcome, _>>; 4] = [
            &claude::query(client, "prompt", options),
            &claude::query_stream(client, "prompt", options, on_event),
            &claude::send_skill(client, "name", "arguments", options),
            &claude::send_skill_stream(client, "name", "arguments", options, on_event),
        ];
    };
};

#[test]
fn reports_and_configs_are_used_as_before() {
    let report = Report(vec![Field::Closed, Field::CommandId(7)]);
    assert_eq!((field!(report, CommandId), field!(report, Stdout)), (Some(&7), None));
    let text = Config::default().to_toml().unwrap();
    assert_eq!(Config::parse(&text, Path::new("config.toml")).unwrap(), Config::default());
}

#[test]
fn a_scanner_is_written_and_read_in_the_released_form() {
    let mut scanner = Scanner::new("S");
    let states = [
        (&b""[..], json!("Outside")),
        (b"\x1b]1", json!({"Header": b"\x1b]1"})),
        (b"33;P;cleat=S;an", json!({"Fields": {"kind": b'P', "fields": b"an"}})),
    ];
    for (output, state) in states {
        scanner.scan(output, |piece| panic!("{piece:?} is too early"));
        let saved = json!({"header": b"\x1b]133;?;cleat=S;", "state": state});
        assert_eq!(serde_json::to_string(&scanner).unwrap(), saved.to_string());
        scanner = serde_json::from_value(saved).unwrap();
    }
    let mut pieces = Vec::new();
    scanner.scan(b"swer\x07", |piece| {
        pieces.push(piece == Piece::Mark(Mark::Answer("answer".into())))
    });
    assert_eq!(pieces, [true]);
}

/// Shells that the release started keep its hooks, which expect exactly these.
#[test]
fn shells_are_sent_what_the_released_hooks_expect() {
    assert_eq!(
        [Shell::Bash, Shell::Zsh, Shell::Fish].map(Shell::run_line),
        [
            r#"\builtin . "$__cleat_runner"; __cleat_finish && \:"#,
            r#"\builtin eval "${__cleat_run[@]}"; __cleat_finish && \:"#,
            " __cleat_begin; builtin eval $__cleat_text; __cleat_end $status",
        ]
    );
    assert_eq!(
        [hooks::RUN_KEY, hooks::ASIDE_KEY, hooks::BACK_KEY, Shell::Fish.clear_key()],
        [b"\x1b[24;8~", b"\x1b[24;7~", b"\x1b[24;6~", b"\x1b[24;9~"]
    );
    assert_eq!(hooks::offer(3, "a\nb"), b"3\na\nb\0");
    assert_eq!(hooks::greeting("S", b"exports"), b"S\nexports\0");
    let run = r#"'a\041'; __cleat_begin S 3 5 && eval "$__cleat_run""#;
    for (dialect, assign) in
        [(Dialect::Posix, "__cleat_text="), (Dialect::Fish, "set -g __cleat_text ")]
    {
        assert_eq!(dialect.command("a!", 3, "S"), [format!("\x15 {assign}{run}\r").into_bytes()]);
    }
}
