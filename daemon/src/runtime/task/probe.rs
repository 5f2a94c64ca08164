//! Asks the kernel what a terminal's foreground processes are doing.
//!
//! Looking into a process can hang for as long as the process does, so unless a quick look is known
//! to be safe it happens on another thread, and the session waits for that only briefly.

use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};

use crate::engine::{Activity, Launcher, Launchers, ProbeResult};
use crate::os::inspect::{self, Effort, Foreground, Query, TerminalProcesses};
use crate::os::pty::{Pty, Usage};

/// How long the session waits for one look.
const PATIENCE: Duration = Duration::from_millis(200);
/// A look that takes this long is stuck, and not merely slowed by a busy machine.
const STUCK_AFTER: Duration = Duration::from_secs(2);

pub struct Prober {
    pub processes: TerminalProcesses,
    /// A look that has outlasted [`PATIENCE`], and when it began. No other starts until it ends.
    overdue: Option<(JoinHandle<Option<Foreground>>, Instant)>,
}

impl Prober {
    pub fn new(pty: &Pty) -> Self {
        Self { processes: TerminalProcesses::of(pty.leader()), overdue: None }
    }

    pub async fn probe(&mut self, pty: &Pty, launchers: &Launchers) -> ProbeResult {
        // This comes first, since it can wake the process that is about to be looked at.
        let input_pending = pty.has_unread_input();
        let usage = pty.usage();
        let found = self.look(pty, usage).await;
        // A program that changed the terminal meanwhile was seen at two different moments.
        let stale = found.is_none() || pty.usage() != usage;
        let Foreground { activity, pause, command_lines, front, inner } = found.unwrap_or_default();
        // An interactive shell leads a group of its own. A relay can be anywhere in one.
        let launcher = command_lines.iter().find_map(|(pid, words)| {
            let kind = launchers.classify(words)?;
            (kind == Launcher::Relay || Some(*pid) == usage.foreground).then_some(kind)
        });
        ProbeResult {
            activity,
            pause,
            foreground: usage.foreground.map(|group| group.as_raw_pid() as u32),
            launcher,
            front,
            shell_in_front: usage.foreground == Some(pty.leader()) && inner.is_none(),
            canonical: inner.map_or(usage.is_line_mode, |inner| inner.query.is_line_mode),
            echo: inner.map_or(usage.echoes, |inner| inner.echoes),
            input_pending: input_pending || inner.is_some_and(|inner| inner.has_unread_input),
            stale,
        }
    }

    /// What the foreground processes are doing, unless that could not be found out in time.
    async fn look(&mut self, pty: &Pty, usage: Usage) -> Option<Foreground> {
        let unknown = || Foreground { activity: Activity::Unknown, ..Foreground::default() };
        self.overdue.take_if(|(look, _)| look.is_finished());
        if let Some((_, began)) = &self.overdue {
            return (began.elapsed() >= STUCK_AFTER).then(unknown);
        }
        let Some(group) = usage.foreground else { return Some(Foreground::default()) };
        let Some(device) = pty.device() else { return Some(unknown()) };
        let query =
            Query { group, device, is_line_mode: usage.is_line_mode, rawness: usage.rawness };
        if let Some(found) = inspect::foreground(&self.processes, query, Effort::Quick) {
            return Some(found);
        }
        let (processes, began) = (self.processes.clone(), Instant::now());
        let mut look = spawn_blocking(move || inspect::foreground(&processes, query, Effort::Full));
        match tokio::time::timeout(PATIENCE, &mut look).await {
            Ok(found) => found.ok().flatten(),
            Err(_) => {
                self.overdue = Some((look, began));
                None
            }
        }
    }
}
