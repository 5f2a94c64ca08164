//! The keys of a `send_keys` call: what was asked for, when it is refused, and its `progress`.

mod pattern;
mod progress;

use cleat_proto::v2::{self, SendKeys};
use cleat_proto::{State, Timeout};
use regex::Regex;

pub use self::progress::{DRAWING_TIME, KeyProgress};
use super::probe::ProbeResult;
use super::screen::Screen;
use super::terminal::Key;
use super::view::View;

const MOST_PRESSES: usize = 1000;

pub const CTRL_C: u8 = 0x03;
pub const CTRL_D: u8 = 0x04;

/// Whether `bytes` hold Ctrl-C, Ctrl-Z or Ctrl-\, which have the terminal send a signal.
pub fn has_signal_byte(bytes: &[u8]) -> bool {
    memchr::memchr3(CTRL_C, 0x1a, 0x1c, bytes).is_some()
}

/// What a call types.
#[derive(Debug)]
pub struct Keystrokes {
    text: String,
    paste: bool,
    presses: Vec<Key>,
    pattern: Option<Regex>,
    wants_output: bool,
    confirms_password: bool,
    /// Whether `text` is the value of one of the person's secrets.
    is_secret: bool,
    /// How long the call waits.
    pub timeout: Timeout,
}

/// The sentence that says how a person can answer a password prompt.
pub fn password_hint(attach_command: &str) -> String {
    format!("The person can type the password unseen by you. Ask them to run: {attach_command}")
}

impl Keystrokes {
    /// What `call` asks for, with its compiled `pattern`, or the reason that it is refused.
    pub fn new(call: SendKeys, pattern: Option<Regex>) -> Result<Self, String> {
        let SendKeys { keys: text, paste, press, enter, timeout, .. } = call;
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
            wants_output: call.view == v2::View::Output,
            confirms_password: call.confirm_password_prompt || call.secret.is_some(),
            is_secret: call.secret.is_some(),
            timeout,
        })
    }

    /// Whether it is nothing but Ctrl-C, which is always safe to send.
    pub fn is_only_ctrl_c(&self) -> bool {
        self.text.len() + self.presses.len() > 0
            && self.text.bytes().all(|byte| byte == CTRL_C)
            && self.presses.iter().all(|key| *key == Key::CTRL_C)
    }

    /// Whether one of the keys has the terminal send a signal.
    pub fn has_signal_key(&self) -> bool {
        has_signal_byte(self.text.as_bytes())
            || Key::SIGNALS.iter().any(|key| self.presses.contains(key))
    }

    /// Refuses keys that could expose a secret, or that the program has no way to receive.
    pub fn check(
        &self,
        state: State,
        view: &View,
        screen: &Screen,
        attach_command: &str,
    ) -> Result<(), String> {
        if self.is_secret && state != State::Password {
            return Err(format!(
                "Nothing was sent: a secret is typed only at a password prompt, and the state is \
                 {state}."
            ));
        }
        if self.confirms_password && state == State::Idle {
            return Err("Nothing was sent: there is no password prompt, and the shell would run \
                        the text as a command."
                .into());
        }
        let hides_input =
            state != State::Idle && view.probe.as_ref().is_some_and(ProbeResult::hides_input);
        if hides_input && !self.confirms_password && !self.is_only_ctrl_c() {
            return Err(format!(
                "Nothing was sent: this is a password prompt. Set confirm_password_prompt if the \
                 person gave you the secret for this, or cancel with Ctrl-C. {}",
                password_hint(attach_command)
            ));
        }
        let unusable = self.presses.iter().find_map(|&key| screen.encode(key).err());
        unusable.map_or(Ok(()), |why| Err(format!("Nothing was sent: {why}.")))
    }
}

#[cfg(test)]
impl Keystrokes {
    /// Keys with a timeout of 2 s.
    pub fn for_test(text: &str, press: &[&str], pattern: Option<&str>) -> Self {
        let press = press.iter().map(ToString::to_string).collect();
        let keys = SendKeys::default().keys(text.into()).press(press);
        Self::new(keys, pattern.map(|pattern| Regex::new(pattern).unwrap())).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Activity;

    #[test]
    fn only_ctrl_c_gets_past_a_password_prompt_unconfirmed() {
        let (mut view, screen) = (View::busy(Activity::Reading), Screen::new(Default::default()));
        view.probe.as_mut().unwrap().echo = false;
        let check =
            |text| Keystrokes::for_test(text, &[], None).check(State::Password, &view, &screen, "");
        assert_eq!(["hunter2", "\x03"].map(|text| check(text).is_ok()), [false, true]);
    }
}
