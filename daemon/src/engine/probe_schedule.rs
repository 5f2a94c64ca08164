//! When to ask the kernel what the terminal's processes are doing.
//!
//! The kernel does not announce that a process has blocked. One usually does so just after it
//! prints or reads, so probes are dense then and thin out afterwards. While no call waits they are
//! sparse, and only there to notice a question. An idle shell gets none.

use std::time::Duration;

use super::Moment;
use super::shell_state::Phase;
use super::view::View;
use crate::saved::v2 as saved;

const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// The same two while no call waits.
const SHORTEST_SPARSE_GAP: Duration = Duration::from_millis(250);
const LONGEST_SPARSE_GAP: Duration = Duration::from_secs(2);
/// How long a prompt that never finishes drawing is probed, when nobody waits for it.
const UNATTENDED_PROBING: Duration = Duration::from_secs(5);

/// The calls that may depend on a probe.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub has_waiters: bool,
    /// Whether one waits for its turn to write, or has keys left to type.
    pub has_writers: bool,
    /// Whether a command may come to wait for input, which is announced even without a call.
    pub may_ask: bool,
}

#[derive(Debug)]
pub struct ProbeSchedule {
    last_probe: Moment,
    last_activity: Moment,
    awaits_output: bool,
    /// Whether a probe has been asked for and not yet answered.
    is_requested: bool,
}

impl ProbeSchedule {
    /// The schedule for a terminal that has just been active.
    pub fn new(now: Moment) -> Self {
        Self { last_probe: now, last_activity: now, awaits_output: false, is_requested: false }
    }

    /// Notes that the terminal's processes have something new to react to.
    pub fn note_activity(&mut self, now: Moment) {
        // After a long silence, the limit on the gap between probes counts from here.
        if self.quiet(now) > LONGEST_GAP {
            self.last_probe = now;
        }
        self.last_activity = now;
    }

    pub fn note_input(&mut self, now: Moment) {
        self.note_activity(now);
        self.awaits_output = true;
    }

    pub fn note_output(&mut self, now: Moment) {
        self.note_activity(now);
        self.awaits_output = false;
    }

    /// Whether nothing has been printed since the last input.
    pub fn awaits_output(&self) -> bool {
        self.awaits_output
    }

    /// The time since the last input or output.
    pub fn quiet(&self, now: Moment) -> Duration {
        now - self.last_activity
    }

    /// Says whether to ask for a probe, which is not so if one is on its way.
    pub fn request(&mut self) -> bool {
        !std::mem::replace(&mut self.is_requested, true)
    }

    pub fn note_answer(&mut self, now: Moment) {
        (self.last_probe, self.is_requested) = (now, false);
    }

    /// When the next probe is due, if any is needed.
    pub fn deadline(&self, view: &View, demand: Demand) -> Option<Moment> {
        let is_attended = demand.has_waiters || demand.has_writers || view.is_recovering;
        let is_needed = match view.phase {
            Phase::Absent | Phase::Exited => false,
            _ if view.nesting.is_delivering => view.is_recovering,
            Phase::Prompt { .. } | Phase::Busy if view.pending.is_some() => true,
            Phase::Prompt { drawn: true, .. } => demand.has_writers,
            Phase::Starting | Phase::Busy => is_attended,
            Phase::Hooks | Phase::Prompt { .. } => is_attended || view.quiet < UNATTENDED_PROBING,
        };
        let (shortest, longest) = match view.phase {
            _ if is_needed => (SHORTEST_GAP, LONGEST_GAP),
            Phase::Starting | Phase::Busy if demand.may_ask && !view.nesting.is_delivering => {
                (SHORTEST_SPARSE_GAP, LONGEST_SPARSE_GAP)
            }
            _ => return None,
        };
        let gap = (self.quiet(self.last_probe) / 2).max(shortest);
        let next = self.last_probe.max(self.last_activity) + gap;
        Some(next.min(self.last_probe + longest))
    }

    pub fn save(&self) -> saved::Pace {
        saved::Pace {
            last_probe: self.last_probe.nanoseconds(),
            last_activity: self.last_activity.nanoseconds(),
            awaits_output: self.awaits_output,
        }
    }

    pub fn restore(saved: saved::Pace) -> Self {
        Self {
            last_probe: Moment::from_nanoseconds(saved.last_probe),
            last_activity: Moment::from_nanoseconds(saved.last_activity),
            awaits_output: saved.awaits_output,
            is_requested: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_thin_out_in_silence_and_stop_when_nobody_waits() {
        let (start, view) = (Moment::default(), View { phase: Phase::Busy, ..View::default() });
        let mut schedule = ProbeSchedule::new(start);
        assert_eq!(schedule.deadline(&view, Demand::default()), None);
        let mut last = start;
        let gaps = [(); 20].map(|()| {
            let demand = Demand { has_waiters: true, ..Demand::default() };
            let next = schedule.deadline(&view, demand).unwrap();
            schedule.note_answer(next);
            next - std::mem::replace(&mut last, next)
        });
        assert!(gaps.is_sorted(), "{gaps:?}");
        assert_eq!([gaps[0], gaps[19]], [SHORTEST_GAP, LONGEST_GAP]);
    }

    #[test]
    fn one_probe_is_asked_for_at_a_time() {
        let mut schedule = ProbeSchedule::new(Moment::default());
        assert_eq!([schedule.request(), schedule.request()], [true, false]);
        schedule.note_answer(Moment::default());
        assert!(schedule.request());
    }
}
