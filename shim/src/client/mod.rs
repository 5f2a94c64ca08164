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
        "cleatd and its shells ended during the call, which may or may not have run; the next \
         call starts it again"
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

    /// Starts a call, and a daemon if none runs. Dropping the call cancels it.
    pub async fn begin(&self, request: Request) -> Result<Call, Error> {
        self.deliver(request, true).await
    }

    /// A daemon can have stopped without the link knowing yet, and then the next one gets the call.
    async fn deliver(&self, request: Request, may_start: bool) -> Result<Call, Error> {
        let sequence = self.last_sequence.fetch_add(1, Ordering::Relaxed) + 1;
        for _ in 0..connect::ATTEMPTS {
            let mut slot = self.link.lock().await;
            let link = match slot.take().filter(Link::is_open) {
                Some(link) => slot.insert(link),
                None => slot.insert(self.connect(may_start).await?),
            };
            let (daemon, needed) = (&link.daemon, request.protocol());
            if daemon.protocol < needed {
                let error = Error::TooOld {
                    version: daemon.version.clone(),
                    daemon: daemon.protocol,
                    needed,
                };
                // The next call then sees whether the remedy has been applied.
                *slot = None;
                return Err(error);
            }
            let delivered = link.call(sequence, request.clone());
            drop(slot);
            if let Some(call) = delivered.await {
                return Ok(call);
            }
        }
        Err(Error::Start("it stops before it takes a call".into()))
    }

    async fn connect(&self, may_start: bool) -> Result<Link, Error> {
        let connection = match may_start {
            true => connect::starting_if_needed(&self.paths).await?,
            false => connect::to_running(&self.paths).await?,
        };
        Ok(Link::open(connection, self.paths.clone(), self.identity.clone()))
    }

    /// Makes a call and waits for its result.
    pub async fn call(&self, request: Request) -> Result<Report, Error> {
        self.begin(request).await?.result().await
    }

    /// As [`Client::call`], but it starts no daemon.
    pub async fn call_if_running(&self, request: Request) -> Result<Report, Error> {
        self.deliver(request, false).await?.result().await
    }

    /// Does something with one session.
    pub async fn act(&self, target: Target, action: Action) -> Result<Report, Error> {
        self.call(Request::Session(target, action)).await
    }

    /// Waits until the daemon has had everything sent so far, if it is still there.
    pub async fn flush(&self) {
        if self.link.lock().await.as_ref().is_some_and(Link::is_open) {
            let _ = self.call_if_running(Request::Status).await;
        }
    }

    /// Waits until the daemon closes the connection.
    pub async fn disconnected(&self) {
        if let Some(link) = &*self.link.lock().await {
            link.closed().await;
        }
    }
}
