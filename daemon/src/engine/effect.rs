//! What a session is asked, and what it has the runtime do.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use cleat_proto::v2::{Interrupt, ReadOutput, Refusal, Report, Run, Wait};
use cleat_proto::{ClientId, MaxChars, Role, ScreenFormat, Size, State, Timeout};
use cleat_shell_integration::Shell;
use regex::Regex;

use super::text::{Bookmark, Excerpt};
use super::{CallKey, Extract, Keystrokes, Moment, Picture, Source, Standing};

/// Tells one call to a session from the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId(pub u64);

/// Who makes a call.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    /// This attempt at the call. A retry has a new one.
    pub call: CallId,
    /// The client.
    pub client: ClientId,
    /// Who is behind the client.
    pub role: Role,
    /// The client's own number for the call, which a retry repeats.
    pub sequence: u64,
    /// If it is a retry: when it was first made.
    pub first_made: Option<Moment>,
}

impl Caller {
    /// What all attempts at the call share.
    pub fn key(&self) -> CallKey {
        (self.client, self.sequence)
    }

    /// Whether the two are attempts at one call.
    pub fn is_same_call(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

/// The calls that a session answers.
#[derive(Debug)]
pub enum SessionCall {
    /// Run a command and wait for it. If it streams, its output comes in [`Effect::Stream`].
    Run(Run),
    /// The same in a fork, whose program is that command.
    RunProgram(Run),
    /// Report a command's output with [`Effect::Stream`], so far or until it ends.
    Log(Option<u64>, bool),
    /// Give the caller's unread output.
    ReadNew(Timeout, MaxChars),
    /// Give stored output.
    ReadStored(ReadOutput),
    /// Wait for the running command.
    Wait(Wait),
    /// Take part in a wait for many sessions, with [`Effect::Standing`], until `on_chosen`.
    WaitAmongMany(Wait),
    /// Type keys.
    SendKeys(Keystrokes),
    /// Give the screen, after this many earlier rows.
    ReadScreen(ScreenFormat, u32),
    /// Give the screen once the shell or program has drawn it, or asks for input.
    Started(Timeout),
    /// Stop the running command. With force, go on even if Ctrl-C brings a REPL to its prompt.
    Interrupt(Interrupt),
    /// Give the state, directory and command. It uses up nothing that is unread.
    Describe,
    /// The same, once the shell has reported what its start-up files and prompt hooks export.
    Settle(Timeout),
}

impl SessionCall {
    /// Whether the call gives a description, and no result.
    pub fn describes(&self) -> bool {
        matches!(self, Self::Describe | Self::Settle(_))
    }

    /// Whether the call shows that its client works in the session, and does not only look at it.
    pub fn is_work(&self) -> bool {
        use SessionCall::*;
        matches!(self, Run(_) | RunProgram(_) | SendKeys(_) | Started(_) | Wait(_))
    }
}

/// Something for the runtime to do. Effects are carried out in order.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "few wait at once, and each call ends in a reply")]
pub enum Effect {
    /// Start a shell, then call `on_launched` or `on_launch_failed`.
    Launch(PathBuf, Size),
    /// Kill the shell and its foreground processes, and forget them.
    Abandon,
    /// Get the hooks and a greeting ready for a shell that has replaced the session's own. Then
    /// call `on_hooks_prepared` or `on_hooks_unreachable`.
    PrepareHooks(Shell),
    /// End the multiplexer servers that the shell's start-up files have started.
    EndNewMultiplexers,
    /// Type these bytes.
    Type(Vec<u8>),
    /// Throw away input that has not been read.
    DiscardInput,
    /// Put the terminal driver's size back, and its settings if `must_restore_settings` says so.
    CheckSettings,
    /// Have the terminal take output again, after Ctrl-S.
    ResumeOutput,
    /// Tell the terminal driver the new size.
    Resize(Size),
    /// Put these bytes in the shell's command file.
    Offer(Vec<u8>),
    /// If files are watched, hold input back until the watch has noted the changes so far, so
    /// that they do not count as the next command's.
    Baseline,
    /// Empty the command file, so that the command cannot run twice.
    Withdraw,
    /// Let the shell go on. It waits at each end mark, so that unread input can be thrown away.
    Release,
    /// The same, and ask it to take the command on offer without a prompt.
    ReleaseForCommand,
    /// Pass on all that is in the pipes now, then call `on_pipes_drained`.
    DrainPipes,
    /// Call `on_editor_open` if the shell's line editor has the terminal.
    CheckEditor,
    /// Ask the kernel what the terminal's processes are doing, and call `on_probed`.
    Probe,
    /// Send a signal, sparing the session's shell and this nested one.
    Signal(Signal, Option<u32>),
    /// Look for a call's pattern in more output, then call `on_searched`.
    Search(Search),
    /// Look for a call's pattern on the screen, then call `on_screen_searched`.
    SearchScreen(ScreenSearch),
    /// Call `on_secret` with new random text, for the marks of a nested shell.
    MakeSecret,
    /// Call `on_matched` once a call's port is open.
    AwaitPort(CallId),
    /// Add this notice to the client's next result from any session: a command that it left
    /// running has ended.
    Announce(ClientId, String),
    /// Tell of this error-like line in other sessions' results, or else stop telling of it.
    Alarm(Option<String>),
    /// Append these bytes to the output log, and show them to viewers.
    Show(Vec<u8>, Source),
    /// A command's output starts here in the log.
    Began(Began),
    /// The command has ended.
    Ended(Ended),
    /// Tell those who follow the daemon's events.
    Publish(Box<Milestone>),
    /// A streaming call's output now covers this range of the log.
    Stream(CallId, Range<u64>),
    /// Send this notice to a streaming call's client now, ahead of the reply.
    Tell(CallId, String),
    /// Tell a streaming call that its command waits for another's to end.
    Queued(CallId),
    /// This is how the session now stands for a call that waits for many.
    Standing(CallId, Standing),
    /// Write a checkpoint, and nothing else.
    Checkpoint,
    /// End a call.
    Reply(CallId, Result<Answer, Refusal>),
}

impl Effect {
    /// Whether a checkpoint must come first, because the effect cannot be taken back or repeated.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Launch(..)
                | Self::Abandon
                | Self::Type(_)
                | Self::ReleaseForCommand
                | Self::Signal(..)
                | Self::Resize(_)
                | Self::Began(_)
                | Self::Checkpoint
                | Self::Reply(..)
        )
    }
}

