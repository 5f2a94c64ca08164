//! Gives a command its secrets, keeps the session's masks current, and forgets commands.

use std::sync::Arc;

use cleat_proto::v2::Refusal;

use super::SessionTask;
use crate::engine::Masks;
use crate::os::clock;
use crate::os::environment::{exports, secrets};
use crate::os::update_pipe::UpdatePipe;

impl SessionTask {
    /// Puts the pending command's secrets where the shell reads them, and says whether it has any.
    pub(super) fn offer_secrets(&mut self) -> bool {
        let names = self.session.pending_secrets();
        let Some(shell) = self.shell.as_mut().filter(|_| !names.is_empty()) else { return false };
        let registry = self.daemon.registry.borrow();
        let value = |name| registry.secrets.get(&registry.get(self.id)?.project, name).cloned();
        let values: Vec<_> = names.iter().filter_map(|it| Some((it.clone(), value(it)?))).collect();
        shell.secrets = None;
        let stem = self.daemon.run_folder.stem(self.id);
        match UpdatePipe::create(&stem, "secrets", secrets::for_hooks(&values)) {
            Ok(pipe) => shell.secrets = Some(pipe),
            Err(error) => {
                self.session.notify(format!("The command did not get its secrets: {error}."))
            }
        }
        shell.secrets.is_some()
    }

    /// Has the engine mask the daemon's secrets, and with `mask_secrets` the session's likely ones.
    /// Says whether that is a change.
    pub(super) fn update_masks(&mut self) -> bool {
        let mut masks = self.daemon.masks.borrow().clone();
        let mut values = self.daemon.registry.borrow().secrets.all();
        if self.spec.masks_likely_secrets {
            let (launch, kind) = (&self.spec.launch, self.spec.exports_kind);
            let exported =
                kind.or(launch.shell).map(|it| exports::environment(&self.spec.exports, it));
            let likely = exported.iter().chain([launch.environment()]).flat_map(secrets::likely);
            let is_new = |(_, value): &(String, String)| values.iter().all(|it| it.1 != *value);
            values.extend(likely.filter(is_new).collect::<Vec<_>>());
        }
        if self.masked.as_ref() == Some(&values) {
            return false;
        } else if self.spec.masks_likely_secrets {
            match Masks::new(&values, true) {
                Ok(own) => masks = Arc::new(own),
                Err(error) => self.session.notify(format!("mask_secrets has failed: {error}.")),
            }
        }
        self.daemon.has_had_masks.update(|had| had || !masks.is_empty());
        self.session.set_masks(masks);
        self.masked = Some(values);
        true
    }

    /// Removes the command with this `id`, or else all, from the history and the screen.
    pub(super) async fn forget(&mut self, id: Option<u64>) -> Result<(), Refusal> {
        if let Some(id) = id.filter(|&id| id > self.session.last_id()) {
            return Err(format!("The session has no command {id}.").into());
        }
        self.flush();
        let outcome = self.history.forget(id).await;
        self.session.forget(clock::now(), id);
        self.carry_out_effects().await;
        self.save_screen(0);
        // The store has changed the `resume` file, which is therefore written again.
        self.resumption = None;
        self.flush();
        Ok(outcome?)
    }
}
