//! One daemon after another. `docs/daemon.md` gives the overview.
//!
//! Each daemon keeps its records current in memory that the next inherits: one here, and some for
//! each session. A restart only makes them exact before it calls `exec`, so the next daemon takes
//! over in the same way after a restart and after a crash.

use std::cell::RefCell;
use std::fs::File;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cleat_proto::ClientId;
use cleat_proto::paths::Paths;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::registry::Registry;
use super::task::{self, Message};
use super::{Daemon, LAST_WRITES};
use crate::os::channel::RunFolder;
use crate::os::fork::SingleThreaded;
use crate::os::kept::{self, InheritedFiles, Kept};
use crate::os::shared_memory::{Cell, SharedMemory};
use crate::os::socket::Claim;
use crate::os::{keeper, keeper_link, ssh_agent};
use crate::saved::v2::{self as saved, Root};
use crate::saved::{Bytes, FORMAT};

const CONFIRMATION: &str = "cleatd can take over";
/// How long a new program may take to say that.
const CHECK_TIME: Duration = Duration::from_secs(5);

/// Which program serves, and how the latest restart went.
#[derive(Clone)]
struct Upgrade {
    /// Where the program is installed.
    installed: PathBuf,
    /// The program that is being handed over to.
    heir: Option<PathBuf>,
    /// The calls that asked for the latest restarts, each with what went wrong if anything did.
    calls: Vec<((ClientId, u64), Option<String>)>,
}

