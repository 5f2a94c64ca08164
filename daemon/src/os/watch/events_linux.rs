//! The paths that inotify says were touched.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, INotifyWatcher, RecursiveMode, Watcher,
};

use super::{Touch, Touched};

/// Past this many paths, looking at everything is as cheap and takes no memory.
const MOST_TOUCHED: usize = 100_000;

/// How long to wait for the marker's event before giving up on events for one look.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the events have said since the last look.
struct Inbox {
    touched: Touched,
    marker_seen: bool,
}

impl Inbox {
    fn receive(&mut self, event: notify::Result<Event>, marker: &Path) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            self.touched = None;
            return;
        };
        let touch = match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) => Touch::Contents,
            EventKind::Modify(ModifyKind::Metadata(_)) => Touch::Attributes,
            _ => Touch::Name,
        };
        for path in event.paths {
            if path == marker {
                self.marker_seen = true;
            } else if let Some(touched) = &mut self.touched {
                let known = touched.entry(path).or_insert(touch);
                *known = touch.max(*known);
            }
        }
        self.touched.take_if(|touched| touched.len() > MOST_TOUCHED);
    }
}

/// Watches folders one by one, so that ignored ones cost nothing.
pub struct Events {
    /// Absent if the system has run out of watches.
    watcher: Option<INotifyWatcher>,
    inbox: Arc<(Mutex<Inbox>, Condvar)>,
    /// A watched file of its own, which [`Events::take`] touches.
    marker: PathBuf,
}

impl Events {
    pub fn start(marker: PathBuf) -> Self {
        let inbox = Arc::new((
            Mutex::new(Inbox { touched: Some(HashMap::new()), marker_seen: false }),
            Condvar::new(),
        ));
        let (shared, marked) = (inbox.clone(), marker.clone());
        let receive = move |event| {
            let mut inbox = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
            inbox.receive(event, &marked);
            if inbox.marker_seen {
                shared.1.notify_one();
            }
        };
        let watcher = File::create(&marker).ok().and_then(|_| {
            let mut watcher = INotifyWatcher::new(
                receive,
                Config::default().with_event_kinds(EventKindMask::CORE),
            )
            .ok()?;
            watcher.watch(&marker, RecursiveMode::NonRecursive).ok()?;
            Some(watcher)
        });
        Self { watcher, inbox, marker }
    }

    /// Watches the entries of `folder`.
    pub fn watch(&mut self, folder: &Path) {
        self.watcher.take_if(|watcher| {
            let outcome = watcher.watch(folder, RecursiveMode::NonRecursive);
            outcome.is_err_and(|error| matches!(error.kind, ErrorKind::MaxFilesWatch))
        });
    }

    /// The paths touched up to this moment. Events arrive in order, so all of them are in once
    /// the event for a touch of the marker is.
    pub fn take(&mut self) -> Touched {
        self.watcher.as_ref()?;
        let mut inbox = self.inbox.0.lock().unwrap_or_else(PoisonError::into_inner);
        inbox.marker_seen = false;
        fs::set_permissions(&self.marker, Permissions::from_mode(0o600)).ok()?;
        let waited = self.inbox.1.wait_timeout_while(inbox, PATIENCE, |inbox| !inbox.marker_seen);
        let (mut inbox, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        inbox.touched.replace(HashMap::new()).filter(|_| !wait.timed_out())
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.marker);
    }
}
