//! Types a call's keys, and decides when the program has dealt with them.
//!
//! Keys go one at a time, each once the program has read the one before. Otherwise it could take
//! an Enter for part of a paste, or an Esc for the start of the next key.

use std::collections::VecDeque;
use std::time::Duration;

use cleat_proto::{Keys, Role, State, Timeout};
use regex::Regex;

use super::waits::{DRAWING_TIME, Goal};
use super::{Phase, Session};
use crate::engine::terminal::Key;
use crate::engine::{Activity, Caller, Moment, ProbeResult};

/// How long a key waits for a program that has read the one before it, and is still at work.
const KEY_GAP: Duration = Duration::from_millis(50);

/// The same after text or Esc, when programs wait a little to see whether more follows.
const LONG_KEY_GAP: Duration = Duration::from_millis(250);

/// How many probes after a key come at once, without waiting for a timer.
const EAGER_PROBES: u8 = 24;

const MOST_PRESSES: usize = 1000;

/// In line mode, the terminal driver drops what follows this many bytes of a line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4000 } else { 1000 };

/// What a call types.
#[derive(Debug)]
pub struct Keystrokes {
    text: String,
    paste: bool,
    presses: Vec<Key>,
    pattern: Option<Regex>,
    wants_output: bool,
    confirms_password: bool,
    /// How long the call waits.
    pub timeout: Timeout,
}

impl Keystrokes {
    /// What `keys` asks for, with its compiled `pattern`, or the reason that it is refused.
    pub fn new(keys: Keys, pattern: Option<Regex>) -> Result<Self, String> {
        let Keys {
            text, paste, press, enter, wants_output, timeout, confirm_password_prompt, ..
        } = keys;
        cleat_proto::check_input_length(&text).map_err(|invalid| format!("`keys` {invalid}."))?;
        if press.len() > MOST_PRESSES {
            return Err(format!(
                "`press` has {} keys, and the limit is {MOST_PRESSES}.",
                press.len()
            ));
        }
        let presses = press.iter().map(|name| name.parse()).chain(enter.then_some(Ok(Key::ENTER)));
        let presses =
            presses.collect::<Result<_, _>>().map_err(|why| format!("In `press`, {why}."))?;
        Ok(Self {
            text,
            paste,
            presses,
            pattern,
            wants_output,
            confirms_password: confirm_password_prompt,
            timeout,
        })
    }

    /// Whether it is nothing but Ctrl-C, which is always safe to send.
    pub fn is_only_ctrl_c(&self) -> bool {
        self.text.len() + self.presses.len() > 0
            && self.text.bytes().all(|byte| byte == 0x03)
            && self.presses.iter().all(|key| *key == Key::CTRL_C)
    }
}

/// How far a call's keys have got.
pub struct Keying {
    /// The earliest command whose end the result reports.
    pub first_command: u64,
    pub wants_output: bool,
    /// If there is a pattern: whether it has matched.
    pub matched: Option<bool>,
    pub eager_probes: u8,
    pattern: Option<Regex>,
    rest: VecDeque<Key>,
    /// The command that the keys are for, unless they are for the shell.
    addressee: Option<u64>,
    sent: Moment,
    gap: Duration,
}

impl Keying {
    /// The same for keys that were sent earlier, to `first_command`.
    pub fn since(self, first_command: u64) -> Self {
        Self { first_command, ..self }
    }

    pub fn has_more(&self) -> bool {
        !self.rest.is_empty()
    }
}

/// Has the terminal driver pass a long line on in pieces, by putting Ctrl-D between them.
fn split_long_lines(text: &[u8]) -> Vec<u8> {
    let mut split = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|byte| matches!(byte, b'\r' | b'\n' | 0x04)) {
        split.extend(line.chunks(LONGEST_LINE).collect::<Vec<_>>().join(&0x04));
    }
    split
}

impl Session {
    /// The goal of a call whose keys have all been sent.
    pub(super) fn keying(&self, keys: &Keystrokes) -> Keying {
        Keying {
            first_command: self.current().map_or(self.next_id, |(id, _)| id),
            wants_output: keys.wants_output,
            matched: keys.pattern.as_ref().map(|_| false),
            eager_probes: EAGER_PROBES,
            pattern: keys.pattern.clone(),
            rest: VecDeque::new(),
            addressee: self.running.as_ref().map(|command| command.id),
            sent: self.now,
            gap: LONG_KEY_GAP,
        }
    }

    /// Starts typing, or says why not.
    pub(super) fn send_keys(
        &mut self,
        caller: &Caller,
        keys: Keystrokes,
        state: State,
        facts: Option<&ProbeResult>,
    ) -> Result<Goal, String> {
        if let Some(news) = self.take_unreported(caller) {
            return Err(format!(
                "Nothing was sent. {news} The state is now {state}. Send the keys again if they \
                 still apply."
            ));
        }
        if keys.confirms_password && state == State::Idle {
            return Err("Nothing was sent: there is no password prompt, and the shell would run \
                        the text as a command."
                .into());
        }
        let facts = facts.filter(|_| state != State::Idle);
        if facts.is_some_and(ProbeResult::hides_input)
            && !keys.confirms_password
            && !keys.is_only_ctrl_c()
        {
            return Err(format!(
                "Nothing was sent: this is a password prompt. Set confirm_password_prompt if the \
                 person gave you the secret for this, or cancel with Ctrl-C. {}",
                self.way_in()
            ));
        }
        for &key in &keys.presses {
            self.terminal.encode(key).map_err(|why| format!("Nothing was sent: {why}."))?;
        }

        let mut keying = self.keying(&keys);
        let in_line_mode = facts.is_some_and(|facts| facts.canonical);
        // Neither the terminal driver nor a shell cares how its input is cut up.
        let at_once = in_line_mode || state == State::Idle && keys.presses == [Key::ENTER];
        let text = match keys.text {
            text if keys.paste && !text.is_empty() => self.terminal.encode_paste(text),
            text => text.into_bytes(),
        };
        let mut bytes = if in_line_mode { split_long_lines(&text) } else { text };
        keying.rest = keys.presses.into();
        while (at_once || bytes.is_empty())
            && let Some(key) = self.next_key(&mut keying)
        {
            bytes.extend(key);
        }
        self.nesting.note_write(Some(caller));
        if !bytes.is_empty() {
            self.type_for(caller.role, bytes);
        }
        Ok(Goal::Keys(Box::new(keying)))
    }

