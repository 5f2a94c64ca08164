//! A session's records, from which the next daemon can go on whenever this one dies.
//!
//! A checkpoint is written before each effect that cannot be repeated. Output stays in the replay
//! buffer until a checkpoint covers it. The next daemon reads the checkpoint, and gives the engine
//! the buffer's output again.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use cleat_proto::Size;
use cleat_shell_integration::Shell;
use rustix::process::Pid;
use tokio::sync::oneshot;

use super::SessionTask;
use super::shell::ShellProcess;
use crate::engine::text::Stream;
use crate::engine::{Effect, Session};
use crate::os::environment::{Environment, exports};
use crate::os::kept::InheritedFiles;
use crate::os::launch::LaunchSpec;
use crate::os::output_pipes::OutputPipes;
use crate::os::shared_memory::{RecordCell, ReplayBuffer, SharedMemory};
use crate::runtime::context::Daemon;
use crate::runtime::handle::Answer;
use crate::runtime::registry::SessionEntry;
use crate::runtime::snapshot::Snapshot;
use crate::saved::v2 as saved;
use crate::store::{Memory, Resumption};

/// The screen is saved once this much output has come since. Any less is played again from memory.
const SCREEN_INTERVAL: u64 = 64 << 10;
/// How many earlier lines are saved with it, unless the daemon is about to restart.
const SOME_SCROLLBACK: usize = 200;

/// The launch settings and exported variables, saved only when they change.
pub struct SessionSpec {
    pub launch: Arc<LaunchSpec>,
    /// The shell, if the client chose one.
    pub asked_shell: Option<String>,
    /// The exported variables, as the shell last reported them.
    pub exports: Vec<u8>,
    /// The kind of shell that reported them, if it is not the kind that is launched.
    pub(super) exports_kind: Option<Shell>,
    /// An earlier client's environment, until the shell has taken the changes since.
    pub earlier_environment: Option<Environment>,
    /// Whether `mask_secrets` was on when the session opened.
    pub masks_likely_secrets: bool,
}

impl SessionSpec {
    pub fn new(launch: LaunchSpec, asked_shell: Option<String>) -> Self {
        Self {
            launch: launch.into(),
            asked_shell,
            exports: Vec::new(),
            exports_kind: None,
            earlier_environment: None,
            masks_likely_secrets: false,
        }
    }

    /// The exported variables, as a shell of this `kind` reads them from its greeting.
    pub fn exports_for(&self, kind: Option<Shell>) -> Cow<'_, [u8]> {
        match (self.exports_kind.or(self.launch.shell), kind) {
            (Some(from), Some(to)) => exports::translate(&self.exports, from, to),
            _ => self.exports[..].into(),
        }
    }

    fn save(&self) -> saved::SessionSpec<'_> {
        saved::SessionSpec {
            recipe: self.launch.save(),
            asked_shell: self.asked_shell.as_deref().map(Into::into),
            exports: self.exports[..].into(),
            exports_kind: self.exports_kind,
            earlier_environment: self.earlier_environment.as_ref().map(Cow::Borrowed),
            masks_likely_secrets: self.masks_likely_secrets,
        }
    }

    fn restore(saved: saved::SessionSpec) -> Self {
        Self {
            launch: LaunchSpec::restore(saved.recipe).into(),
            asked_shell: saved.asked_shell.map(Into::into),
            exports: saved.exports.into_vec(),
            exports_kind: saved.exports_kind,
            earlier_environment: saved.earlier_environment.map(Cow::into_owned),
            masks_likely_secrets: saved.masks_likely_secrets,
        }
    }
}

/// Where a session's records are written.
pub struct RecordStore {
    spec: RecordCell,
    checkpoint: RecordCell,
    screen: RecordCell,
    pub replay: ReplayBuffer,
    /// The pipe that `replay` is filled from, if it is not the terminal.
    pub replay_pipe: Option<Stream>,
    /// The offset in the log and the size at which the screen was last saved.
    pub screen_at: (u64, Size),
    /// Whether the spec has changed since it was last written.
    is_spec_dirty: bool,
    /// Why the latest checkpoint could not be written, if it could not.
    failure: Option<String>,
}

impl RecordStore {
    /// How many parts of shared memory a session takes.
    pub const PARTS: u64 = 6;

    /// The store in `shared`, and the memory there for the session's history.
    pub fn new(shared: &SharedMemory) -> io::Result<(Self, Memory)> {
        let store = Self {
            spec: shared.record_cell(0)?,
            checkpoint: shared.record_cell(1)?,
            screen: shared.record_cell(2)?,
            replay: shared.replay_buffer(3)?,
            replay_pipe: None,
            screen_at: Default::default(),
            is_spec_dirty: true,
            failure: None,
        };
        let rings = [shared.part(4, Memory::SIZES[0])?, shared.part(5, Memory::SIZES[1])?];
        Ok((store, Memory::new(rings)))
    }
}

