//! Closes idle sessions and prunes history, now and then.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cleat_proto::config::{Config, ConfigError};
use rustix::process::Signal;
use tokio::sync::Notify;

use super::Daemon;
use super::task::Message;
use crate::store::{Folder, pruning};

/// A limit is checked ten times in its own length, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_mins(30);
/// The first round waits, so that it does not slow the command that started the daemon.
const FIRST_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Housekeeping {
    config: RefCell<Option<Config>>,
    changed: Notify,
}

impl Daemon {
    /// Reads the config file, and puts any new limits in force.
    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let config = Config::load(&self.paths.config)?;
        if self.housekeeping.config.replace(Some(config.clone())).is_some_and(|old| old != config) {
            self.housekeeping.changed.notify_one();
        }
        Ok(config)
    }
}

fn interval(limit: Option<Duration>) -> Duration {
    limit.map_or(LONGEST_INTERVAL, |limit| (limit / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
}

pub async fn run(daemon: Rc<Daemon>) {
    let (mut pause, mut prune_at) = (FIRST_DELAY, Instant::now());
    loop {
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = daemon.disk.grown() => prune_at = Instant::now(),
            () = daemon.housekeeping.changed.notified() => prune_at = Instant::now(),
        }
        // The defaults never stand in for a faulty file, whose own limits may be far higher.
        let Some(config) = daemon.config().ok().or(daemon.housekeeping.config.borrow().clone())
        else {
            pause = LONGEST_INTERVAL;
            continue;
        };
        pause = interval(config.idle_timeout.0).min(interval(config.max_history_age.0));
        if let Some(limit) = config.idle_timeout.0 {
            let registry = daemon.registry.borrow();
            registry.unattended().for_each(|entry| entry.handle.send(Message::Expire(limit)));
        }
        if daemon.office.claim.borrow().is_in_force(&daemon.paths) {
            // This has the socket checked.
            let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::USR1);
        } else if daemon.registry.borrow().all().next().is_none() {
            tracing::warn!("the state folder has been removed, so no client can find this daemon");
            daemon.stopping.cancel();
        }
        if prune_at <= Instant::now() {
            pruning::prune(&daemon.disk, Folder::root(&daemon.paths), &config).await;
            prune_at = Instant::now() + interval(config.max_history_age.0);
        }
    }
}
