//! One turn: from giving the prompt to the result.

use std::time::{Duration, Instant};

use cleat_proto::v2::{ReadScreen, SendKeys, field};
use cleat_proto::{Refusal, State};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::events::{Event, Tail};
use super::launch::Instance;
use super::screen::{PromptBox, View};
use super::transcript::Summary;
use super::{Failure, Options, Outcome};
use crate::client::Error;

const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// A screen that stands still for this long, and is not marked busy, has no turn running.
const STILL_TIME: Duration = Duration::from_secs(4);
/// How long a dialog waits for someone to attach.
const DIALOG_TIME: Duration = Duration::from_secs(15);
/// How long MCP servers get to connect before the first prompt. No hook says when they have.
const CONNECTING_TIME: Duration = Duration::from_secs(2);
/// How long the transcript may lag behind the hook that ends a turn.
const WRITING_TIME: Duration = Duration::from_secs(1);

/// Why a turn is over without success.
enum Ending {
    Failed(Failure, String),
    Error(Error),
}

impl Ending {
    fn interrupted(text: impl Into<String>) -> Self {
        Self::Failed(Failure::Interrupted, text.into())
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(Refusal::NoSession(_)) => {
                Self::Failed(Failure::Exited, "The session was closed.".into())
            }
            other => Self::Error(other),
        }
    }
}

struct Turn<'a, E> {
    instance: &'a Instance<'a>,
    emit: E,
    events: Tail,
    /// The event of the prompt's submission, and the transcript from there on.
    submitted: Option<(Event, Tail)>,
    /// Whether the prompt has been given, so that a submission is this turn's.
    is_given: bool,
    summary: Summary,
    /// The hook that ended the turn, and when.
    stopped: Option<(Event, Instant)>,
    /// Whether Claude Code has asked for a permission.
    has_asked: bool,
    view: View,
    /// When the screen last changed.
    changed: Instant,
    /// When the prompt box was last on the screen, or a person was last seen attached.
    attended: Instant,
}

pub async fn run(
    instance: &Instance<'_>,
    text: &str,
    options: &Options,
    emit: impl FnMut(Value),
) -> anyhow::Result<Outcome> {
    let mut turn = Turn {
        instance,
        emit,
        events: instance.events(),
        submitted: None,
        is_given: instance.has_prompt,
        summary: Summary::default(),
        stopped: None,
        has_asked: false,
        view: View::default(),
        changed: Instant::now(),
        attended: Instant::now(),
    };
    let ending = tokio::select! {
        ending = turn.run_to_end(text) => ending,
        () = sleep(options.timeout.unwrap_or(Duration::MAX)) => {
            let text = "The timeout passed before the turn ended.";
            Err(Ending::Failed(Failure::Timeout, text.into()))
        }
        () = options.stop.cancelled() => Err(Ending::interrupted("The turn was interrupted.")),
    };
    let (failure, text) = match ending {
        Ok(()) => (None, turn.summary.text.clone()),
        Err(Ending::Failed(failure, text)) => (Some(failure), text),
        Err(Ending::Error(error)) => return Err(error.into()),
    };
    if turn.is_given
        && let Some(failure @ (Failure::Interrupted | Failure::Dialog | Failure::Timeout)) = failure
    {
        // An interruption that came from inside Claude Code has stopped the turn already.
        let is_running = failure != Failure::Interrupted || options.stop.is_cancelled();
        let _ = turn.cancel(is_running).await;
    }
    let outcome = Outcome {
        text,
        failure,
        session_id: turn.submitted.and_then(|(event, _)| event.session_id),
    };
    (turn.emit)(turn.summary.result(&outcome));
    Ok(outcome)
}

