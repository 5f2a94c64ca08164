//! A connection to the daemon, over which any number of calls can be open at once.
//!
//! - `connect` reaches a daemon, and starts one if need be.
//! - `calls` keeps the open calls, and `link` carries them, from one daemon to its successor.
//! - `upgrade` moves an older daemon to the installed program.
//! - `v1` is the interface of the first release. New code uses [`Client::invoke`].

mod calls;
mod connect;
mod identity;
mod link;
mod upgrade;
mod v1;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use cleat_proto::paths::{PathError, Paths};
use cleat_proto::{Identity, Refusal, Request, Role, SessionName, VERSION, v2};
use tokio::sync::Mutex;

use self::calls::Question;
pub(crate) use self::calls::Update;
use self::connect::Peer;
pub use self::connect::installed;
pub use self::identity::project_around;
pub(crate) use self::link::Invocation;
use self::link::Link;
pub use self::v1::{Call, Event};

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
    /// The socket is there, but the daemon cannot be reached, is silent or cannot be understood.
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

/// The error for a refusal of protocol 2.
fn refused(refusal: v2::Refusal) -> Error {
    Error::Refused(match refusal {
        v2::Refusal::Unsupported(text) => Refusal::Other(format!(
            "{text} This cleat is {VERSION}; install its cleatd, and run `cleatctl daemon restart`."
        )),
        other => other.into(),
    })
}

/// How the latest try to connect went.
#[derive(Default)]
enum Contact {
    #[default]
    None,
    Linked(Link),
    /// The daemon had not answered by then.
    Silent(Instant),
}

/// A client of the daemon. It connects on its first call, and again if the daemon has gone.
pub struct Client {
    paths: Paths,
    identity: Identity,
    contact: Mutex<Contact>,
    upgrade: Mutex<Option<upgrade::Attempt>>,
    last_sequence: AtomicU64,
    /// The lock file of the daemon that was last reached. If it has been unlinked by the next
    /// connection, the state folder was deleted.
    daemon_lock: Mutex<Option<File>>,
    found_state_deleted: AtomicBool,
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
            contact: Mutex::default(),
            upgrade: Mutex::default(),
            last_sequence: AtomicU64::new(0),
            daemon_lock: Mutex::default(),
            found_state_deleted: AtomicBool::new(false),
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

    /// Makes a call and waits for its result. It starts a daemon if none runs, and upgrades one
    /// that is older than this client.
    pub async fn invoke(&self, call: impl Into<v2::Call>) -> Result<v2::Report, Error> {
        self.start(call).await?.result().await
    }

    /// The same for a client that may be confined to a `sandbox`.
    pub(crate) async fn invoke_within(
        &self,
        sandbox: Option<&v2::Sandbox>,
        call: impl Into<v2::Call>,
    ) -> Result<v2::Report, Error> {
        self.start_within(sandbox, call).await?.result().await
    }

    /// As [`Client::invoke_within`], but it returns once the call has been sent.
    pub(crate) async fn start_within(
        &self,
        sandbox: Option<&v2::Sandbox>,
        call: impl Into<v2::Call>,
    ) -> Result<Invocation, Error> {
        self.ask(Question::V2(call.into(), sandbox.cloned().map(Box::new))).await
    }

    /// As [`Client::invoke`], but it returns once the call has been sent.
    pub(crate) async fn start(&self, call: impl Into<v2::Call>) -> Result<Invocation, Error> {
        self.start_within(None, call).await
    }

    /// As [`Client::start`], but it neither starts nor upgrades a daemon.
    pub(crate) async fn start_if_running(
        &self,
        call: impl Into<v2::Call>,
    ) -> Result<Invocation, Error> {
        self.deliver(Question::V2(call.into(), None), false).await
    }

    async fn ask(&self, question: Question) -> Result<Invocation, Error> {
        let daemon = self.link(true).await?.daemon();
        if upgrade::is_older(&daemon) {
            self.upgrade(daemon, question.protocol()).await?;
        }
        self.deliver(question, true).await
    }

    /// The name of the fork that `call` starts, if it starts one.
    pub(crate) fn fork_name(&self, call: &Invocation) -> SessionName {
        SessionName::of_fork(self.identity.id, call.sequence())
    }

    /// The pipe from which the command of `call` reads, if the call asks for that.
    pub(crate) fn stdin_pipe(&self, call: &Invocation) -> PathBuf {
        self.paths.stdin_pipe(self.identity.id, call.sequence())
    }

    /// The status of a running daemon of any age. It neither starts nor upgrades one.
    pub(crate) async fn status(&self) -> Result<v2::Report, Error> {
        self.deliver(Question::V1(Request::Status), false).await?.result().await
    }

    /// Sends a call. A daemon can have stopped without the link knowing yet, and then the next one
    /// gets it.
    async fn deliver(&self, question: Question, may_start: bool) -> Result<Invocation, Error> {
        for _ in 0..connect::ATTEMPTS {
            let link = self.link(may_start).await?;
            let (Peer { protocol, version, .. }, needed) = (link.daemon(), question.protocol());
            if protocol < needed {
                return Err(Error::TooOld { version, daemon: protocol, needed });
            }
            if let Some(call) = link.call(&self.last_sequence, question.clone()).await? {
                return Ok(call);
            }
        }
        Err(Error::Start("it stops before it takes a call".into()))
    }

    /// The open link, or else a new one.
    async fn link(&self, may_start: bool) -> Result<Link, Error> {
        let asked = Instant::now();
        let mut contact = self.contact.lock().await;
        match &*contact {
            Contact::Linked(link) if link.is_open() => return Ok(link.clone()),
            // Calls that have waited for the same try share its outcome, and do not each wait anew.
            Contact::Silent(at) if *at > asked => return Err(connect::silence(&self.paths, false)),
            _ => {}
        }
        let connection = match may_start {
            true => connect::starting_if_needed(&self.paths).await,
            false => connect::to_running(&self.paths).await,
        };
        if connection.as_ref().is_err_and(connect::is_silence) {
            *contact = Contact::Silent(Instant::now());
        }
        let link = Link::open(connection?, self.paths.clone(), self.identity.clone());
        *contact = Contact::Linked(link.clone());
        let lock = File::open(self.paths.of_host("lock")).ok();
        let earlier = std::mem::replace(&mut *self.daemon_lock.lock().await, lock);
        if earlier.is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() == 0)) {
            self.found_state_deleted.store(true, Ordering::Relaxed);
        }
        Ok(link)
    }

    /// A notice, once, if the state folder was deleted between two connections. The daemon that
    /// ended then could tell only the clients that were connected.
    pub(crate) fn take_loss_notice(&self) -> Option<String> {
        self.found_state_deleted.swap(false, Ordering::Relaxed).then(|| {
            "cleat's state folder was deleted, with all earlier sessions and their history.".into()
        })
    }

    async fn open_link(&self) -> Option<Link> {
        match &*self.contact.lock().await {
            Contact::Linked(link) if link.is_open() => Some(link.clone()),
            _ => None,
        }
    }

    /// Waits until the daemon has had everything sent so far, if it is still there.
    pub async fn flush(&self) {
        if self.open_link().await.is_some() {
            let _ = self.status().await;
        }
    }

    /// Waits until the daemon closes the connection.
    pub async fn disconnected(&self) {
        if let Some(link) = self.open_link().await {
            link.closed().await;
        }
    }
}
