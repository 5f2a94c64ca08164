//! Turns a session into its record for a checkpoint, and back.

use cleat_shell_integration::{ScanState, Scanner};

use super::*;
use crate::saved::{Bytes, v2 as saved};

impl Session {
    /// The session's record. It holds no calls, since their clients make them again.
    pub fn save(&self) -> saved::Session<'_> {
        let recent = self.recent.range(self.recent.len().saturating_sub(2)..);
        saved::Session {
            setup: self.setup.save(),
            shell: self.shell,
            phase: self.phase.save(),
            directory: Bytes::of_path(&self.directory),
            has_jobs: self.has_jobs,
            last_status: self.last_status,
            ended: self.ended.nanoseconds(),
            next_id: self.next_id,
            scanners: self.scanners.iter().map(save_scanner).collect(),
            framer: self.framer.save(),
            terminal: self.terminal.size(),
            transcript: self.transcript.save(),
            held: self.held[..].into(),
            typing: self.typing.save(),
            aside: self.aside.save(),
            pending: self.pending.as_ref().map(Pending::save),
            running: self.running.as_ref().map(Command::save),
            recent: recent.map(Recent::save).collect(),
            ladder: self.ladder.map(Ladder::save),
            nesting: self.nesting.save(),
            readers: self.readers.save(),
            writes: self.writes.save(),
            is_resumed: self.is_resumed,
            last_call: self.last_call.nanoseconds(),
            now: self.now.nanoseconds(),
            pace: self.pace.save(),
            typist: self.typist,
        }
    }

    /// The session in a record, unless that is damaged. [`Session::restore`] completes it.
    pub fn from_saved(saved: saved::Session) -> Option<Self> {
        let (now, setup) = (Moment::from_nanoseconds(saved.now), Setup::restore(saved.setup));
        Some(Self {
            shell: saved.shell,
            phase: Phase::restore(saved.phase),
            directory: saved.directory.into_path(),
            has_jobs: saved.has_jobs,
            last_status: saved.last_status,
            ended: Moment::from_nanoseconds(saved.ended),
            next_id: saved.next_id,
            scanners: saved.scanners.iter().map(restore_scanner).collect::<Option<_>>()?,
            framer: Framer::restore(saved.framer),
            terminal: Terminal::new(saved.terminal),
            transcript: Transcript::restore(saved.transcript),
            held: saved.held.into_vec(),
            typing: Typing::restore(saved.typing),
            aside: Aside::restore(saved.aside),
            pending: saved.pending.map(Pending::restore),
            running: saved.running.map(Command::restore),
            recent: saved.recent.into_iter().map(Recent::restore).collect(),
            ladder: saved.ladder.map(Ladder::restore),
            nesting: Nesting::restore(saved.nesting),
            readers: Readers::restore(saved.readers),
            writes: WriteLog::restore(saved.writes),
            is_resumed: saved.is_resumed,
            last_call: Moment::from_nanoseconds(saved.last_call),
            pace: Pace::restore(saved.pace),
            typist: saved.typist,
            ..Self::new(now, setup, Past::default())
        })
    }
}

fn save_scanner(scanner: &Scanner) -> saved::Scanner<'_> {
    let (header, state) = scanner.save();
    let state = match state {
        ScanState::Outside => saved::ScannerState::Outside,
        ScanState::Header(held) => saved::ScannerState::Header(held.into()),
        ScanState::Fields { kind, fields } => {
            saved::ScannerState::Fields { kind, fields: fields.into() }
        }
    };
    saved::Scanner { header: header.into(), state }
}

fn restore_scanner(saved: &saved::Scanner) -> Option<Scanner> {
    let state = match &saved.state {
        saved::ScannerState::Outside => ScanState::Outside,
        saved::ScannerState::Header(held) => ScanState::Header(held),
        saved::ScannerState::Fields { kind, fields } => ScanState::Fields { kind: *kind, fields },
    };
    Scanner::restore(&saved.header, state)
}

impl Phase {
    fn save(self) -> saved::Phase {
        match self {
            Self::Absent => saved::Phase::Absent,
            Self::Starting => saved::Phase::Starting,
            Self::Busy => saved::Phase::Busy,
            Self::Hooks => saved::Phase::Hooks,
            Self::Exited => saved::Phase::Exited,
            Self::Prompt { editor_open, drawn } => saved::Phase::Prompt { editor_open, drawn },
        }
    }

    fn restore(saved: saved::Phase) -> Self {
        match saved {
            saved::Phase::Absent => Self::Absent,
            saved::Phase::Starting => Self::Starting,
            saved::Phase::Busy => Self::Busy,
            saved::Phase::Hooks => Self::Hooks,
            saved::Phase::Exited => Self::Exited,
            saved::Phase::Prompt { editor_open, drawn } => Self::Prompt { editor_open, drawn },
        }
    }
}

impl Setup {
    fn save(&self) -> saved::Setup<'_> {
        saved::Setup {
            directory: Bytes::of_path(&self.directory),
            size: self.size,
            program: self.program.as_deref().map(Into::into),
            creator: self.creator,
            launchers: self.launchers.save(),
            attach_command: self.attach_command.as_str().into(),
        }
    }

    fn restore(saved: saved::Setup) -> Self {
        Self {
            directory: saved.directory.into_path(),
            size: saved.size,
            program: saved.program.map(Into::into),
            creator: saved.creator,
            launchers: Launchers::restore(saved.launchers),
            attach_command: saved.attach_command.into(),
        }
    }
}

impl Command {
    fn save(&self) -> crate::saved::v1::Command<'_> {
        crate::saved::v1::Command {
            id: self.id,
            brief: self.brief.as_str().into(),
            by: self.by,
            started: self.started.nanoseconds(),
            directory: Bytes::of_path(&self.directory),
            inside: self.inside.as_deref().map(Into::into),
            keeps_input: self.keeps_input,
            output_ended: self.output_ended,
            forged_marks: self.forged_marks,
            recover_at: self.recover_at.map(Moment::nanoseconds),
            ends_in_launcher: self.ends_in_launcher,
            opened_shell: self.opened_shell,
            pipeline: self.pipeline[..].into(),
        }
    }

    fn restore(saved: crate::saved::v1::Command) -> Self {
        Self {
            id: saved.id,
            brief: saved.brief.into(),
            by: saved.by,
            started: Moment::from_nanoseconds(saved.started),
            directory: saved.directory.into_path(),
            inside: saved.inside.map(Into::into),
            keeps_input: saved.keeps_input,
            output_ended: saved.output_ended,
            forged_marks: saved.forged_marks,
            recover_at: saved.recover_at.map(Moment::from_nanoseconds),
            ends_in_launcher: saved.ends_in_launcher,
            opened_shell: saved.opened_shell,
            pipeline: saved.pipeline.into(),
        }
    }
}

impl Recent {
    fn save(&self) -> saved::Recent<'_> {
        saved::Recent {
            id: self.id,
            brief: self.brief.as_str().into(),
            details: self.details.save(),
        }
    }

    fn restore(saved::Recent { id, brief, details }: saved::Recent) -> Self {
        Self { id, brief: brief.into(), details: Details::restore(details) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::fixtures;

    #[test]
    fn each_released_session_restores_and_saves_to_the_same_value() {
        let records = || fixtures::checkpoints().into_iter().map(saved::Checkpoint::from);
        for (record, expected) in records().zip(records()) {
            assert_eq!(Session::from_saved(record.session).unwrap().save(), expected.session);
        }
    }
}