/// What an earlier daemon left of a session.
pub struct SavedSession {
    pub(super) spec: SessionSpec,
    pub(super) session: Session,
    pub(super) history: saved::History,
    pub(super) shell: Option<ShellProcess>,
    pub(super) pipes: Option<OutputPipes>,
    pub(super) former_shells: Vec<Pid>,
    pub(super) own_size: Size,
    pub(super) watch_root: Option<PathBuf>,
    /// The round of the replay buffer whose output the session has had.
    pub(super) round: u64,
    pub(super) screen: saved::Screen<'static>,
    pub(super) records: RecordStore,
    pub(super) memory: Memory,
}

impl SavedSession {
    /// Reads the records and takes the descriptors, but changes nothing outside this process. A
    /// session that had not got as far as its first checkpoint gives `None`.
    pub fn read(
        daemon: &Daemon,
        entry: &SessionEntry,
        inherited: &mut InheritedFiles,
    ) -> anyhow::Result<Option<Self>> {
        let number = entry.memory.context("it had no shared memory")?;
        let shared = SharedMemory::adopt(inherited.take(number)?, RecordStore::PARTS)?;
        let (mut records, memory) = RecordStore::new(&shared)?;
        let Some(checkpoint) = records.checkpoint.read::<saved::Checkpoint>()? else {
            return Ok(None);
        };
        let spec = SessionSpec::restore(records.spec.read()?.context("it has no launch settings")?);
        let stem = daemon.run_folder.stem(entry.id);
        let pipes = checkpoint.pipes.map(|saved| OutputPipes::restore(&stem, saved, inherited));
        records.replay_pipe = checkpoint.replay_pipe.and_then(|at| Stream::BOTH.get(at).copied());
        let shell = checkpoint
            .shell
            .map(|shell| ShellProcess::restore(shell, &spec.launch, stem, inherited));
        let shell = match shell.transpose() {
            // After a restart the earlier program can take the shell back. After a crash none can.
            Err(error) if daemon.handover.follows_crash => {
                tracing::error!(session = %entry.id, "lost its shell: {error:#}");
                None
            }
            restored => restored?,
        };
        Ok(Some(Self {
            session: Session::from_saved(checkpoint.session)
                .context("its checkpoint is damaged")?,
            spec,
            history: checkpoint.history,
            shell,
            // A crash just after they were made can lose them, and then no command has them yet.
            pipes: pipes.and_then(Result::ok),
            former_shells: checkpoint.former_shells.into_iter().filter_map(Pid::from_raw).collect(),
            own_size: checkpoint.own_size,
            watch_root: checkpoint.watch_root.map(|root| root.into_owned().into()),
            round: checkpoint.round,
            screen: records.screen.read()?.unwrap_or_default(),
            records,
            memory,
        }))
    }
}