/// The signals of the recovery ladder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Have the shell drop the rest of its command line, then SIGTERM the foreground processes.
    Terminate,
    /// The same with SIGKILL.
    Kill,
    /// SIGKILL what is left of the processes that were signalled before.
    Sweep,
}

/// More output to search.
#[derive(Debug, PartialEq)]
pub struct Search {
    /// The call whose pattern it is.
    pub call: CallId,
    /// What follows the output that has been searched.
    pub extract: Extract,
    /// Where in the command's text a match may start.
    pub from: Bookmark,
    /// Whether the output that has been searched is to be forgotten first.
    pub is_fresh: bool,
}

/// A screen to search. A pattern can take long, so that is not done on the session's thread.
#[derive(Debug)]
pub struct ScreenSearch {
    /// The call whose pattern it is.
    pub call: CallId,
    pub(super) pattern: Regex,
    /// The screen's text, with and without the spaces before the cursor.
    pub(super) texts: [String; 2],
}

impl ScreenSearch {
    /// Carries out the search.
    pub fn is_match(&self) -> bool {
        let [trimmed, padded] = &self.texts;
        self.pattern.is_match(trimmed) || trimmed != padded && self.pattern.is_match(padded)
    }
}

impl PartialEq for ScreenSearch {
    fn eq(&self, other: &Self) -> bool {
        (self.call, self.pattern.as_str(), &self.texts)
            == (other.call, other.pattern.as_str(), &other.texts)
    }
}

/// The start of a command.
#[derive(Debug, PartialEq)]
pub struct Began {
    /// Its number.
    pub id: u64,
    /// Its text.
    pub text: String,
    /// Where it runs.
    pub directory: PathBuf,
    /// Who gave it.
    pub by: Role,
    /// The terminal's width.
    pub cols: u16,
    /// Its height.
    pub rows: u16,
}

/// The end of a command.
#[derive(Debug, PartialEq)]
pub struct Ended {
    /// Its number.
    pub id: u64,
    /// Its status.
    pub status: i32,
    /// Where its output ends in the log.
    pub output_end: u64,
    /// The shell's directory afterwards.
    pub directory: PathBuf,
}

/// A command has ended, or waits for input.
#[derive(Debug, PartialEq)]
pub struct Milestone {
    /// The command's number.
    pub id: u64,
    /// The start of its text.
    pub brief: String,
    /// How it stands.
    pub stage: Stage,
    /// Whether any call was waiting on the session.
    pub is_awaited: bool,
    /// Whether an agent has left it running, and has no call that would tell it of this.
    pub is_owed: bool,
}

/// What a [`Milestone`] is.
#[derive(Debug, PartialEq)]
pub enum Stage {
    /// The command waits for input, in this state.
    Asks(State),
    /// It has ended with this status, after so long.
    Ended(i32, Duration),
}

/// A result, and the parts that the runtime must still fetch for it.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// The fields that are known.
    pub report: Report,
    /// The command that the result is about.
    pub command: Option<u64>,
    /// The output.
    pub text: Option<Text>,
    /// What to give as `stdout_exact`.
    pub exact: Option<(Extract, MaxChars)>,
    /// The screen, to be drawn.
    pub picture: Option<Picture>,
    /// The commands whose end the caller hears of for the first time.
    pub ended: Vec<u64>,
    /// Whether it ends a wait that has timed out on a command at work.
    pub has_timed_out: bool,
}

/// The output in a result.
#[derive(Debug, PartialEq)]
pub enum Text {
    /// A command's own stdout and stderr, rendered as they arrived.
    Captured([Excerpt; 2]),
    /// A command's own output, from the log.
    Recalled(Extract, MaxChars),
    /// Output that the caller has not had.
    Unread {
        /// The output.
        extract: Extract,
        /// If it is all one command's: that command, and its earlier output.
        continues: Option<(u64, Extract)>,
        /// The limit on the text.
        max_chars: MaxChars,
    },
    /// Lines of a command's stored output.
    Stored(Extract, ReadOutput),
}
