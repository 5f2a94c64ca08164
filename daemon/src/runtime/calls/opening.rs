//! Finds the session that a call is for, and creates or resumes it if need be.

use cleat_proto::config::Config;
use cleat_proto::{
    Action, Refusal, Report, Role, SessionId, SessionName, Start, State, Target, Timeout, field,
};

use crate::engine::MAY_BE_DONE;
use crate::os::launch::LaunchSpec;
use crate::runtime::calls::{Call, TAKEN_OVER, inside_itself, internal_fault, refusal};
use crate::runtime::registry::{Found, SessionEntry, default_name};
use crate::runtime::task::{self, Message, SessionSpec};
use crate::store::{Folder, Resumption};

impl Call {
    pub(super) fn folder(&self, name: &SessionName) -> Folder {
        Folder::of(&self.daemon.paths, self.client.project.as_ref(), name)
    }

    pub(super) fn settings(&self, start: Start) -> Result<(Config, SessionSpec), Refusal> {
        let config = self.daemon.config().map_err(refusal)?;
        let asked_shell = start.shell.as_ref().map(|shell| shell.to_string_lossy().into());
        let launch =
            LaunchSpec::new(&self.client, start, config.shell.as_deref()).map_err(refusal)?;
        Ok((config, SessionSpec { launch, asked_shell, exports: Vec::new() }))
    }

    /// How the session `name` would resume for `target`. A default resumes only for a client in the
    /// directory that it was created from.
    fn resumption(&self, target: &Target, name: &SessionName) -> Option<Resumption> {
        let is_named = *target != Target::Default || self.client.pinned.is_some();
        let fits = |found: &Resumption| {
            is_named || found.origin == self.client.directory.to_string_lossy()
        };
        self.folder(name).resumption().filter(fits)
    }

    /// Where `target` leads. Of the defaults that can resume, it is the client's own, or else the
    /// one that was used last.
    pub(super) fn find(&self, target: &Target) -> Result<Found, Refusal> {
        let registry = self.daemon.registry.borrow();
        let found = registry.find(&self.client, target)?;
        if matches!(found, Found::Live(_))
            || *target != Target::Default
            || self.client.pinned.is_some()
        {
            return Ok(found);
        }
        let names = (1..).filter_map(default_name).take_while(|name| self.folder(name).exists());
        let dormant = names.filter(|name| {
            matches!(registry.named(&self.client, name), Found::Missing(_))
                && self.resumption(target, name).is_some()
        });
        let rank = |name: &SessionName| {
            let holder = self.resumption(target, name).and_then(|found| found.holder);
            (holder == Some(self.client.id), self.folder(name).last_used())
        };
        Ok(dormant.max_by_key(rank).map_or(found, Found::Missing))
    }

    /// Creates a session, which goes on from the `resumed` one if that is given.
    fn create(
        &self,
        name: SessionName,
        (config, mut spec): (Config, SessionSpec),
        resumed: Option<Resumption>,
    ) -> Result<SessionId, Refusal> {
        if self.daemon.registry.borrow().all().count() >= config.max_sessions.get() {
            return Err(Refusal::Full(format!(
                "{} sessions are open, which is the limit. Close one, or raise max_sessions in {}.",
                config.max_sessions,
                self.daemon.paths.config.display()
            )));
        }
        spec.launch.link_agent(&self.daemon.paths);
        task::start(self, name, &config, spec, resumed).map_err(|error| {
            Refusal::Full(format!(
                "Cannot open a session: {error}. Close some, or raise the daemon's `ulimit -n`."
            ))
        })
    }

    fn resume(&self, name: SessionName, resumption: Resumption) -> Result<SessionId, Refusal> {
        let Resumption { shell, skip_rc, size, .. } = resumption.clone();
        let start = Start { shell: shell.map(Into::into), skip_rc, size, ..Start::default() };
        // The shell that it had may no longer be installed.
        let settings = self
            .settings(start.clone())
            .or_else(|_| self.settings(Start { shell: None, ..start }))?;
        self.create(name, settings, Some(resumption))
    }

    /// Refuses a write that may have been done in a session which has since ended.
    fn check_retry(&self, target: &Target) -> Result<(), Refusal> {
        let registry = self.daemon.registry.borrow();
        match self.replies.retry {
            Some(retry) if registry.has_ended_since(&self.client, target, retry.sent) => {
                Err(Refusal::Other(MAY_BE_DONE.into()))
            }
            _ => Ok(()),
        }
    }

