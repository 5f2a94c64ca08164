//! The session's file watch, which lists what each command changed.

use std::path::{Path, PathBuf};

use tokio::task::spawn_local;

use super::SessionTask;
use crate::os::watch::Watch;
use crate::runtime::handle::Message;

impl SessionTask {
    /// The absolute form of a `path` that a client wants watched.
    pub(super) fn watch_path(&self, path: &Path) -> PathBuf {
        self.session.directory().join(self.spec.launch.expand_home(path))
    }

    /// Watches the directory `root`, in place of any other.
    pub(super) fn watch_root(&mut self, root: PathBuf) -> Result<&Watch, String> {
        self.watches_started += 1;
        let marker = format!("{}-{}.marker", self.id.0, self.watches_started);
        let marker = self.daemon.run_folder.path.join(marker);
        let watch = Watch::start(root.clone(), self.daemon.paths.clone(), marker);
        let watch = watch.map_err(|error| format!("Cannot start the watch: {error}."))?;
        let (running, earlier) = (self.session.running_command(), self.watch.take());
        let has_moved = earlier.as_ref().is_none_or(|(_, earlier_root)| *earlier_root != root);
        if let Some((earlier, _)) = earlier {
            running.into_iter().for_each(|command| earlier.collect(command));
            watch.take_over(earlier);
        }
        // What a running command has changed under a new root so far is not known.
        running.filter(|_| has_moved).into_iter().for_each(|id| watch.note_missed(id));
        Ok(&self.watch.insert((watch, root)).0)
    }

    /// Holds the next command back until the watch has set aside the changes that came before it.
    pub(super) fn prepare_watch(&mut self) {
        let Some(((watch, _), shell)) = self.watch.as_ref().zip(self.shell.as_mut()) else {
            return;
        };
        shell.pause_input();
        let (is_ready, handle) = (watch.baseline(), self.handle.clone());
        spawn_local(async move {
            let _ = is_ready.await;
            handle.send(Message::WatchReady);
        });
    }

    /// Types what [`SessionTask::prepare_watch`] has held back.
    pub(super) fn type_held_input(&mut self) {
        if let Some(held) = self.shell.as_mut().map(|shell| shell.unpause_input()) {
            self.type_input(&held);
        }
    }
}