impl<E: FnMut(Value)> Turn<'_, E> {
    /// Pastes `text`, and then presses `key`.
    async fn press(&self, text: &str, key: Option<&str>) -> Result<(), Ending> {
        let keys = SendKeys::default()
            .session(self.instance.target())
            .keys(text.into())
            .paste(true)
            .press(key.into_iter().map(String::from).collect());
        Ok(self.instance.client.invoke(keys).await.map(drop)?)
    }

    /// Waits a moment, then looks at the screen. It fails if Claude Code has ended, or shows a
    /// dialog that nobody is attached to answer.
    async fn look(&mut self) -> Result<Option<PromptBox>, Ending> {
        sleep(LOOK_INTERVAL).await;
        let read = ReadScreen::default().session(self.instance.target());
        let screen = self.instance.client.invoke(read).await?;
        let view = View::of(&screen);
        if view != self.view || view.text.is_empty() {
            (self.view, self.changed) = (view, Instant::now());
        }
        if field!(screen, State) == Some(&State::Exited) {
            return Err(Ending::Failed(
                Failure::Exited,
                format!("Claude Code has ended:\n{}", self.view.ending()),
            ));
        }
        if self.view.prompt_box.is_some() || self.view.text.is_empty() {
            self.attended = Instant::now();
        } else if self.attended.elapsed() > DIALOG_TIME
            && (self.has_asked || self.changed.elapsed() > STILL_TIME)
        {
            if self.instance.is_unattended().await? {
                let text = format!(
                    "Claude Code asked something, and nobody attached to answer:\n{}",
                    self.view.ending()
                );
                return Err(Ending::Failed(Failure::Dialog, text));
            }
            self.attended = Instant::now();
        }
        Ok(self.view.prompt_box)
    }

    /// Types the prompt, once the box is free.
    async fn submit(&mut self, text: &str) -> Result<(), Ending> {
        loop {
            match self.look().await? {
                Some(PromptBox { is_busy: false, is_empty: true })
                    if self.instance.has_started() =>
                {
                    break;
                }
                Some(PromptBox { is_busy: false, .. }) if self.changed.elapsed() > STILL_TIME => {
                    let text = format!(
                        "The prompt box is not free. See it with: {}",
                        self.instance.attach_command()
                    );
                    return Err(Ending::Failed(Failure::Dialog, text));
                }
                _ => {}
            }
        }
        if self.instance.awaits_servers {
            sleep(CONNECTING_TIME).await;
        }
        // The space keeps a last backslash from swallowing Enter, and a last word from being
        // completed.
        self.press(&format!("{} ", text.trim_end()), None).await?;
        while self.look().await?.is_none_or(|shown| shown.is_empty) {
            if self.view.prompt_box.is_some() && self.changed.elapsed() > STILL_TIME {
                return Err(Ending::interrupted("Claude Code did not take the prompt."));
            }
        }
        // Events from before the Enter belong to an earlier turn.
        self.events.read::<Event>();
        self.is_given = true;
        self.press("", Some("Enter")).await
    }

    fn take_event(&mut self, event: Event) {
        match event.hook_event_name.as_str() {
            "UserPromptSubmit" if self.submitted.is_none() => {
                let model =
                    self.instance.all_events().into_iter().rev().find_map(|event| event.model);
                (self.emit)(json!({
                    "type": "system",
                    "subtype": "init",
                    "cwd": event.cwd,
                    "session_id": event.session_id,
                    "model": model,
                    "permissionMode": event.permission_mode,
                    "cleat_session": self.instance.name,
                    "attach": self.instance.attach_command(),
                }));
                let transcript = Tail { path: event.transcript_path.clone(), offset: event.offset };
                self.submitted = Some((event, transcript));
            }
            "PermissionRequest" => self.has_asked = true,
            "Stop" | "StopFailure" if self.submitted.is_some() => {
                // A second stop means that the turn went on, so its text may not be written yet.
                self.summary.is_complete &= self.stopped.replace((event, Instant::now())).is_none();
            }
            _ => {}
        }
    }

    fn catch_up(&mut self) {
        self.events.read().into_iter().for_each(|event| self.take_event(event));
        for record in
            self.submitted.as_mut().map(|(_, transcript)| transcript.read()).unwrap_or_default()
        {
            self.summary.take(&record, self.instance.since).into_iter().for_each(&mut self.emit);
        }
    }

    async fn run_to_end(&mut self, text: &str) -> Result<(), Ending> {
        if !self.is_given {
            self.submit(text).await?;
        }
        loop {
            let looked = self.look().await;
            self.catch_up();
            let is_still = self.changed.elapsed() > STILL_TIME
                && self.view.prompt_box.is_some_and(|shown| !shown.is_busy);
            match &self.stopped {
                Some((event, at))
                    if event.hook_event_name == "StopFailure"
                        && (self.summary.api_error.is_some() || at.elapsed() > WRITING_TIME) =>
                {
                    let kind = event.error.as_ref().map_or(String::new(), Value::to_string);
                    return Err(Ending::Failed(
                        Failure::Api,
                        self.summary.api_error.take().unwrap_or(format!("API error {kind}")),
                    ));
                }
                Some((event, _)) if event.hook_event_name == "StopFailure" => {}
                _ if self.summary.is_interrupted => {
                    return Err(Ending::interrupted("The turn was interrupted."));
                }
                Some((event, _)) if event.awaits_subagent() => {}
                // Another Stop hook can have the turn go on, and the last text can be written late.
                Some(_) if self.summary.is_complete || is_still => return Ok(()),
                // No hook or record tells of an Esc before the model has answered.
                None if is_still => {
                    let what = if self.submitted.is_some() {
                        "The turn was interrupted or blocked"
                    } else {
                        "Claude Code did not take the prompt, or its hooks are off"
                    };
                    return Err(Ending::interrupted(format!("{what}:\n{}", self.view.ending())));
                }
                _ => {}
            }
            looked?;
        }
    }

    /// Leaves Claude Code ready for the next prompt. Esc stops a turn, and says no to any dialog.
    async fn cancel(&mut self, is_running: bool) -> Result<(), Ending> {
        if !self.instance.has_started() {
            return Ok(());
        }
        self.attended = Instant::now();
        if is_running {
            self.press("", Some("Esc")).await?;
        }
        let deadline = Instant::now() + STILL_TIME;
        while Instant::now() < deadline
            && (self.look().await?.is_none_or(|shown| shown.is_busy)
                || self.changed.elapsed() < 5 * LOOK_INTERVAL)
        {}
        // An early Esc puts the prompt back in the box, unless a person has taken it over.
        if self.view.prompt_box.is_some_and(|shown| !shown.is_empty)
            && self.instance.is_unattended().await?
        {
            self.press("", Some("Ctrl+C")).await?;
        }
        self.catch_up();
        Ok(())
    }
}
