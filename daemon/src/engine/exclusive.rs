//! Whether a person has attached with `--exclusive`, so that an agent's wait must go on.

use std::time::Duration;

use super::Moment;

/// After a restart, how long their terminal gets to attach again.
const RETURN_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ExclusiveHold {
    #[default]
    Free,
    Held,
    /// It was held under the last daemon, and counts as held until then.
    Expected(Moment),
}

impl ExclusiveHold {
    /// Notes whether any of the terminals that are attached now holds the session.
    pub fn set(&mut self, is_held: bool) {
        match self {
            _ if is_held => *self = Self::Held,
            Self::Held => *self = Self::Free,
            Self::Free | Self::Expected(_) => {}
        }
    }

    /// Notes that this daemon has just taken the session over.
    pub fn expect_return(&mut self, now: Moment) {
        if *self == Self::Held {
            *self = Self::Expected(now + RETURN_TIME);
        }
    }

    pub fn is_held(self, now: Moment) -> bool {
        self == Self::Held || self.deadline(now).is_some()
    }

    pub fn deadline(self, now: Moment) -> Option<Moment> {
        if let Self::Expected(until) = self { (until > now).then_some(until) } else { None }
    }
}
