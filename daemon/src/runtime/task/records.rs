//! A session's records, which are current at every instant that the daemon could die in.
//!
//! A checkpoint is written before each effect that cannot be repeated, and output waits in the
//! replay until one covers it. The next daemon reads the checkpoint and plays the replay again.

use std::io;

use cleat_proto::Size;
use tokio::sync::oneshot;

use super::SessionTask;
use crate::engine::Effect;
use crate::os::kept::InheritedFiles;
use crate::os::launch::LaunchSpec;
use crate::os::shared_memory::{Cell, ReplayBuffer, SharedMemory};
use crate::runtime::registry::SessionEntry;
use crate::saved::Record;
use crate::saved::v2::{self as saved, Checkpoint, Screen};
use crate::store::{Memory, Resumption};

/// The screen is saved once this much output has come since. Any less is played again from memory.
const SCREEN_INTERVAL: u64 = 64 << 10;
/// How many earlier lines are saved with it, unless the daemon is about to restart.
const SOME_SCROLLBACK: usize = 200;

/// What rarely changes.
pub struct SessionSpec {
    pub launch: LaunchSpec,
    /// The shell, if the client chose one.
    pub asked_shell: Option<String>,
    /// The exported variables, as the shell last reported them.
    pub exports: Vec<u8>,
}

impl SessionSpec {
    fn save(&self) -> saved::SessionSpec<'_> {
        saved::SessionSpec {
            recipe: self.launch.save(),
            asked_shell: self.asked_shell.as_deref().map(Into::into),
            exports: self.exports[..].into(),
        }
    }

    fn restore(saved: saved::SessionSpec) -> Self {
        Self {
            launch: LaunchSpec::restore(saved.recipe),
            asked_shell: saved.asked_shell.map(Into::into),
            exports: saved.exports.into_vec(),
        }
    }
}

/// Where the records are written.
pub struct RecordStore {
    spec: Cell,
    checkpoint: Cell,
    screen: Cell,
    pub replay: ReplayBuffer,
    /// The offset and the size at which the screen was last saved.
    pub screen_at: (u64, Size),
}

impl RecordStore {
    pub const PARTS: u64 = 6;

    pub fn of(shared: &SharedMemory) -> io::Result<(Self, Memory)> {
        let memory =
            Memory::new([shared.memory(4, Memory::SIZES[0])?, shared.memory(5, Memory::SIZES[1])?]);
        let (spec, checkpoint, screen) = (shared.cell(0)?, shared.cell(1)?, shared.cell(2)?);
        Ok((
            Self {
                spec,
                checkpoint,
                screen,
                replay: shared.replay_buffer(3)?,
                screen_at: Default::default(),
            },
            memory,
        ))
    }
}

/// What an earlier daemon left of a session.
pub struct Records {
    pub(super) spec: SessionSpec,
    pub(super) checkpoint: Checkpoint<'static>,
    pub(super) screen: Screen<'static>,
    pub(super) records: RecordStore,
    pub(super) memory: Memory,
}

impl Records {
    /// Reads them, and changes nothing. A session that had not started anything yet has none.
    pub fn read(entry: &SessionEntry, inherited: &mut InheritedFiles) -> io::Result<Option<Self>> {
        let Some(number) = entry.memory else { return Ok(None) };
        let (mut records, memory) = RecordStore::of(&SharedMemory::adopt(inherited.take(number)?))?;
        let Some((spec, checkpoint)) = records.spec.read()?.zip(records.checkpoint.read()?) else {
            return Ok(None);
        };
        let screen = records.screen.read()?.unwrap_or_default();
        let spec = SessionSpec::restore(spec);
        Ok(Some(Self { spec, checkpoint, screen, records, memory }))
    }
}

fn write(cell: &mut Cell, record: &impl Record) {
    if let Err(error) = cell.write(record) {
        tracing::error!(%error, "cannot save a record");
    }
}

