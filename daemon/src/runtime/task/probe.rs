//! Asks the kernel what a terminal's foreground processes are doing.
//!
//! Looking into a process can hang for as long as the process does, so unless a quick look is known
//! to be safe it happens on another thread, and the session waits for that only briefly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};

use crate::engine::{Activity, Launcher, Launchers, ProbeResult, Stop};
use crate::os::inspect::waking::{self, Waker};
use crate::os::inspect::{self, Effort, Foreground, Query, TerminalProcesses};
use crate::os::pty::{Pty, Usage};

/// How long the session waits for one look.
const PATIENCE: Duration = Duration::from_millis(200);
/// A look that takes this long is stuck, and not merely slowed by a busy machine.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// How often stopped processes are looked for, and how long after input. That takes another thread,
/// which a plain command or a step in a REPL must not wait for.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The foreground processes, and a stopped process if one was looked for and found.
type Found = (Foreground, Option<Stop>);

/// What a program prints just before it waits gets this long to come through a relay.
const RELAY_TIME: Duration = Duration::from_millis(20);

pub struct Prober {
    pub processes: TerminalProcesses,
    waker: Arc<Waker>,
    /// A look that has outlasted [`PATIENCE`], and when it began. No other starts until it ends.
    overdue: Option<(JoinHandle<Option<Found>>, Instant)>,
    /// When a look last found no stopped process, unless the latest found one.
    none_stopped_at: Option<Instant>,
    /// Since when every probe has found the program behind a relay waiting.
    relayed_wait: Option<Instant>,
}

impl Prober {
    pub fn new(processes: TerminalProcesses) -> Self {
        Self {
            processes,
            waker: Arc::default(),
            overdue: None,
            relayed_wait: None,
            none_stopped_at: Some(Instant::now()),
        }
    }

    /// The terminal's readers are woken only if the shell `may_run_program`.
    pub async fn probe(
        &mut self,
        pty: &mut Pty,
        launchers: &Launchers,
        may_run_program: bool,
    ) -> ProbeResult {
        // This comes first, since it can wake the process that is about to be looked at.
        let input_pending = pty.has_unread_input();
        let usage = pty.usage();
        let may_wake =
            may_run_program && !input_pending && (!waking::is_only_way() || pty.has_no_input());
        let found = self.look(pty, usage, may_wake).await;
        self.waker.allow(None);
        // A program that changed the terminal meanwhile was seen at two different moments.
        let stale = found.is_none() || pty.usage() != usage;
        let (Foreground { activity, pause, command_lines, front, inner, is_hidden }, stopped) =
            found.unwrap_or_default();
        let waits = inner.is_some() && activity != Activity::Working;
        // A wait from before the latest input says nothing of what that has started.
        self.relayed_wait.take_if(|since| *since < pty.last_input());
        self.relayed_wait = waits.then(|| self.relayed_wait.unwrap_or_else(Instant::now));
        let is_in_transit = self.relayed_wait.is_some_and(|since| since.elapsed() < RELAY_TIME)
            || inner.is_some_and(|inner| inner.has_unread_input);
        // An interactive shell leads a group of its own. A relay can be anywhere in one.
        let launcher = command_lines.iter().find_map(|(pid, words)| {
            let kind = launchers.classify(words)?;
            (kind == Launcher::Relay || Some(*pid) == usage.foreground).then_some(kind)
        });
        ProbeResult {
            activity,
            pause,
            is_hidden,
            foreground: usage.foreground.map(|group| group.as_raw_pid() as u32),
            launcher,
            front,
            shell_in_front: usage.foreground == Some(pty.leader()) && inner.is_none(),
            canonical: inner.map_or(usage.is_line_mode, |inner| inner.query.is_line_mode),
            echo: inner.map_or(usage.echoes, |inner| inner.echoes),
            input_pending: input_pending || is_in_transit,
            stop: pty.is_output_stopped().then_some(Stop::Output).or(stopped),
            stale,
        }
    }

    /// What the foreground processes are doing, unless that could not be found out in time.
    async fn look(&mut self, pty: &Pty, usage: Usage, may_wake: bool) -> Option<Found> {
        let unknown =
            || (Foreground { activity: Activity::Unknown, ..Foreground::default() }, None);
        self.overdue.take_if(|(look, _)| look.is_finished());
        if let Some((_, began)) = &self.overdue {
            return (began.elapsed() >= STUCK_AFTER).then(unknown);
        }
        let Some(group) = usage.foreground else { return Some(Found::default()) };
        let Some(device) = pty.device() else { return Some(unknown()) };
        let query =
            Query { group, device, is_line_mode: usage.is_line_mode, rawness: usage.rawness };
        let is_check_due = self
            .none_stopped_at
            .is_none_or(|at| at.max(pty.last_input()).elapsed() >= STOP_CHECK_INTERVAL);
        let needs_check = move |found: &Foreground| {
            is_check_due && matches!(found.activity, Activity::Working | Activity::Unknown)
        };
        let quick = inspect::foreground(&self.processes, query, Effort::Quick, &self.waker);
        if let Some(found) = quick.filter(|found| !needs_check(found)) {
            return Some((found, None));
        }
        let (processes, began) = (self.processes.clone(), Instant::now());
        let waker = self.waker.clone();
        waker.allow(may_wake.then(|| pty.copy_of_slave()).flatten());
        let mut look = spawn_blocking(move || {
            let found = inspect::foreground(&processes, query, Effort::Full, &waker)?;
            let stopped = needs_check(&found).then(|| inspect::stopped_process(&processes, group));
            Some((found, stopped.flatten()))
        });
        match tokio::time::timeout(PATIENCE, &mut look).await {
            Ok(found) => {
                let (found, stopped) = found.ok()??;
                if needs_check(&found) {
                    self.none_stopped_at = stopped.is_none().then_some(began);
                }
                Some((found, stopped))
            }
            Err(_) => {
                self.overdue = Some((look, began));
                None
            }
        }
    }
}
