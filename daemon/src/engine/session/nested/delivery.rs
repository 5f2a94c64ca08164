//! Types the probe, the hooks and commands into a nested shell, one acknowledged line at a time.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::Duration;

use cleat_shell_integration::{Dialect, Scanner, probe};

use super::Nest;
use crate::engine::launchers::{Launcher, replaces_shell};
use crate::engine::session::typing::Typing;
use crate::engine::session::{Phase, Session};
use crate::engine::terminal::Terminal;
use crate::engine::{Moment, ProbeResult};
use crate::saved::Bytes;

/// How long a line may go unanswered, in silence.
pub const ANSWER_TIME: Duration = Duration::from_secs(4);

/// Lines that are being typed into a nested shell, out of sight.
pub struct Delivery {
    lines: VecDeque<Vec<u8>>,
    /// Takes the echo, and answers any queries in it.
    pub backstage: Terminal,
    /// Whether the lines bring the probe and the hooks, and not a command.
    is_entry: bool,
}

impl Session {
    /// [`crate::engine::Effect::MakeSecret`] has been carried out.
    pub fn on_secret(&mut self, now: Moment, secret: String) {
        self.nesting.seed = secret;
        self.advance(now, None);
    }

    /// Types the probe at what seems to be a shell's prompt.
    pub(in crate::engine::session) fn knock(&mut self, facts: &ProbeResult) {
        // The hash keeps one machine from working out the secret of another.
        let mut hasher = DefaultHasher::new();
        (&self.nesting.seed, self.transcript.end(), self.next_id).hash(&mut hasher);
        let secret = format!("{:016X}", hasher.finish());
        self.scanners.truncate(self.nesting.depth() + 1);
        self.scanners.push(Scanner::new(&secret));
        self.deliver(vec![probe(&secret)], true);
        self.nesting.nests.push(Nest {
            opener: self.running.as_ref().map(|command| command.brief.clone()),
            replaces: self.running.as_ref().is_some_and(|command| replaces_shell(&command.brief)),
            outer_directory: self.directory.clone(),
            process: facts.foreground.filter(|_| facts.launcher != Some(Launcher::Relay)),
            secret,
            dialect: None,
        });
    }

    /// Starts typing `lines`, each once the one before it has been answered.
    pub(in crate::engine::session) fn deliver(&mut self, lines: Vec<Vec<u8>>, is_entry: bool) {
        let backstage = Terminal::new(self.terminal.size());
        self.nesting.delivery =
            Some(Box::new(Delivery { lines: lines.into(), backstage, is_entry }));
        self.type_next_line();
    }

    fn type_next_line(&mut self) {
        if let Some(line) =
            self.nesting.delivery.as_mut().and_then(|delivery| delivery.lines.pop_front())
        {
            self.press(&line);
        }
    }

    /// The innermost shell has answered the probe, or taken a line.
    pub(in crate::engine::session) fn on_answer(&mut self, answer: &str) {
        match self.nesting.nests.last_mut() {
            Some(nest @ Nest { dialect: None, .. }) => {
                nest.dialect = Dialect::of(answer);
                match nest.dialect.map(|dialect| dialect.hooks(&nest.secret)) {
                    Some(lines) => self.deliver(lines, true),
                    None => self.give_up_delivery(),
                }
            }
            _ => self.type_next_line(),
        }
    }

    /// The innermost shell has marked a prompt while lines were being typed. After the last line
    /// of an entry, that means that it has its hooks.
    pub(in crate::engine::session) fn on_backstage_prompt(&mut self, directory: PathBuf) {
        if self
            .nesting
            .delivery
            .take_if(|delivery| delivery.is_entry && delivery.lines.is_empty())
            .is_none()
        {
            return;
        }
        // The opener has done its work. The status that it ends with goes to the command that
        // leaves the shell.
        if let Some(opener) = &self.running {
            self.readers.stop_watching(opener.id);
        }
        self.finish_command(0, None);
        self.nesting.doorkeeper = None;
        self.pending.iter_mut().for_each(|pending| pending.enters = false);
        (self.directory, self.has_jobs) = (directory, false);
        self.typing = Typing::default();
        self.typing.note_prompt();
        self.phase = Phase::Prompt { editor_open: false, drawn: false };
        // The prompt that follows is on the screen already.
        self.inject(b"\r\x1b[K");
    }

    pub(in crate::engine::session) fn delivery_deadline(&self) -> Option<Moment> {
        self.nesting.delivery.as_ref().map(|_| self.now - self.pace.quiet(self.now) + ANSWER_TIME)
    }

    /// Stops typing lines. Returns what they brought to the screen.
    pub(in crate::engine::session) fn abort_delivery(&mut self) -> Option<String> {
        let mut delivery = self.nesting.delivery.take()?;
        let text = delivery.backstage.text() + " ";
        if delivery.is_entry {
            self.nesting.nests.pop();
        }
        Some(text)
    }

    /// Stops typing at something that does not answer as a shell would.
    pub(in crate::engine::session) fn give_up_delivery(&mut self) {
        let depth = self.nesting.depth();
        if let Some(text) = self.abort_delivery() {
            self.inject(text.replace('\n', "\r\n").as_bytes());
        }
        self.nesting.probe_failed = depth > self.nesting.depth();
        self.typing.note_line();
        self.refuse_unanswered();
    }

    pub(in crate::engine::session) fn refuse_unanswered(&mut self) {
        let place = self.inside().unwrap_or("the start-up files");
        self.abandon_pending(&format!(
            "Nothing ran: what has the terminal inside `{place}` did not answer as its shell \
             would, and may have read a test line as its input. read_screen shows it. Use \
             send_keys, or interrupt with force to end it."
        ));
    }
}

impl Delivery {
    pub fn save(&self) -> crate::saved::v1::Delivery<'_> {
        crate::saved::v1::Delivery {
            lines: self.lines.iter().map(|line| line[..].into()).collect(),
            backstage: self.backstage.size(),
            is_entry: self.is_entry,
        }
    }

    pub fn restore(saved: crate::saved::v1::Delivery) -> Self {
        Self {
            lines: saved.lines.into_iter().map(Bytes::into_vec).collect(),
            backstage: Terminal::new(saved.backstage),
            is_entry: saved.is_entry,
        }
    }
}
