//! How a command ended, in a form that can be kept apart from the transcript.

use std::path::PathBuf;

use cleat_proto::Recovery;
use nix::sys::signal::Signal;

use super::transcript::Entry;
use crate::saved::{Bytes, v2 as saved};

/// All that a result says about a command that has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// Its number, its status and where its output is.
    pub entry: Entry,
    pub details: Details,
}

/// What is unusual about a command's end. Most commands have none of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    /// How long it ran, if that was a second or more.
    pub duration_ms: Option<u64>,
    /// The shell's directory, if the command changed it.
    pub directory: Option<PathBuf>,
    /// How many end marks without the shell's secret it printed.
    pub forged_marks: u64,
    /// The step of a recovery that stopped it.
    pub recovered: Option<Recovery>,
    /// The statuses in its last pipeline, if that hid a failure.
    pub pipeline: Option<Vec<i32>>,
    /// The command that opened the nested shell in which it ran.
    pub inside: Option<String>,
    /// The signal that its status stands for, unless cleat sent that.
    pub signal: Option<Signal>,
}

impl Outcome {
    pub fn save(&self) -> saved::Outcome<'_> {
        let Entry { id, ref range, status, cols } = self.entry;
        saved::Outcome(id, (range.start, range.end), status, cols, self.details.save())
    }

    pub fn restore(
        saved::Outcome(id, (start, end), status, cols, details): saved::Outcome,
    ) -> Self {
        let entry = Entry { id, range: start..end, status, cols };
        Self { entry, details: Details::restore(details) }
    }
}

impl Details {
    pub fn save(&self) -> Option<Box<saved::Details<'_>>> {
        (*self != Self::default()).then(|| {
            Box::new(saved::Details {
                duration_ms: self.duration_ms,
                directory: Bytes::of_optional_path(self.directory.as_deref()),
                forged_marks: self.forged_marks,
                recovered: self.recovered,
                pipeline: self.pipeline.as_deref().map(Into::into),
                inside: self.inside.as_deref().map(Into::into),
                signal: self.signal.map(|signal| signal as i32),
            })
        })
    }

    pub fn restore(saved: Option<Box<saved::Details>>) -> Self {
        saved.map_or_else(Self::default, |saved| Self {
            duration_ms: saved.duration_ms,
            directory: saved.directory.into_optional_path(),
            forged_marks: saved.forged_marks,
            recovered: saved.recovered,
            pipeline: saved.pipeline.map(Into::into),
            inside: saved.inside.map(Into::into),
            signal: saved.signal.and_then(|number| number.try_into().ok()),
        })
    }
}