impl Upgrade {
    fn save(&self) -> saved::Upgrade<'_> {
        let calls = self.calls.iter().map(|(call, fault)| ((call.0.0, call.1), fault.clone()));
        saved::Upgrade {
            installed: Bytes::of_path(&self.installed),
            heir: Bytes::of_optional_path(self.heir.as_deref()),
            calls: calls.collect(),
        }
    }

    fn restore(saved: saved::Upgrade) -> Self {
        let calls =
            saved.calls.into_iter().map(|(call, fault)| ((ClientId(call.0), call.1), fault));
        Self {
            installed: saved.installed.into_path(),
            heir: saved.heir.into_optional_path(),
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

fn restore_paths(saved::Paths { state, config, socket, host }: saved::Paths) -> Paths {
    Paths {
        state: state.into_path(),
        config: config.into_path(),
        socket: socket.into_path(),
        host: host.into(),
    }
}

/// What passes from one daemon to the next, apart from the sessions.
pub struct HandoverState {
    pub lineage: u64,
    pub claim: RefCell<Claim>,
    upgrade: RefCell<Upgrade>,
    memory: SharedMemory,
    record: RefCell<Cell>,
    /// The running program, for the keeper to start again.
    program: Kept,
    pub follows_crash: bool,
    /// Whether the daemon before this one left the keeper with the right descriptors.
    found_keeper_current: bool,
}

/// What a daemon starts with.
pub struct Startup {
    pub(super) paths: Paths,
    pub(super) office: HandoverState,
    pub(super) registry: Registry,
    pub(super) inherited: InheritedFiles,
}

/// Answers the check that a daemon makes before it hands over to this program.
pub fn confirm_format(format: u32) -> anyhow::Result<()> {
    ensure!(
        format <= FORMAT,
        "cleat {} is too old for the running daemon's sessions",
        cleat_proto::VERSION
    );
    println!("{CONFIRMATION}");
    Ok(())
}

impl HandoverState {
    fn new(
        lineage: u64,
        claim: Claim,
        upgrade: Upgrade,
        memory: SharedMemory,
        follows_crash: bool,
    ) -> anyhow::Result<Self> {
        let own = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        Ok(Self {
            lineage,
            claim: claim.into(),
            upgrade: upgrade.into(),
            record: memory.cell(0)?.into(),
            memory,
            program: Kept::new(File::open(own)?),
            follows_crash,
            found_keeper_current: true,
        })
    }
}

impl Startup {
    /// The start of a lineage.
    pub fn found(paths: Paths, claim: Claim) -> anyhow::Result<Self> {
        let lineage = getrandom::u64().map_err(std::io::Error::other)?;
        RunFolder::of(&paths, lineage).tidy();
        ssh_agent::tidy(&paths);
        let registry = Registry::after(
            std::fs::read_to_string(paths.of_host("ids")).ok().and_then(|text| text.parse().ok()),
        );
        let upgrade =
            Upgrade { installed: std::env::current_exe()?, heir: None, calls: Vec::new() };
        let memory = SharedMemory::create(1)?;
        memory.cell(0)?.write(&Root {
            paths: save_paths(&paths),
            lineage,
            claim: claim.save(),
            upgrade: upgrade.save(),
            registry: registry.save(),
            is_keeper_current: true,
        })?;
        let office = HandoverState::new(lineage, claim, upgrade, memory, false)?;
        Ok(Self { paths, office, registry, inherited: InheritedFiles::default() })
    }

    /// Goes on from the daemon whose record is at descriptor `root`.
    pub fn take_over(
        root: RawFd,
        mut inherited: InheritedFiles,
        follows_crash: bool,
    ) -> anyhow::Result<Self> {
        let memory = SharedMemory::adopt(inherited.take(root)?);
        let root: Root = memory.cell(0)?.read()?.context("there is no record")?;
        let (mut registry, mut upgrade) =
            (Registry::restore(root.registry), Upgrade::restore(root.upgrade));
        registry.forget_absent();
        match (upgrade.heir.take(), upgrade.calls.last_mut()) {
            (Some(heir), Some(call)) if follows_crash => {
                call.1 = Some(format!("{} ended as it took over", heir.display()));
            }
            (Some(heir), _) if !follows_crash => upgrade.installed = heir,
            _ => {}
        }
        let claim = Claim::restore(root.claim, &mut inherited)?;
        let mut office = HandoverState::new(root.lineage, claim, upgrade, memory, follows_crash)?;
        office.found_keeper_current = root.is_keeper_current;
        Ok(Self { paths: restore_paths(root.paths), office, registry, inherited })
    }

    pub(super) fn ensure_keeper(&self, process: SingleThreaded) -> std::io::Result<()> {
        self.office
            .memory
            .number()
            .map_or(Ok(()), |root| kept::ensure_keeper(&process, root, &self.office.program))
    }
}

impl Daemon {
    /// Brings the daemon's record up to date.
    pub(super) fn save(&self) {
        let HandoverState { lineage, claim, upgrade, record, .. } = &self.office;
        let (claim, upgrade, registry) = (claim.borrow(), upgrade.borrow(), self.registry.borrow());
        let root = Root {
            paths: save_paths(&self.paths),
            lineage: *lineage,
            claim: claim.save(),
            upgrade: upgrade.save(),
            registry: registry.save(),
            is_keeper_current: keeper_link::is_flushed(),
        };
        if let Err(error) = record.borrow_mut().write(&root) {
            tracing::error!(%error, "cannot save the daemon's record");
        }
    }
}

/// Starts a task for each session in the registry.
pub(super) fn restore_sessions(
    daemon: &Rc<Daemon>,
    mut inherited: InheritedFiles,
) -> anyhow::Result<()> {
    let (mut found, follows_crash) = (Vec::new(), daemon.office.follows_crash);
    let entries: Vec<_> = daemon.registry.borrow().all().cloned().collect();
    for entry in entries {
        match task::Records::read(&entry, &mut inherited) {
            Ok(Some(records)) => {
                found.push((entry, records));
                continue;
            }
            // Nothing has been touched yet, and the keeper goes back to the earlier program.
            Err(error) if !follows_crash => {
                return Err(error).context("cannot take a session over");
            }
            Err(error) => tracing::error!(session = %entry.id, %error, "cannot take it over"),
            // Its first checkpoint comes before its first write, so the calls for it can be redone.
            Ok(None) if entry.memory.is_some() => {
                daemon.registry.borrow_mut().remove_unused(entry.id)
            }
            Ok(None) => {}
        }
        daemon.registry.borrow_mut().remove(entry.id);
    }
    if follows_crash {
        tracing::warn!(sessions = found.len(), "taking over after a crash");
    }
    kept::announce_serving(&daemon.office.program);
    if !daemon.office.found_keeper_current {
        kept::resynchronize_keeper();
    }
    daemon.save();
    for (entry, records) in found {
        task::restore(daemon, entry, records, &mut inherited);
    }
    Ok(())
}

/// Refuses a program that could not take over.
async fn check(program: &Path) -> anyhow::Result<()> {
    let mut command = tokio::process::Command::new(program);
    command.arg(format!("--can-resume={FORMAT}")).stdin(Stdio::null()).kill_on_drop(true);
    let output =
        timeout(CHECK_TIME, command.output()).await.ok().context("it does not answer")??;
    if output.stdout.trim_ascii() != CONFIRMATION.as_bytes() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().next().map_or(String::new(), |line| format!(": {line}"));
        bail!("it does not answer as cleatd does ({}){complaint}", output.status);
    }
    Ok(())
}

/// Hands over to `heir` for a client's `call`. It returns only with an error, or for that call's
/// retry, which the next daemon gets.
pub(super) async fn restart(
    daemon: &Daemon,
    heir: &Path,
    call: (ClientId, u64),
) -> anyhow::Result<()> {
    let earlier =
        daemon.office.upgrade.borrow().calls.iter().find(|known| known.0 == call).cloned();
    if let Some((_, fault)) = earlier {
        return fault.map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)));
    }
    let attempt = async {
        check(heir).await?;
        hand_over(daemon, Some((heir, call))).await
    };
    attempt.await.with_context(|| heir.display().to_string())
}

