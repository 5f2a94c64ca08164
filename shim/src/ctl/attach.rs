//! `cleatctl attach`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use cleat_proto::{Action, Request, Target, ViewerEvent};
use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use super::terminal::{self, RawTerminal};
use super::{list, print};
use crate::client::{Client, Event};

/// Ctrl-\
const DETACH_KEY: u8 = 0x1c;

/// Watch a session and type in it. Ctrl-\ detaches
#[derive(clap::Args)]
pub struct Attach {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
}

impl Attach {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        ensure!(io::stdin().is_terminal() && io::stdout().is_terminal(), "attach needs a terminal");
        let target = list::named_or_only(self.name, client).await?;
        let mut resizes = signal(SignalKind::window_change())?;
        let endings = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ];
        let mut signals = endings.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;

        let size = terminal::size();
        let mut call = client.begin(Request::Session(target, Action::Attach(size))).await?;
        // A refusal comes first, and finds the terminal untouched.
        let Event::Output(screen) = call.next().await? else { bail!("the session was closed") };
        let terminal = RawTerminal::enter()?;
        // Moves what is on the screen into the scrollback, where the redraw cannot erase it.
        print::bytes("\n".repeat(size.map_or(0, |size| size.rows.get().into())).as_bytes())?;
        print::bytes(&screen)?;

        let mut keys = terminal.keys();
        let (farewell, status) = loop {
            tokio::select! {
                event = call.next() => match event? {
                    Event::Output(bytes) => print::bytes(&bytes)?,
                    Event::Notice(_) => {}
                    Event::Reply(_) => break ("the session was closed", 0),
                },
                typed = keys.recv() => {
                    let Some(mut typed) = typed else { break ("detached", 0) };
                    let detach = typed.iter().position(|&byte| byte == DETACH_KEY);
                    typed.truncate(detach.unwrap_or(typed.len()));
                    if !typed.is_empty() {
                        call.send(ViewerEvent::Typed(typed));
                    }
                    if detach.is_some() {
                        break ("detached", 0);
                    }
                }
                _ = resizes.recv() => terminal::size().into_iter().for_each(|size| call.send(ViewerEvent::Resized(size))),
                (_, index, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
                    break ("detached", 128 + endings[index].as_raw_value() as u8);
                }
            }
        };
        drop((terminal, call));
        // Keys typed just before the detach key may still be on their way out.
        client.flush().await;
        print::note(farewell);
        Ok(status.into())
    }
}
