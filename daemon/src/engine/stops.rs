//! Work that has been stopped. It looks like work in progress, and never ends by itself.
//!
//! Each stop is told once, with the first result that is given while it lasts.

use std::time::Duration;

use super::text::brief;

/// A stop is believed after this long without input or output. A terminal refuses output for a
/// moment whenever another write is under way.
const QUIET: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(target_os = "macos", expect(dead_code, reason = "only Linux finds stopped processes"))]
pub enum Stop {
    /// The terminal takes no output, as after Ctrl-S.
    Output,
    /// A process that the foreground processes have started, or one of those.
    Process { pid: u32, name: String, cause: Cause },
}

/// What has stopped a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(target_os = "macos", expect(dead_code, reason = "only Linux finds stopped processes"))]
pub enum Cause {
    /// It used the terminal from outside the foreground: SIGTTIN or SIGTTOU.
    Background,
    /// Ctrl-Z, or its signal.
    Suspension,
    /// SIGSTOP, or a signal that the kernel does not name. A script may pause a process on purpose.
    Other,
}

impl Stop {
    /// Whether to believe a probe that has found this stop. It is `stale` if output followed it.
    pub fn is_certain(&self, stale: bool, quiet: Duration) -> bool {
        *self != Self::Output || !stale && quiet >= QUIET
    }

    /// What is stopped, and what to do.
    pub fn notice(&self) -> String {
        let Self::Process { pid, name, cause } = self else {
            return "The terminal's output is stopped, as by Ctrl+S. Press Ctrl+Q with send_keys to \
                    let it go on."
                .into();
        };
        let advice = match cause {
            Cause::Background => {
                "It used the terminal from the background, where keys cannot reach it. Call \
                 interrupt, then run it with `< /dev/null`, or in the foreground, as \
                 `timeout --foreground` does."
            }
            Cause::Suspension | Cause::Other => {
                "Continue it with `kill -CONT` from another session, or call interrupt."
            }
        };
        format!("`{}` (pid {pid}) is stopped. {advice}", brief(name))
    }
}

#[derive(Debug, Default)]
pub struct Stops {
    /// The stop that has been told, for as long as it lasts.
    told: Option<Stop>,
}

impl Stops {
    /// Notes what a probe that is not stale has found.
    pub fn note(&mut self, stop: Option<&Stop>) {
        self.told.take_if(|told| Some(&*told) != stop);
    }

    /// Whether `stop` is news that a wait should end for, `quiet` after the last input or output.
    pub fn needs_attention(&self, stop: &Stop, quiet: Duration) -> bool {
        let may_be_meant = matches!(stop, Stop::Process { cause: Cause::Other, .. });
        !may_be_meant && quiet >= QUIET && self.told.as_ref() != Some(stop)
    }

    /// The notice of `stop`, unless it has been told.
    pub fn tell(&mut self, stop: &Stop) -> Option<String> {
        (self.told.replace(stop.clone()).as_ref() != Some(stop)).then(|| stop.notice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_is_news_once_for_as_long_as_it_lasts() {
        let mut stops = Stops::default();
        let mut is_news = |found: Option<&Stop>| {
            stops.note(found);
            found.is_some_and(|stop| {
                stops.needs_attention(stop, QUIET) && stops.tell(stop).is_some()
            })
        };
        let stop = Some(&Stop::Output);
        assert_eq!([stop, stop, None, stop].map(&mut is_news), [true, false, false, true]);
    }

    #[test]
    fn a_writer_that_holds_the_terminal_for_a_moment_is_no_stop() {
        assert!(
            !Stop::Output.is_certain(false, QUIET / 2) && !Stop::Output.is_certain(true, QUIET)
        );
    }
}
