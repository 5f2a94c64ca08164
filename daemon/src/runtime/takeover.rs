//! Starts a daemon, afresh or from the records of the one before it.
//!
//! A restart and a crash leave the same descriptors and the same records, so one path serves both.
//! Everything that can fail comes before the keeper is told that this program serves. Until then
//! nothing is written, and a failure sends the keeper back to the earlier program.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;

use anyhow::Context;
use cleat_proto::paths::Paths;

use super::context::{Daemon, HandoverState, Upgrade, restore_paths};
use super::events::EventStream;
use super::registry::Registry;
use super::task::{self, SavedSession};
use crate::os::channel::RunFolder;
use crate::os::fork::SingleThreaded;
use crate::os::kept::{self, InheritedFiles, Kept};
use crate::os::shared_memory::SharedMemory;
use crate::os::socket::Claim;
use crate::os::{clock, own_program, ssh_agent};
use crate::saved::v2::Root;

/// What a daemon starts with.
pub struct Startup {
    pub(super) paths: Paths,
    pub(super) handover: HandoverState,
    pub(super) registry: Registry,
    pub(super) inheritance: Inheritance,
}

/// What the last daemon left, apart from its own record.
pub struct Inheritance {
    files: InheritedFiles,
    is_keeper_current: bool,
}

impl Startup {
    /// The first daemon of a lineage.
    pub fn fresh(paths: Paths, claim: Claim) -> anyhow::Result<Self> {
        let lineage = getrandom::u64().map_err(io::Error::other)?;
        RunFolder::of(&paths, lineage).remove_leftovers();
        ssh_agent::remove_dead_links(&paths);
        let last_id = fs::read_to_string(paths.of_host("ids")).ok();
        let last_id = last_id.and_then(|text| text.parse::<u32>().ok());
        let registry = Registry::after(last_id.unwrap_or(0).into());
        let installed = std::env::current_exe()?;
        let memory = SharedMemory::create(1)?;
        let handover = HandoverState {
            lineage,
            claim: claim.into(),
            upgrade: Upgrade { installed, successor: None, calls: Vec::new() }.into(),
            record: memory.record_cell(0)?.into(),
            memory,
            events: EventStream::new(SharedMemory::create(1)?)?,
            program: Kept::new(own_program::open(&paths.of_host("run"))?),
            follows_crash: false,
        };
        handover.save(&paths, &registry)?;
        let inheritance = Inheritance { files: InheritedFiles::default(), is_keeper_current: true };
        Ok(Self { paths, handover, registry, inheritance })
    }

    /// Goes on from the daemon whose record is at descriptor `root`.
    pub fn take_over(
        root: RawFd,
        mut files: InheritedFiles,
        follows_crash: bool,
    ) -> anyhow::Result<Self> {
        let memory = SharedMemory::adopt(files.take(root)?, 1)?;
        let mut record = memory.record_cell(0)?;
        let root: Root = record.read()?.context("there is no record")?;
        let mut registry = Registry::restore(root.registry);
        registry.forget_absent_clients();
        let mut upgrade = Upgrade::restore(root.upgrade);
        match (upgrade.successor.take(), upgrade.calls.last_mut()) {
            (Some(successor), Some((_, fault))) if follows_crash => {
                *fault = Some(format!("{} ended as it took over", successor.display()));
            }
            (Some(successor), _) if !follows_crash => upgrade.installed = successor,
            _ => {}
        }
        // A crash just after an upgrade from release 0.1 can come before the keeper has a copy.
        let events = match root.events.and_then(|number| files.take(number).ok()) {
            Some(file) => SharedMemory::adopt(file, 1)?,
            None => SharedMemory::create(1)?,
        };
        let paths = restore_paths(root.paths);
        let handover = HandoverState {
            events: EventStream::new(events)?,
            lineage: root.lineage,
            claim: Claim::restore(root.claim, &mut files)?.into(),
            upgrade: upgrade.into(),
            memory,
            record: RefCell::new(record),
            program: Kept::new(own_program::open(&paths.of_host("run"))?),
            follows_crash,
        };
        let inheritance = Inheritance { files, is_keeper_current: root.is_keeper_current };
        Ok(Self { paths, handover, registry, inheritance })
    }

    /// Forks a keeper unless there is one. That is the last use of the token: threads come next.
    pub(super) fn ensure_keeper(&self, process: SingleThreaded) -> io::Result<()> {
        let Some(root) = self.handover.memory.number() else { return Ok(()) };
        kept::ensure_keeper(&process, root, &self.handover.program)
    }
}

/// Starts a task for each session in the registry, and tells the keeper that this program serves.
pub fn restore_sessions(daemon: &Rc<Daemon>, mut inheritance: Inheritance) -> anyhow::Result<()> {
    let (mut found, follows_crash) = (Vec::new(), daemon.handover.follows_crash);
    let entries: Vec<_> = daemon.registry.borrow().all().cloned().collect();
    for entry in entries {
        match SavedSession::read(daemon, &entry, &mut inheritance.files) {
            Ok(Some(saved)) => found.push((entry, saved)),
            // Its first checkpoint comes before its first write, so nothing was done in it.
            Ok(None) => daemon.registry.borrow_mut().remove_unused(entry.id),
            Err(error) if !follows_crash => return Err(error.context("cannot take a session over")),
            // After a crash there is no other program to go back to.
            Err(error) => {
                tracing::error!(session = %entry.id, "cannot take it over: {error:#}");
                daemon.registry.borrow_mut().remove(entry.id, clock::now());
            }
        }
    }
    if follows_crash {
        tracing::warn!(sessions = found.len(), "taking over after a crash");
    }
    kept::announce_serving(&daemon.handover.program);
    if !inheritance.is_keeper_current {
        kept::resynchronize_keeper();
    }
    daemon.save();
    for (entry, saved) in found {
        task::restore(daemon, entry, saved);
    }
    Ok(())
}