/// Hands over to the installed program, at a signal's request.
pub(super) async fn restart_in_place(daemon: Rc<Daemon>) {
    let installed = daemon.office.upgrade.borrow().installed.clone();
    let call = (ClientId(0), getrandom::u64().unwrap_or_default());
    if let Err(error) = restart(&daemon, &installed, call).await {
        tracing::error!("cannot restart: {error:#}");
    }
}

/// Hands over to `heir`, or else to this same program under a new keeper.
pub(super) async fn hand_over(
    daemon: &Daemon,
    heir: Option<(&Path, (ClientId, u64))>,
) -> anyhow::Result<()> {
    let _alone = daemon.handover.write().await;
    let office = &daemon.office;
    let is_saved = daemon.registry.borrow().all().all(|entry| entry.memory.is_some());
    let root = office.memory.number().filter(|_| is_saved);
    let root = root.context("`ulimit -f` keeps this daemon from saving its sessions")?;

    // Each session stands still for as long as its guard lives.
    let handles = daemon.registry.borrow().handles();
    let settle = async {
        let guards = join_all(handles.iter().map(|handle| handle.request(Message::Freeze))).await;
        let _ = daemon.disk.then(|| ()).await;
        guards
    };
    let _guards = timeout(LAST_WRITES, settle).await.ok().context("the disk has not caught up")?;

    let before = office.upgrade.borrow().clone();
    if let Some((heir, call)) = heir {
        let mut upgrade = office.upgrade.borrow_mut();
        upgrade.heir = Some(heir.into());
        upgrade.calls =
            [&before.calls[before.calls.len().saturating_sub(7)..], &[(call, None)]].concat();
    }
    daemon.save();
    tracing::info!("restarting");
    let error = match heir {
        Some((heir, _)) => kept::exec(heir, root, true),
        None => kept::exec(&keeper::path_of_program(&office.program)?, root, false),
    };
    office.upgrade.replace(before);
    daemon.save();
    Err(error.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::fixtures;

    #[test]
    fn each_released_root_restores_and_saves_to_the_same_value() {
        for (root, expected) in fixtures::roots().into_iter().zip(fixtures::roots()) {
            assert_eq!(save_paths(&restore_paths(root.paths)), expected.paths);
            assert_eq!(Upgrade::restore(root.upgrade).save(), expected.upgrade);
            assert_eq!(Registry::restore(root.registry).save(), expected.registry);
        }
    }
}
