//! Closes idle sessions, prunes history, gives memory back, and notices when the state folder has
//! been deleted.

use std::rc::Rc;
use std::time::{Duration, Instant};

use cleat_proto::config::Config;

use super::context::Daemon;
use super::handle::Message;
use super::offload;
use crate::os::allocator;
use crate::os::folder_watch::FolderWatch;
use crate::store::{Folder, pruning};

/// A limit is checked ten times in its own length, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_mins(30);
/// The first round waits, so that it does not slow the command that started the daemon.
const FIRST_DELAY: Duration = Duration::from_secs(1);
/// How long the state folder may be gone, as when it is moved away and back.
const FOLDER_GRACE: Duration = Duration::from_millis(250);
/// How long after a call free memory is given back. It is never done more often than that.
const RELEASE_DELAY: Duration = Duration::from_secs(5);

fn interval(limit: Option<Duration>) -> Duration {
    limit.map_or(LONGEST_INTERVAL, |limit| (limit / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
}

/// Applies the config's limits, for as long as the daemon runs.
pub async fn apply_limits(daemon: Rc<Daemon>) {
    let (mut pause, mut prune_at) = (FIRST_DELAY, Instant::now());
    loop {
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = daemon.disk.grown() => prune_at = Instant::now(),
            () = daemon.config_changed.notified() => prune_at = Instant::now(),
        }
        let path = daemon.paths.config.clone();
        if let Ok(Ok(config)) = offload::run(move || Config::load(&path)).await {
            daemon.note_config(&config);
        }
        // The defaults never stand in for a faulty file, whose own limits may be far higher.
        let Some(config) = daemon.config.borrow().clone() else {
            pause = LONGEST_INTERVAL;
            continue;
        };
        pause = interval(config.idle_timeout.0).min(interval(config.max_history_age.0));
        if let Some(limit) = config.idle_timeout.0 {
            for entry in daemon.registry.borrow().unattended() {
                entry.handle.send(Message::SuspendIfIdle(limit));
            }
        }
        daemon.socket_check_due.notify_one();
        if prune_at <= Instant::now() {
            pruning::prune(&daemon.disk, Folder::root(&daemon.paths), &config).await;
            prune_at = Instant::now() + interval(config.max_history_age.0);
        }
    }
}

/// Gives free memory back to the system soon after calls. Hundreds of calls at once, or one large
/// regex, take megabytes that the daemon may not need again for days.
pub async fn release_memory_after_calls(daemon: Rc<Daemon>) {
    loop {
        daemon.call_ended.notified().await;
        tokio::time::sleep(RELEASE_DELAY).await;
        allocator::release_free_memory();
    }
}

/// Returns once the state folder has been deleted or replaced. New clients can then no longer find
/// this daemon, and its shells have lost the pipes through which they take commands.
pub async fn state_folder_lost(daemon: &Daemon) {
    let is_lost = || daemon.handover.claim.borrow().is_lost(&daemon.paths);
    let mut watch = FolderWatch::new(&daemon.paths.state);
    loop {
        if is_lost() {
            tokio::time::sleep(FOLDER_GRACE).await;
            if is_lost() {
                return;
            }
        }
        watch.removal().await;
    }
}
