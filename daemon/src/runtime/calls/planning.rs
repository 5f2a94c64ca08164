//! Works out how a new session would start. That reads the config, the history folders and the
//! client's `PATH`, any of which may be on a hung mount, so it runs on another thread.

use std::path::PathBuf;
use std::sync::Arc;

use cleat_proto::config::{Config, Protection};
use cleat_proto::paths::Paths;
use cleat_proto::v2::{ProcessLimits, Refusal, Sandbox, Start};
use cleat_proto::{Identity, SessionName};

use super::CallContext;
use super::confinement::permits;
use crate::os::environment::exports;
use crate::os::launch::{LaunchSpec, Script};
use crate::os::sandbox::Confinement;
use crate::runtime::registry::default_name;
use crate::runtime::snapshot::Snapshot;
use crate::runtime::task::{NewSession, SessionSpec};
use crate::runtime::{offload, refusals};
use crate::store::{Folder, Resumption};

/// What the other thread needs to know.
#[derive(Clone)]
pub struct Planner {
    paths: Paths,
    /// The daemon's own program.
    program: PathBuf,
    sandbox: Option<Arc<Sandbox>>,
    client: Arc<Identity>,
    limits: Arc<ProcessLimits>,
}

/// Runs `work` on another thread.
pub async fn plan<T: Send + 'static>(
    context: &CallContext,
    work: impl FnOnce(&Planner) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    plan_for(context, context.client.clone(), work).await
}

/// The same on behalf of any `client`.
pub async fn plan_for<T: Send + 'static>(
    context: &CallContext,
    client: Arc<Identity>,
    work: impl FnOnce(&Planner) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let limits = context.limits.clone();
    let (daemon, is_own) = (&context.daemon, client.id == context.client.id);
    let sandbox = if is_own {
        context.sandbox.clone()
    } else {
        daemon.registry.borrow().sandbox_of(client.id).cloned()
    };
    let planner =
        Planner { paths: daemon.paths.clone(), program: daemon.program(), sandbox, client, limits };
    let paths = "the new session's directory, its program, a folder in PATH, or cleat's own files";
    offload::look_up(paths, move || work(&planner)).await?
}

impl Planner {
    fn folder(&self, name: &SessionName) -> Folder {
        Folder::of(&self.paths, self.client.project.as_ref(), name)
    }

    fn config(&self) -> Result<Config, Refusal> {
        Config::load(&self.paths.config).map_err(refusals::bad_config)
    }

    fn spec(
        &self,
        launch: LaunchSpec,
        asked_shell: Option<String>,
    ) -> Result<SessionSpec, Refusal> {
        let protection = Protection::load(&self.paths.config).map_err(refusals::bad_config)?;
        let mut spec = SessionSpec::new(launch, asked_shell);
        spec.masks_likely_secrets = protection.mask_secrets;
        Ok(spec)
    }

    /// Confines a new session. A copy keeps the sandbox of its `source`, unless the client's is not
    /// as wide as that.
    fn confinement(&self, source: Option<&LaunchSpec>) -> Result<Option<Confinement>, Refusal> {
        let inherited = source.and_then(|it| it.confinement.as_ref()).map(|it| &it.sandbox);
        let own = self.sandbox.as_deref();
        let sandbox = inherited.filter(|_| permits(own, inherited)).or(own).cloned();
        let confine = |sandbox| Confinement::new(sandbox, &self.paths, &self.program);
        sandbox.map(confine).transpose().map_err(refusals::from_error)
    }

    /// The config, and how to launch what `start` asks for, as a copy of any `snapshot`.
    pub fn settings(
        &self,
        start: Start,
        snapshot: Option<Box<Snapshot>>,
    ) -> Result<(Config, SessionSpec), Refusal> {
        let (config, is_copy) = (self.config()?, snapshot.is_some());
        let asked_shell = start.shell.as_ref().map(|shell| shell.to_string_lossy().into());
        let (limits, shell) = ((*self.limits).clone(), config.shell.as_deref());
        let confinement = self.confinement(snapshot.as_ref().map(|it| &*it.launch))?;
        let inheritance = snapshot.map(|snapshot| snapshot.into_inheritance());
        let launch = LaunchSpec::new(&self.client, limits, start, shell, inheritance);
        let mut launch = launch.map_err(refusals::from_error)?;
        launch.link_agent(&self.paths);
        confinement.into_iter().for_each(|confinement| launch.confine(confinement));
        // The hooks set these again after the start-up files, which would undo a virtualenv's PATH.
        let exports = launch.shell.filter(|_| is_copy).map(|shell| {
            exports::report(&launch.environment_for_commands(), Some(launch.umask()), shell)
        });
        let mut spec = self.spec(launch, asked_shell)?;
        spec.exports = exports.unwrap_or_default();
        Ok((config, spec))
    }

