//! A connection to the daemon, over which any number of calls can be open at once.

mod connect;
mod identity;
mod link;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use cleat_proto::paths::{PathError, Paths};
use cleat_proto::{Action, Identity, Refusal, Report, Request, Role, SessionName, Target, VERSION};
use tokio::sync::Mutex;

use self::connect::Connection;
pub use self::connect::installed;
pub use self::identity::project_around;
use self::link::Link;
pub use self::link::{Call, Event};

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The daemon would not do it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No daemon runs, and this client was told to start none.
    #[error("no daemon is running")]
    NotRunning,
    /// The daemon could not be started.
    #[error("cannot start cleatd: {0}")]
    Start(String),
    /// The socket is there, but cannot be used.
    #[error("cannot talk to cleatd on {0}: {1}")]
    Connect(PathBuf, io::Error),
    /// The daemon is an older release.
    #[error(
        "the running cleatd {version} speaks protocol {daemon}, and this cleat {VERSION} needs \
         {needed}; run `cleatctl daemon restart`, which keeps every session"
    )]
    TooOld {
        /// The daemon's release.
        version: String,
        /// The daemon's newest protocol.
        daemon: u16,
        /// The oldest that would do.
        needed: u16,
    },
    /// The daemon ended during the call, and none took its sessions over.
    #[error(
        "cleatd and its shells ended during the call, which may or may not have run; the next call starts it again"
    )]
    Lost,
    /// The project or working directory cannot be used.
    #[error("cannot use the directory {0}: {1}")]
    Directory(PathBuf, io::Error),
    /// The state folder cannot be used.
    #[error(transparent)]
    Paths(#[from] PathError),
}

/// A client of the daemon. It connects on its first call, and again if the daemon has gone.
pub struct Client {
    paths: Paths,
    identity: Identity,
    link: Mutex<Option<Link>>,
    last_sequence: AtomicU64,
}

impl Client {
    /// A client for this process. Its project is `project`, or else the one around its directory,
    /// and its default session is `pinned`, or else one that the daemon chooses.
    pub fn new(
        role: Role,
        project: Option<&Path>,
        pinned: Option<SessionName>,
    ) -> Result<Self, Error> {
        let identity = identity::of_this_process(role, project, pinned)?;
        Ok(Self {
            paths: Paths::discover()?,
            identity,
            link: Mutex::default(),
            last_sequence: AtomicU64::new(0),
        })
    }

    /// The places that the daemon uses.
    pub fn paths(&self) -> &Paths {
        &self.paths
    }

    /// The project whose sessions it uses.
    pub fn project(&self) -> &Path {
        self.identity.project.as_ref()
    }

    /// Connects to a daemon that is already running.
    pub async fn connect_only(&self) -> Result<(), Error> {
        *self.link.lock().await = Some(self.link_over(connect::to_running(&self.paths).await?));
        Ok(())
    }

    fn link_over(&self, connection: Connection) -> Link {
        Link::open(connection, self.paths.clone(), self.identity.clone())
    }

    /// Starts a call. Dropping it cancels it.
    pub async fn begin(&self, request: Request) -> Result<Call, Error> {
        let mut slot = self.link.lock().await;
        let link = match slot.take().filter(Link::is_open) {
            Some(link) => link,
            None => self.link_over(connect::starting_if_needed(&self.paths).await?),
        };
        let (daemon, needed) = (&link.daemon, request.protocol());
        if daemon.protocol < needed {
            let version = daemon.version.clone();
            return Err(Error::TooOld { version, daemon: daemon.protocol, needed });
        }
        Ok(slot.insert(link).call(self.last_sequence.fetch_add(1, Ordering::Relaxed) + 1, request))
    }

    /// Makes a call and waits for its result.
    pub async fn call(&self, request: Request) -> Result<Report, Error> {
        self.begin(request).await?.result().await
    }

    /// Does something with one session.
    pub async fn act(&self, target: Target, action: Action) -> Result<Report, Error> {
        self.call(Request::Session(target, action)).await
    }

    /// Waits until the daemon has had everything sent so far, if it is still there.
    pub async fn flush(&self) {
        if self.link.lock().await.as_ref().is_some_and(Link::is_open) {
            let _ = self.call(Request::Status).await;
        }
    }

    /// Waits until the daemon closes the connection.
    pub async fn disconnected(&self) {
        if let Some(link) = &*self.link.lock().await {
            link.closed().await;
        }
    }
}