    /// The session for `action`.
    pub(super) fn session(
        &self,
        target: &Target,
        action: &Action,
    ) -> Result<SessionEntry, Refusal> {
        let registry = &self.daemon.registry;
        let creates = matches!(action, Action::Run(_) | Action::Stream { .. } | Action::Watch(_));
        let writes = match action {
            Action::Run(_)
            | Action::Stream { .. }
            | Action::SendKeys(_)
            | Action::Resize(_)
            | Action::Restart(_) => true,
            Action::Interrupt { .. } | Action::Close => self.client.role == Role::Agent,
            _ => false,
        };
        if writes {
            self.check_retry(target)?;
        }
        let id = match self.find(target)? {
            Found::Live(id) => id,
            Found::Missing(name) if let Some(resumption) = self.resumption(target, &name) => {
                self.resume(name, resumption)?
            }
            Found::Missing(name) if creates || *target == Target::Default => {
                self.create(name, self.settings(Start::default())?, None)?
            }
            Found::Missing(name) => {
                let elsewhere =
                    self.only_session_named(&name).filter(|_| matches!(action, Action::Attach(_)));
                elsewhere.ok_or_else(|| registry.borrow().unknown(&self.client, name))?
            }
        };
        let shows_output = matches!(
            action,
            Action::Stream { .. } | Action::Attach(_) | Action::Log { follow: true, .. }
        );
        if shows_output
            && self.client.inside.is_some_and(|inside| registry.borrow().reaches(inside, id))
        {
            return Err(inside_itself(id));
        }
        // A retry may have been done already, and must not be told otherwise.
        if writes && self.replies.retry.is_none() && registry.borrow().is_taken_over(id) {
            return Err(Refusal::Other(TAKEN_OVER.into()));
        }
        self.enter(id)
    }

    fn only_session_named(&self, name: &SessionName) -> Option<SessionId> {
        let registry = self.daemon.registry.borrow();
        let mut ids = registry
            .all()
            .filter(|entry| entry.name == *name && entry.is_visible_to(&self.client))
            .map(|entry| entry.id);
        ids.next().filter(|_| ids.next().is_none())
    }

    fn enter(&self, id: SessionId) -> Result<SessionEntry, Refusal> {
        let entered = self.daemon.registry.borrow_mut().enter(&self.client, id);
        let (entry, taken_from) = entered.ok_or_else(internal_fault)?;
        if let Some(predecessor) = taken_from {
            self.daemon.save();
            if let Some(predecessor) = predecessor {
                entry.handle.send(Message::Inherit { heir: self.client.id, predecessor });
            }
        }
        Ok(entry)
    }

    /// Carries out `start_session`.
    pub(super) async fn start(
        &self,
        target: &Target,
        start: Start,
        timeout: Timeout,
    ) -> Result<(SessionId, Report), Refusal> {
        let Target::Name(name) = target else {
            return Err(Refusal::Other("`session` must be a new name.".into()));
        };
        let own = self
            .daemon
            .registry
            .borrow()
            .all()
            .find(|entry| entry.creation == self.id())
            .map(|entry| entry.id);
        let id = match own {
            Some(id) => id,
            None => {
                self.check_retry(target)?;
                // A bad argument must not cost the session that this one would replace.
                let settings = self.settings(start)?;
                self.make_way(target, name).await?;
                self.create(name.clone(), settings, None)?
            }
        };
        let entry = self.enter(id)?;
        let started = self.await_start(&entry, timeout).await;
        if started.is_err() {
            let _ = entry.handle.request(Message::Close).await;
        }
        Ok((id, started?))
    }

    /// Frees a name whose program has exited, and refuses one that is in use.
    async fn make_way(&self, target: &Target, name: &SessionName) -> Result<(), Refusal> {
        if let Found::Live(id) = self.find(target)? {
            let old = self.describe(0, |entry| entry.id == id).await;
            if old.iter().all(|old| field!(old, State) == Some(&State::Exited)) {
                let _ = self.enter(id)?.handle.request(Message::Close).await;
            }
        }
        match self.find(target)? {
            Found::Missing(_) => Ok(()),
            Found::Live(_) => Err(Refusal::Other(format!(
                "Session {name} is open already. Restart it, close it, or choose another name."
            ))),
        }
    }
}
