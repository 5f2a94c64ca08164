//! `cleatctl top`

mod draw;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use cleat_proto::v2::{Attach, Call, Close, Events, Interrupt, List, ReadScreen, Report, field};
use cleat_proto::{Access, SessionId, State, Target};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Notify;

use self::draw::Painter;
use super::attach::{View, ViewEnd};
use super::terminal::{self, Input, RawTerminal};
use crate::client::Client;

/// How often the preview is read again. Events bring other changes at once.
const REFRESH: Duration = Duration::from_millis(500);

/// Watch every session live, those that need input first
#[derive(clap::Args)]
pub struct Top {}

/// What is on the screen.
#[derive(Default)]
struct Overview {
    sessions: Vec<Report>,
    selected: Option<SessionId>,
    /// The selected session's screen.
    preview: String,
    /// The session that `y` would close. It is always the selected one.
    closing: Option<SessionId>,
    message: String,
}

/// What a key asks for, besides a new selection.
enum KeyAction {
    Quit,
    Attach(SessionId, Access),
    Call(Call),
}

/// The sort key that puts sessions which need a person first.
fn urgency(session: &Report) -> u8 {
    match field!(session, State) {
        Some(State::Password) => 0,
        Some(State::AwaitingInput) => 1,
        Some(State::PossiblyAwaitingInput) => 2,
        Some(State::Tui) => 3,
        Some(State::Running) => 4,
        _ => 5,
    }
}

impl Overview {
    fn position(&self) -> Option<usize> {
        self.sessions.iter().position(|session| field!(session, Id) == self.selected.as_ref())
    }

    fn select(&mut self, step: isize) {
        let index = self.position().map_or(0, |index| index.saturating_add_signed(step));
        let session = self.sessions.get(index).or(self.sessions.last());
        self.selected = session.and_then(|session| field!(session, Id)).copied();
    }

    fn set_sessions(&mut self, sessions: Vec<Report>) {
        self.sessions = sessions;
        self.sessions.sort_by_key(urgency);
        self.select(0);
        // The selection moves on if its session has ended, and then there is nothing to close.
        self.closing.take_if(|id| Some(*id) != self.selected);
    }

    async fn refresh(&mut self, client: &Client) -> anyhow::Result<()> {
        let list = client.invoke(List::default().all(true)).await?;
        self.set_sessions(field!(list, Sessions).cloned().unwrap_or_default());
        self.preview.clear();
        // The session may have just closed, and the next refresh then drops it.
        if let Some(id) = self.selected
            && let Ok(look) = client.invoke(ReadScreen::default().session(Target::Id(id))).await
        {
            self.preview = field!(look, Screen).cloned().unwrap_or_default();
        }
        Ok(())
    }

    fn press(&mut self, key: &[u8]) -> Option<KeyAction> {
        self.message.clear();
        if let Some(id) = self.closing.take() {
            return (key == b"y")
                .then_some(KeyAction::Call(Close::default().session(Target::Id(id)).into()));
        }
        match key {
            b"q" | b"\x03" | b"\x1b" => return Some(KeyAction::Quit),
            b"\r" => return Some(KeyAction::Attach(self.selected?, Access::Shared)),
            b"r" => return Some(KeyAction::Attach(self.selected?, Access::ReadOnly)),
            b"i" => {
                let interrupt = Interrupt::default().session(Target::Id(self.selected?));
                return Some(KeyAction::Call(interrupt.into()));
            }
            b"x" => self.closing = self.selected,
            b"k" | b"\x1b[A" | b"\x1bOA" => self.select(-1),
            b"j" | b"\x1b[B" | b"\x1bOB" => self.select(1),
            _ => {}
        }
        None
    }
}

/// Splits input into single bytes and escape sequences.
fn split_keys(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = match bytes {
            [0x1b, b'[' | b'O', rest @ ..] => {
                rest.iter().position(|byte| *byte >= b'@').map_or(bytes.len(), |at| at + 3)
            }
            _ => 1,
        };
        bytes.split_off(..length)
    })
}

impl Top {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        terminal::require("top")?;
        let mut overview = Overview::default();
        overview.refresh(client).await?;
        let changed = follow_events(client).await?;
        let (mut terminal, mut painter) = (RawTerminal::enter()?, Painter::default());
        // A recovery takes seconds, and the overview stays live meanwhile.
        let mut actions = FuturesUnordered::new();
        loop {
            terminal.output.send(painter.paint(&overview)?).await?;
            let keys = tokio::select! {
                input = terminal.input() => match input {
                    Input::Keys(keys) => keys,
                    Input::Resized => Vec::new(),
                    Input::End(status) => return Ok(status.into()),
                },
                Some(Err(error)) = actions.next() => {
                    overview.message = format!("{error}");
                    Vec::new()
                }
                () = changed.notified() => Vec::new(),
                () = tokio::time::sleep(REFRESH) => Vec::new(),
            };
            for key in split_keys(&keys) {
                match overview.press(key) {
                    Some(KeyAction::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(KeyAction::Call(call)) => actions.push(client.start(call).await?.result()),
                    Some(KeyAction::Attach(id, access)) => {
                        overview.message = match attach(client, id, access, &mut terminal).await {
                            Ok(ViewEnd::Signalled(status)) => return Ok(status.into()),
                            Ok(end) => format!("{id}: {}", end.message()),
                            Err(error) => format!("{error:#}"),
                        };
                        painter = Painter::default();
                    }
                    None => {}
                }
            }
            overview.refresh(client).await?;
        }
    }
}

/// Gives a [`Notify`] that is woken by each event. A task reads the events, since a stream that is
/// left unread holds up every other call.
async fn follow_events(client: &Client) -> anyhow::Result<Arc<Notify>> {
    let mut events = client.start(Events::default().all(true)).await?;
    let changed = Arc::new(Notify::new());
    let sender = changed.clone();
    tokio::spawn(async move {
        while let Ok(Some(_)) = events.next_item().await {
            sender.notify_one();
        }
    });
    Ok(changed)
}

async fn attach(
    client: &Client,
    id: SessionId,
    access: Access,
    terminal: &mut RawTerminal,
) -> anyhow::Result<ViewEnd> {
    let view = View::open(client, Attach::default().session(Target::Id(id)).access(access)).await?;
    terminal.output.send(terminal::reset()).await?;
    let end = view.show(terminal).await;
    terminal.output.send(terminal::reset()).await?;
    end
}

#[cfg(test)]
mod tests {
    use cleat_proto::v2::Field;

    use super::*;

    #[test]
    fn the_question_of_closing_a_session_ends_with_that_session() {
        let session = |id| Report(vec![Field::Id(SessionId(id))]);
        let mut overview = Overview::default();
        overview.set_sessions(vec![session(1), session(2)]);
        overview.press(b"x");
        overview.set_sessions(vec![session(2), session(1)]);
        assert_eq!(overview.closing, Some(SessionId(1)));
        overview.set_sessions(vec![session(2)]);
        assert_eq!(overview.closing, None);
        assert!(overview.press(b"y").is_none());
    }
}
