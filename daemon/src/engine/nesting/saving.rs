//! Turns the nested shells into their record for a checkpoint, and back.

use super::awareness::Awareness;
use super::delivery::Delivery;
use super::{Candidate, Fallback, NestedShell, Nesting};
use crate::saved::{Bytes, v2 as saved};

impl Nesting {
    pub fn save(&self) -> saved::Nesting<'_> {
        let shells = self.shells.iter().map(|shell| saved::NestedShell {
            opener: shell.opener.as_deref().map(Into::into),
            replaces: shell.replaces_outer,
            outer_directory: Bytes::of_path(&shell.outer_directory),
            process: shell.process,
            secret: shell.secret.as_str().into(),
            dialect: shell.dialect,
        });
        let candidate = self.candidate.as_ref().map(|candidate| saved::Candidate {
            brief: candidate.brief.as_str().into(),
            ends_in_launcher: candidate.ends_in_launcher,
            ends_in_exec: candidate.ends_in_exec,
            has_opened_shell: candidate.has_opened_shell,
        });
        saved::Nesting {
            shells: shells.collect(),
            candidate,
            delivery: self.delivery.as_deref().map(Delivery::save),
            test_failed: self.test_failed,
            has_new_output: self.has_new_output,
            prompt_owner: self.prompt_owner,
            awareness: self.awareness.save(),
            local: saved::LocalShells {
                instances: self.shells.iter().map(|shell| shell.instance).collect(),
                first_prompt: self.first_prompt,
                adopting: self.adopting,
                adopted: self.adopted,
            },
            fallback: self.fallback.save(),
        }
    }

    pub fn restore(saved: saved::Nesting) -> Self {
        let saved::LocalShells { instances, first_prompt, adopting, adopted } = saved.local;
        let mut instances = instances.into_iter();
        let shells = saved.shells.into_iter().map(|shell| NestedShell {
            opener: shell.opener.map(Into::into),
            replaces_outer: shell.replaces,
            outer_directory: shell.outer_directory.into_path(),
            process: shell.process,
            instance: instances.next().flatten(),
            secret: shell.secret.into(),
            dialect: shell.dialect,
        });
        let candidate = saved.candidate.map(|candidate| Candidate {
            brief: candidate.brief.into(),
            ends_in_launcher: candidate.ends_in_launcher,
            ends_in_exec: candidate.ends_in_exec,
            has_opened_shell: candidate.has_opened_shell,
        });
        Self {
            shells: shells.collect(),
            candidate,
            spare_secret: None,
            delivery: saved.delivery.map(Delivery::restore).map(Box::new),
            test_failed: saved.test_failed,
            has_new_output: saved.has_new_output,
            prompt_owner: saved.prompt_owner,
            first_prompt,
            adopting,
            adopted,
            awareness: Awareness::restore(saved.awareness),
            fallback: Fallback::restore(saved.fallback),
        }
    }
}