    /// A call's keys are never set aside as a person's are, even when `cleatctl` sends them.
    fn type_for(&mut self, role: Role, bytes: Vec<u8>) {
        self.type_keys(bytes, role);
        self.typing.disown();
    }

    fn next_key(&mut self, keying: &mut Keying) -> Option<Vec<u8>> {
        // What was meant for a program that has ended must not reach the shell.
        if keying.addressee.is_some_and(|id| !self.is_current(id)) || self.ladder.is_some() {
            keying.rest.clear();
        }
        let bytes = self.terminal.encode(keying.rest.pop_front()?).unwrap_or_default();
        keying.gap = if bytes == b"\x1b" { LONG_KEY_GAP } else { KEY_GAP };
        (keying.sent, keying.eager_probes) = (self.now, EAGER_PROBES);
        Some(bytes)
    }

    /// Types what is left of the keys, because their call has ended.
    pub(super) fn finish_keys(&mut self, caller: &Caller, keying: &mut Keying) {
        while let Some(bytes) = self.next_key(keying) {
            self.type_for(caller.role, bytes);
        }
    }

    /// Types what is left of every call's keys, since a checkpoint holds no calls.
    pub fn finish_typing(&mut self) {
        let mut waiters = std::mem::take(&mut self.waiters);
        for waiter in &mut waiters {
            if let Goal::Keys(keying) = &mut waiter.goal {
                self.finish_keys(&waiter.caller, keying);
            }
        }
        self.waiters = waiters;
    }

    /// Types each call's next key if the program is ready for it, and says whether any was typed.
    pub(super) fn continue_keys(&mut self, facts: Option<&ProbeResult>) -> bool {
        let (mut waiters, mut typed) = (std::mem::take(&mut self.waiters), false);
        for waiter in &mut waiters {
            if let (Goal::Keys(keying), Some(facts)) = (&mut waiter.goal, facts)
                && self.is_ready_for_key(keying, facts)
                && let Some(bytes) = self.next_key(keying)
            {
                self.type_for(waiter.caller.role, bytes);
                typed = true;
            }
        }
        self.waiters = waiters;
        typed
    }

    fn is_ready_for_key(&self, keying: &Keying, facts: &ProbeResult) -> bool {
        let is_overdue = self.now >= keying.sent + keying.gap;
        match facts.activity {
            Activity::Relayed(_) => is_overdue,
            _ if facts.input_pending => false,
            Activity::Reading if keying.gap == KEY_GAP => !facts.stale || is_overdue,
            _ => is_overdue || facts.settled(self.pace.quiet(self.now)),
        }
    }

    /// Whether the program has dealt with all the keys.
    pub(super) fn has_taken(
        &mut self,
        keying: &mut Keying,
        state: Option<State>,
        facts: Option<&ProbeResult>,
    ) -> bool {
        let ended = self.recent.back().is_some_and(|recent| recent.id >= keying.first_command);
        let nothing_follows =
            self.current().is_none() && (self.typing.is_clean() || self.phase == Phase::Absent);
        let is_over =
            ended && nothing_follows && (keying.rest.is_empty() || keying.addressee.is_some())
                || matches!(self.phase, Phase::Absent | Phase::Exited);
        if !is_over && (!keying.rest.is_empty() || self.is_mid_update()) {
            return false;
        }
        let settled = facts.is_some_and(|facts| facts.settled(self.pace.quiet(self.now)));
        if let Some(pattern) = &keying.pattern {
            // Until the program has reacted, the screen is the one from before the keys.
            let has_reacted = is_over || settled || !self.pace.awaits_output();
            let matched = keying.matched == Some(true)
                || has_reacted
                    && [self.terminal.text(), self.terminal.text_to_match()]
                        .iter()
                        .any(|text| pattern.is_match(text));
            keying.matched = Some(matched);
            // What follows a command's end, such as the prompt, can match too.
            return matched
                || is_over
                    && !matches!(self.phase, Phase::Hooks | Phase::Prompt { drawn: false, .. });
        }
        let animates = self.now >= keying.sent + DRAWING_TIME
            && facts.and_then(ProbeResult::needs_quiet).is_some();
        match self.phase {
            _ if is_over => true,
            Phase::Prompt { drawn, .. } if state == Some(State::Idle) => drawn,
            Phase::Prompt { .. } if self.pending.is_some() => false,
            _ => settled || animates,
        }
    }

    /// A step in a REPL is over in less than a timer's tick, so its output prompts a probe, and so
    /// does a probe that finds it unfinished.
    pub(super) fn probe_after_keys(&mut self) {
        let spend = |waiter: &mut super::Waiter| match &mut waiter.goal {
            Goal::Keys(keying) => {
                keying.eager_probes.checked_sub(1).map(|left| keying.eager_probes = left)
            }
            _ => None,
        };
        if self.waiters.iter_mut().find_map(spend).is_some() {
            self.probe();
        }
    }
}
