//! Reads from a journal when a command's output came.

use std::io;
use std::ops::ControlFlow;

use super::journal::Journal;
use super::journal::record::Record;

/// What replaying a command takes, besides its output. Times are milliseconds since 1970.
#[derive(Debug, Default)]
pub struct Timing {
    pub command: String,
    /// The terminal's height, if that was recorded.
    pub rows: Option<u16>,
    pub started_ms: u64,
    /// Offsets in the log, in order, each with the time of the output from there on.
    pub times: Vec<(u64, u64)>,
    /// When it ended, unless its output was stored without times.
    pub ended_ms: Option<u64>,
}

impl Timing {
    /// The timing of the command whose `began` record is at `offset`.
    pub(super) fn read(journal: &Journal, offset: u64) -> io::Result<Self> {
        let mut timing = Self::default();
        journal.read_from(offset, |record, at| {
            match record {
                Record::Began(began) if at == offset => {
                    (timing.command, timing.rows) = (began.command, began.rows);
                    timing.started_ms = began.time_ms;
                }
                Record::Times(times) => timing.times.extend(times),
                // The height and the times were added to the format together.
                Record::Ended(ended) => timing.ended_ms = timing.rows.and(Some(ended.time_ms)),
                Record::Began(_) => return ControlFlow::Break(()),
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        // After a crash, some are recorded again with later times.
        timing.times.sort_unstable();
        timing.times.dedup_by_key(|(offset, _)| *offset);
        Ok(timing)
    }
}