    /// A session that does not go on from an earlier one.
    pub fn fresh(
        &self,
        name: SessionName,
        start: Start,
        snapshot: Option<Box<Snapshot>>,
    ) -> Result<NewSession, Refusal> {
        let (config, spec) = self.settings(start, snapshot)?;
        Ok(NewSession { name, config, spec, may_have_past: true, resumes: None, watch_root: None })
    }

    /// A fork that runs `script`, of the session that `snapshot` was taken of.
    pub fn fork(
        &self,
        name: SessionName,
        mut snapshot: Snapshot,
        script: Script,
    ) -> Result<NewSession, Refusal> {
        let (size, watch_root) = (snapshot.size, snapshot.watch_root.take());
        let confinement = self.confinement(Some(&snapshot.launch))?.map(|new| {
            match &snapshot.launch.confinement {
                Some(old) if old.sandbox == new.sandbox => {
                    Confinement { owns_temporary: false, ..old.clone() }
                }
                _ => new,
            }
        });
        let launch = LaunchSpec::fork(snapshot.into_inheritance(), size, script);
        let mut launch = launch.map_err(refusals::from_error)?;
        confinement.into_iter().for_each(|confinement| launch.confine(confinement));
        let spec = self.spec(launch, None)?;
        // Its name is a hash, which an earlier fork is very unlikely to have had.
        let (config, may_have_past) = (self.config()?, self.folder(&name).exists());
        Ok(NewSession { name, config, spec, may_have_past, resumes: None, watch_root })
    }

    /// A session that goes on from an earlier one of its name.
    pub fn resumed(&self, name: SessionName, earlier: Resumption) -> Result<NewSession, Refusal> {
        let start =
            Start::default().rc(!earlier.skip_rc).cols(earlier.size.cols).rows(earlier.size.rows);
        let with_its_shell = start.clone().shell(earlier.shell.clone().map(Into::into));
        let as_before = Self { sandbox: earlier.sandbox.clone().map(Arc::new), ..self.clone() };
        // The shell that it had may no longer be installed.
        let (config, spec) = as_before
            .settings(with_its_shell, None)
            .or_else(|_| as_before.settings(start, None))?;
        let resumes = Some(earlier);
        Ok(NewSession { name, config, spec, may_have_past: true, resumes, watch_root: None })
    }

    /// How the session `name` would resume, if it can. Unless the client `has_named` it, it resumes
    /// only for a client in the directory that it was created from, with the same sandbox.
    pub fn resumption(&self, name: &SessionName, has_named: bool) -> Option<Resumption> {
        let own = self.sandbox.as_deref();
        let fits = |found: &Resumption| match has_named {
            true => permits(own, found.sandbox.as_ref()),
            false => {
                found.origin == self.client.directory.to_string_lossy()
                    && found.sandbox.as_ref() == own
            }
        };
        self.folder(name).resumption().filter(fits)
    }

    /// Of the default shells that can resume and are not `open`, the one that the client held, or
    /// else the one that was used last.
    pub fn default_to_resume(&self, open: &[SessionName]) -> Option<SessionName> {
        let names = (1..).filter_map(default_name).take_while(|name| self.folder(name).exists());
        let ranked = names.filter(|name| !open.contains(name)).filter_map(|name| {
            let was_own = self.resumption(&name, false)?.holder == Some(self.client.id);
            Some(((was_own, self.folder(&name).last_used()), name))
        });
        ranked.max_by_key(|(rank, _)| *rank).map(|(_, name)| name)
    }
}