impl SessionTask {
    /// Takes the engine's effects, and brings history level with it. Says whether any of them needs
    /// a checkpoint first.
    pub(super) fn take_effects(&mut self) -> bool {
        let mut is_final = false;
        while let Some(effect) = self.session.poll_effect() {
            match &effect {
                Effect::Show(bytes, source) => self.history.append(bytes, *source),
                Effect::Began(began) => self.history.began(began),
                Effect::Ended(ended) => self.history.ended(ended),
                _ => {}
            }
            is_final |= effect.is_final();
            self.effects.push_back(effect);
        }
        is_final
    }

    /// Writes a checkpoint.
    pub(super) fn save(&mut self) {
        self.write_checkpoint(false);
    }

    fn write_checkpoint(&mut self, is_exact: bool) {
        self.take_effects();
        let checkpoint = Checkpoint {
            session: self.session.save(),
            history: self.history.save(),
            shell: self.shell.as_mut().map(|shell| shell.save(is_exact)),
            former_shells: self.former_shells.iter().map(|leader| leader.as_raw_pid()).collect(),
            own_size: self.viewers.own_size(),
            watch_root: self.watch.as_ref().map(|(_, root)| root.as_os_str().into()),
            round: self.records.replay.round(),
        };
        write(&mut self.records.checkpoint, &checkpoint);
        self.records.replay.clear();
    }

    pub(super) fn set_exports(&mut self, exports: Vec<u8>) {
        self.spec.exports = exports;
        write(&mut self.records.spec, &self.spec.save());
    }

    fn save_screen(&mut self, scrollback: usize) {
        let (offset, size) = (self.history.end(), self.session.size());
        let terminal = self.session.terminal();
        let bytes = [terminal.scroll_in(scrollback, size), terminal.redraw()].concat();
        write(&mut self.records.screen, &Screen { offset, bytes: bytes.into() });
        self.records.screen_at = (offset, size);
    }

    fn resumption(&self) -> Option<Resumption> {
        let (registry, SessionSpec { launch, asked_shell, .. }) =
            (self.daemon.registry.borrow(), &self.spec);
        let entry = registry.get(self.id).filter(|_| launch.shell.is_some())?;
        Some(Resumption {
            origin: entry.origin.to_string_lossy().into(),
            directory: self.session.directory().to_string_lossy().into(),
            shell: asked_shell.clone(),
            skip_rc: launch.skips_rc,
            size: launch.size,
            inside: self.session.nested_place().map(String::from),
            holder: entry.holder,
        })
    }

    /// Hands history to the disk, and saves what is too costly for every checkpoint.
    pub(super) fn flush(&mut self) {
        self.save();
        if let Some(resumption) =
            self.resumption().filter(|new| Some(new) != self.resumption.as_ref())
        {
            self.history.set_resumption(self.resumption.insert(resumption).clone());
        }
        self.history.flush();
        let (offset, size) = self.records.screen_at;
        if self.history.end() >= offset + SCREEN_INTERVAL || size != self.session.size() {
            self.save_screen(SOME_SCROLLBACK);
        }
    }

    /// Makes the records exact, and stands still until the daemon has gone or the guard is dropped.
    pub(super) async fn freeze(&mut self, frozen: oneshot::Sender<oneshot::Sender<()>>) {
        self.session.finish_typing();
        self.carry_out_effects();
        self.receive_exports();
        self.flush();
        // The next daemon then knows that nothing is missing from the disk.
        self.history.flushed().await;
        self.save_screen(usize::MAX);
        self.write_checkpoint(true);
        let (guard, thawed) = oneshot::channel();
        let _ = frozen.send(guard);
        let _ = thawed.await;
        self.save();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::fixtures;

    #[test]
    fn each_released_spec_restores_and_saves_to_the_same_value() {
        for (record, expected) in fixtures::specs().into_iter().zip(fixtures::specs()) {
            assert_eq!(SessionSpec::restore(record).save(), expected);
        }
    }
}
