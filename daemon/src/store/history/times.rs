//! Notes when a command's output comes, so that it can be replayed with its pauses.

use crate::store::journal::record::Record;

/// Output that comes sooner than this after the last noted time shares that time.
const FINEST_MS: u64 = 20;
/// That interval doubles whenever this many times have been noted, so a command that runs for weeks
/// notes about 70,000.
const TIMES_PER_STEP: u64 = 4096;

/// The times of the running command's output.
#[derive(Debug, Default)]
pub struct Times {
    latest_ms: u64,
    count: u64,
    /// Log offsets, each with its time, that the journal has not been given.
    unrecorded: Vec<(u64, u64)>,
}

impl Times {
    /// The times of a command that starts at `time_ms`.
    pub fn starting_at(time_ms: u64) -> Self {
        Self { latest_ms: time_ms, ..Self::default() }
    }

    /// Notes that the output at `offset` in the log has come at `time_ms`.
    pub fn note(&mut self, offset: u64, time_ms: u64) {
        if time_ms.abs_diff(self.latest_ms) >= FINEST_MS << (self.count / TIMES_PER_STEP) {
            (self.latest_ms, self.count) = (time_ms, self.count + 1);
            self.unrecorded.push((offset, time_ms));
        }
    }

    /// A record of the times that have been noted since the last call.
    pub fn take_record(&mut self) -> Option<Record> {
        (!self.unrecorded.is_empty()).then(|| Record::Times(std::mem::take(&mut self.unrecorded)))
    }
}
