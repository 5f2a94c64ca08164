//! What all tasks share, and the daemon's own record.
//!
//! The record is kept current in shared memory, so that the next daemon can start from it whether
//! this one hands over or crashes.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cleat_proto::ClientId;
use cleat_proto::config::Config;
use cleat_proto::paths::Paths;
use tokio::sync::{Notify, RwLock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::events::EventStream;
use super::orphans::Orphans;
use super::registry::{CallKey, Registry};
use crate::engine::Masks;
use crate::os::channel::RunFolder;
use crate::os::keeper_link;
use crate::os::kept::Kept;
use crate::os::shared_memory::{RecordCell, SharedMemory};
use crate::os::socket::Claim;
use crate::saved::{Bytes, v2 as saved};
use crate::store::Disk;

/// How long the disk gets to finish its writes when the daemon stops or restarts.
pub const LAST_WRITES: Duration = Duration::from_secs(5);

/// What all tasks share.
pub struct Daemon {
    pub paths: Paths,
    pub run_folder: RunFolder,
    pub disk: Disk,
    pub registry: RefCell<Registry>,
    /// The masks for the registry's secrets.
    pub masks: RefCell<Arc<Masks>>,
    /// Whether any session has had something to mask. Until then no result is searched for a mask.
    pub has_had_masks: Cell<bool>,
    pub orphans: Orphans,
    pub handover: HandoverState,
    /// Held for reading while a session opens or closes, and for writing during a handover.
    pub handover_lock: RwLock<()>,
    /// The config as it was when it last read without a fault.
    pub config: RefCell<Option<Config>>,
    pub config_changed: Notify,
    /// Has the server bind its socket again, if that has been deleted.
    pub socket_check_due: Notify,
    /// Notified at the end of every call.
    pub call_ended: Notify,
    /// Cancelled once the daemon is to stop.
    pub stopping: CancellationToken,
    /// Whether the state folder has been deleted. Every call is then refused with that news.
    pub is_stranded: Cell<bool>,
    /// The connections that may still bring calls.
    pub connections: TaskTracker,
}

/// What passes from one daemon to the next, apart from the sessions.
pub struct HandoverState {
    /// A random number that stays the same for as long as each daemon takes over from the last.
    pub lineage: u64,
    pub claim: RefCell<Claim>,
    pub upgrade: RefCell<Upgrade>,
    /// The memory that holds `record`.
    pub memory: SharedMemory,
    pub record: RefCell<RecordCell>,
    pub events: EventStream,
    /// The running program, for the keeper to start again.
    pub program: Kept,
    /// Whether the daemon before this one crashed.
    pub follows_crash: bool,
}

/// Which program serves, and how the latest restarts went.
#[derive(Clone)]
pub struct Upgrade {
    /// Where the program is installed.
    pub installed: PathBuf,
    /// The program that is being handed over to.
    pub successor: Option<PathBuf>,
    /// The calls that asked for the latest restarts, each with what went wrong if anything did.
    pub calls: Vec<(CallKey, Option<String>)>,
}

impl Daemon {
    pub fn new(paths: Paths, handover: HandoverState, registry: Registry) -> io::Result<Self> {
        Ok(Self {
            run_folder: RunFolder::of(&paths, handover.lineage),
            paths,
            disk: Disk::start()?,
            masks: Arc::new(Masks::new(&registry.secrets.all(), false).map_err(io::Error::other)?)
                .into(),
            has_had_masks: Cell::new(false),
            registry: registry.into(),
            orphans: Orphans::default(),
            handover,
            handover_lock: RwLock::default(),
            config: RefCell::default(),
            config_changed: Notify::new(),
            socket_check_due: Notify::new(),
            call_ended: Notify::new(),
            stopping: CancellationToken::new(),
            is_stranded: Cell::new(false),
            connections: TaskTracker::new(),
        })
    }

    /// Where this daemon's program is installed.
    pub fn program(&self) -> PathBuf {
        self.handover.upgrade.borrow().installed.clone()
    }

    /// Notes the config that has just been read, so that any new limits come into force.
    pub fn note_config(&self, config: &Config) {
        if self.config.replace(Some(config.clone())).is_some_and(|old| old != *config) {
            self.config_changed.notify_one();
        }
    }

    /// Brings the daemon's record up to date.
    pub fn try_save(&self) -> io::Result<()> {
        self.handover.save(&self.paths, &self.registry.borrow())
    }

    /// As [`Daemon::try_save`], where nothing that follows depends on the record.
    pub fn save(&self) {
        if let Err(error) = self.try_save() {
            tracing::error!(%error, "cannot save the daemon's record");
        }
    }
}

impl HandoverState {
    /// Writes the daemon's record.
    pub fn save(&self, paths: &Paths, registry: &Registry) -> io::Result<()> {
        self.record.borrow_mut().write(&saved::Root {
            paths: save_paths(paths),
            lineage: self.lineage,
            claim: self.claim.borrow().save(),
            upgrade: self.upgrade.borrow().save(),
            registry: registry.save(),
            is_keeper_current: keeper_link::is_flushed(),
            events: self.events.descriptor(),
        })
    }
}

impl Upgrade {
    fn save(&self) -> saved::Upgrade<'_> {
        let calls = self.calls.iter().map(|(call, fault)| ((call.0.0, call.1), fault.clone()));
        saved::Upgrade {
            installed: Bytes::of_path(&self.installed),
            heir: Bytes::of_optional_path(self.successor.as_deref()),
            calls: calls.collect(),
        }
    }

    pub fn restore(saved::Upgrade { installed, heir, calls }: saved::Upgrade) -> Self {
        let calls = calls.into_iter().map(|(call, fault)| ((ClientId(call.0), call.1), fault));
        Self {
            installed: installed.into_path(),
            successor: heir.into_optional_path(),
            calls: calls.collect(),
        }
    }
}

fn save_paths(paths: &Paths) -> saved::Paths<'_> {
    saved::Paths {
        state: Bytes::of_path(&paths.state),
        config: Bytes::of_path(&paths.config),
        socket: Bytes::of_path(&paths.socket),
        host: paths.host.as_str().into(),
    }
}

pub fn restore_paths(saved::Paths { state, config, socket, host }: saved::Paths) -> Paths {
    Paths {
        state: state.into_path(),
        config: config.into_path(),
        socket: socket.into_path(),
        host: host.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::fixtures;

    #[test]
    fn each_released_root_restores_and_saves_to_the_same_value() {
        let records = || fixtures::roots().into_iter().map(saved::Root::from);
        for (root, expected) in records().zip(records()) {
            assert_eq!(save_paths(&restore_paths(root.paths)), expected.paths);
            assert_eq!(Upgrade::restore(root.upgrade).save(), expected.upgrade);
            assert_eq!(Registry::restore(root.registry).save(), expected.registry);
        }
    }
}