impl SessionTask {
    /// Takes the engine's effects, and brings history and the events level with it. Says whether
    /// any of them needs a checkpoint first.
    pub(super) fn take_effects(&mut self) -> bool {
        let mut is_final = false;
        while let Some(effect) = self.session.poll_effect() {
            match &effect {
                Effect::Show(bytes, source) => self.history.append(bytes, *source),
                Effect::Began(began) => {
                    self.history.began(began);
                    self.publish_start(began);
                }
                Effect::Publish(milestone) => self.publish_milestone(milestone),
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
        self.save_checkpoint(false);
    }

    /// Writes a checkpoint, which `is_exact` if nothing is done after it.
    ///
    /// If that fails, the one before it is invalidated: a daemon that went on from there could run
    /// a command again. The session carries on, but would not outlive a crash.
    fn save_checkpoint(&mut self, is_exact: bool) {
        self.take_effects();
        let failure = self.write_records(is_exact).err().map(|error| error.to_string());
        if let Some(cause) = &failure {
            self.records.checkpoint.invalidate();
            if self.records.failure.is_none() {
                tracing::error!("cannot write a checkpoint: {cause}");
                self.session.notify(format!(
                    "This session cannot be saved ({cause}). Until it can, cleatd will not \
                     restart, and a crash would end the session."
                ));
            }
        }
        self.records.failure = failure;
        self.records.replay.clear();
    }

    fn write_records(&mut self, is_exact: bool) -> io::Result<()> {
        if self.records.is_spec_dirty {
            self.records.spec.write(&self.spec.save())?;
            self.records.is_spec_dirty = false;
        }
        self.records.checkpoint.write(&saved::Checkpoint {
            session: self.session.save(),
            history: self.history.save(),
            shell: self.shell.as_ref().map(|shell| shell.save(is_exact)),
            former_shells: self.former_shells.iter().map(|leader| leader.as_raw_pid()).collect(),
            own_size: self.viewers.own_size(),
            watch_root: self.watch.as_ref().map(|(_, root)| root.as_os_str().into()),
            round: self.records.replay.round(),
            pipes: self.pipes.as_ref().map(OutputPipes::save),
            replay_pipe: self.records.replay_pipe.map(|stream| stream as usize),
        })
    }

    pub(super) fn set_exports(&mut self, exports: Vec<u8>) {
        self.spec.exports = exports;
        let kind = self.shell.as_ref().and_then(|shell| shell.kind);
        self.spec.exports_kind = kind.filter(|_| kind != self.spec.launch.shell);
        self.save_spec();
    }

    pub(super) fn snapshot(&mut self) -> Snapshot {
        self.serve_channel();
        let SessionSpec { launch, exports, exports_kind, earlier_environment, .. } = &self.spec;
        let kind = exports_kind.or(launch.shell).filter(|_| !exports.is_empty());
        Snapshot {
            launch: launch.clone(),
            exports: kind.map(|kind| (exports.clone(), kind)),
            earlier_environment: earlier_environment.clone(),
            directory: self.session.directory().into(),
            process: self.leader(),
            size: self.session.size(),
            watch_root: self.watch.as_ref().map(|(_, root)| root.clone()),
        }
    }

    pub(super) fn save_spec(&mut self) {
        // If this fails, the next checkpoint tries again and reports it.
        self.records.is_spec_dirty = self.records.spec.write(&self.spec.save()).is_err();
        // The variables may hold new secrets, and earlier output must not be played with their
        // masks.
        if self.spec.masks_likely_secrets && self.update_masks() {
            self.save();
        }
    }

    pub(super) fn save_screen(&mut self, scrollback: usize) {
        let (offset, size) = (self.history.end(), self.session.size());
        let terminal = self.session.terminal();
        let bytes = [terminal.scroll_in(scrollback, size), terminal.redraw()].concat().into();
        // The screen that was saved before is older, but still right for its own offset.
        if let Err(error) = self.records.screen.write(&saved::Screen { offset, bytes }) {
            tracing::warn!(%error, "cannot save the screen");
        }
        self.records.screen_at = (offset, size);
    }

    /// How to resume the session if it ends without being closed. Only a shell can be.
    fn resumption(&self) -> Option<Resumption> {
        let SessionSpec { launch, asked_shell, .. } = &self.spec;
        let registry = self.daemon.registry.borrow();
        let entry = registry.get(self.id).filter(|_| launch.shell.is_some())?;
        Some(Resumption {
            origin: entry.origin.to_string_lossy().into(),
            directory: self.session.masks().mask(self.session.directory().to_string_lossy().into()),
            shell: asked_shell.clone(),
            skip_rc: launch.skips_rc,
            size: launch.size,
            inside: self.session.nested_place().map(String::from),
            holder: entry.holder,
            sandbox: entry.sandbox.as_deref().cloned(),
        })
    }

    /// Hands history to the disk, and saves what is too costly for every checkpoint.
    pub(super) fn flush(&mut self) {
        self.history.record_times();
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

    /// Makes the records exact for a handover, and then does nothing until the guard in the
    /// `answer` is dropped. If the handover succeeds, that is never.
    pub(super) async fn freeze(&mut self, answer: Answer<Result<oneshot::Sender<()>, String>>) {
        self.session.finish_typing();
        self.carry_out_effects().await;
        self.type_held_input();
        self.serve_channel();
        self.flush();
        // The next daemon then knows that nothing is missing from the disk.
        self.history.flushed().await;
        self.save_screen(usize::MAX);
        self.save_checkpoint(true);
        let (guard, released) = oneshot::channel();
        let _ = answer.send(match &self.records.failure {
            Some(cause) => {
                drop(guard);
                Err(format!("session {} cannot be saved: {cause}", self.id))
            }
            None => Ok(guard),
        });
        let _ = released.await;
        self.save();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::fixtures;

    #[test]
    fn each_released_spec_restores_and_saves_to_the_same_value() {
        let records = || fixtures::specs().into_iter().map(saved::SessionSpec::from);
        for (record, expected) in records().zip(records()) {
            assert_eq!(SessionSpec::restore(record).save(), expected);
        }
    }
}
