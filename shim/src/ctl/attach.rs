//! `cleatctl attach`

use std::io;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use cleat_proto::config::KnownSettings;
use cleat_proto::paths::identify;
use cleat_proto::text::RESET_MODES;
use cleat_proto::v2::{self, Report, field};
use cleat_proto::{Access, DetachKey, Target, ViewerEvent};
use futures_util::FutureExt;

use super::list;
use super::terminal::{self, Input, RawTerminal};
use crate::client::{Client, Invocation, Update};
use crate::print;
use crate::print::cell;
use crate::schema::Flags;

/// How long the greeting stays on the screen.
const OVERLAY_TIME: Duration = Duration::from_secs(3);

/// Watch a session and type in it. Ctrl-\ detaches
#[derive(clap::Args)]
#[command(mut_arg("create", |flag| flag.requires("name")))]
pub struct Attach {
    /// A session's name, or its id from `list` [default: this project's only session, or a choice]
    name: Option<Target>,
    /// Only watch: send no keys, and leave the session's size alone
    #[arg(short, long, conflicts_with = "exclusive")]
    read_only: bool,
    /// Refuse the agent's writes until you detach
    #[arg(short = 'x', long)]
    exclusive: bool,
    #[command(flatten)]
    call: Flags<v2::Attach>,
}

/// Why a session is no longer shown.
pub enum ViewEnd {
    Detached,
    /// The session, or its shell or program, has ended.
    Ended(Report),
    /// This process should exit with this status.
    Signalled(u8),
}

impl ViewEnd {
    pub fn message(&self) -> String {
        match self {
            Self::Detached | Self::Signalled(_) => "detached".into(),
            Self::Ended(report) if let Some(Some(status)) = field!(report, ExitCode) => {
                format!("exited with status {status}")
            }
            Self::Ended(_) => "the session was closed".into(),
        }
    }
}

impl Attach {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        terminal::require("attach")?;
        let target = match self.name {
            Some(target) => target,
            None => list::choose(client).await?,
        };
        let access = match (self.read_only, self.exclusive) {
            (true, _) => Access::ReadOnly,
            (_, true) => Access::Exclusive,
            _ => Access::Shared,
        };
        // The call is made first, so that a refusal is printed before the terminal is in raw mode.
        let view = View::open(client, self.call.0.session(target).access(access)).await?;
        print::note(&view.greeting);
        let end = view.show(&mut RawTerminal::enter()?).await?;
        // Keys typed just before the detach key may still be on their way out.
        client.flush().await;
        print::note(&end.message());
        Ok(if let ViewEnd::Signalled(status) = end { status.into() } else { ExitCode::SUCCESS })
    }
}

/// A session that is ready to be shown.
pub struct View {
    call: Invocation,
    first_screen: Vec<u8>,
    /// Names the session and the detach key.
    greeting: String,
    detach_key: DetachKey,
    is_pasting: bool,
}

impl View {
    pub async fn open(client: &Client, attach: v2::Attach) -> anyhow::Result<Self> {
        // A fault in the config must not keep the person from a session.
        let settings = KnownSettings::load(&client.paths().config);
        if let Some(fault) = &settings.fault {
            print::note(&fault.to_string());
        }
        let (file_system, inode) = identify(io::stdout()).unwrap_or_default();
        let mut attach = attach.file_system(file_system).inode(inode);
        attach.set_size(terminal::size());
        let mut call = client.start(attach).await?;
        let session = call.next_item().await?.unwrap_or_default();
        let Update::Output(first_screen) = call.next().await? else {
            bail!("the session was closed")
        };
        let (name, id) = (cell(field!(session, Session)), cell(field!(session, Id)));
        let detach_key = settings.config.detach_key;
        let greeting = format!("attached to {name} ({id}); {detach_key} detaches");
        Ok(Self { call, first_screen, greeting, detach_key, is_pasting: false })
    }

    /// Draws the greeting over the top right corner, since the session's screen pushes whatever was
    /// printed before it out of sight.
    fn overlay(&self) -> Option<String> {
        // The overlay would replace a cursor that the program has saved, or be shifted by its
        // margins.
        let screen = String::from_utf8_lossy(&self.first_screen).replace(RESET_MODES, "");
        if screen.contains("\x1b7") || screen.contains("\x1b[?6h") {
            return None;
        }
        let text = format!(" {} ", self.greeting);
        let column = usize::from(terminal::size()?.cols.get()).checked_sub(text.len())? + 1;
        Some(format!("\x1b7\x1b[1;{column}H\x1b[0;7m{text}\x1b8"))
    }

    /// Has the daemon draw the whole screen again, at this terminal's size.
    fn request_redraw(&self) {
        if let Some(size) = terminal::size() {
            self.call.send(ViewerEvent::Resized(size));
        }
    }

    /// Shows the session and passes keys on, until the person detaches or the session ends.
    pub async fn show(mut self, terminal: &mut RawTerminal) -> anyhow::Result<ViewEnd> {
        let output = terminal.output.clone();
        // Moves what is on the screen into the scrollback, where the redraw cannot erase it.
        let mut unshown = b"\n".repeat(terminal::size().map_or(0, |size| size.rows.get().into()));
        let overlay = self.overlay().unwrap_or_default();
        unshown.append(&mut self.first_screen);
        unshown.extend(overlay.bytes());
        let mut overlay_end = pin!(tokio::time::sleep(OVERLAY_TIME).fuse());
        loop {
            tokio::select! {
                room = output.reserve(), if !unshown.is_empty() => {
                    room?.send(std::mem::take(&mut unshown));
                }
                event = self.call.next(), if unshown.is_empty() => match event? {
                    Update::Output(bytes) => unshown = bytes,
                    Update::Notice(_) | Update::Item(_) => {}
                    Update::Reply(report) => return Ok(ViewEnd::Ended(report)),
                },
                () = &mut overlay_end => self.request_redraw(),
                input = terminal.input() => match input {
                    Input::Keys(keys) => if self.type_keys(keys) { return Ok(ViewEnd::Detached) },
                    Input::Resized => self.request_redraw(),
                    Input::End(status) => return Ok(ViewEnd::Signalled(status)),
                },
            }
        }
    }

    /// Sends the keys up to the detach key, and says whether that was among them.
    fn type_keys(&mut self, mut keys: Vec<u8>) -> bool {
        let detach = (0..keys.len()).find(|&at| {
            let rest = &keys[at..];
            // The detach key is ignored inside a bracketed paste. A byte that arrives alone was
            // typed, and ends the paste too, so that a lost end marker cannot disable the key.
            self.is_pasting &= !rest.starts_with(b"\x1b[201~") && keys.len() > 1;
            self.is_pasting |= rest.starts_with(b"\x1b[200~");
            !self.is_pasting && self.detach_key.starts(rest)
        });
        keys.truncate(detach.unwrap_or(keys.len()));
        if !keys.is_empty() {
            self.call.send(ViewerEvent::Typed(keys));
        }
        detach.is_some()
    }
}
