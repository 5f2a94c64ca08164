//! Finds the process that waits on a terminal, where the kernel will not say what each is blocked
//! in: on macOS, and on Linux for 32-bit programs, setuid ones and those that Yama hides.
//!
//! It wakes the terminal's readers, and sees who moves. Each round has two steps:
//!
//! 1. No process runs or is switched to for some milliseconds. The time is random, so that no
//!    program's timer can keep step with it.
//! 2. The readers are woken, and the switches are counted again at once.
//!
//! A process that moves in three rounds in a row waits on the terminal. It finds no input there,
//! and goes back to sleep inside the kernel, so the program notices nothing.

use std::os::fd::OwnedFd;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::Pid;
use rustix::termios;

use super::{Query, ports, processes};
use crate::engine::Activity;

const ROUNDS: u8 = 3;
/// How long step 1 takes, in microseconds.
const STILLNESS: std::ops::Range<u32> = 4000..12_000;
/// How long a woken process gets to fall asleep again.
const SETTLING: Duration = Duration::from_millis(1);

/// Whether this way is used for every program, as on macOS. The tests ask for that.
pub fn is_only_way() -> bool {
    static IS_FORCED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("CLEAT_WAKE_READERS").is_some_and(|it| it == "1"));
    cfg!(target_os = "macos") || *IS_FORCED
}

/// How a process stands at one instant.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sample {
    /// How often its threads have given up a core.
    pub switches: u64,
    pub is_running: bool,
    pub is_stopped: bool,
    /// Unset if it is known to wait for other things only.
    pub may_await_input: bool,
}

type Samples = Vec<(Pid, Sample)>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Finding {
    Running,
    /// They sleep, and none has been woken.
    Asleep,
    Reader(Pid),
}

/// What the rounds need of the system.
trait System {
    fn sample(&self) -> Option<Samples>;
    fn sleep(&self, time: Duration);
    fn may_wake(&self) -> bool;
    /// Wakes the terminal's readers, and says whether that worked.
    fn wake_readers(&self) -> bool;
}

/// What the rounds at one terminal have found so far.
#[derive(Debug, Default)]
struct Rounds {
    /// The processes that have moved in each of the latest rounds, and the number of those rounds.
    /// They carry over to the next look, as a program with a fast timer is seldom still for long.
    movers: (Vec<Pid>, u8),
    /// The latest finding, which holds for as long as the samples stay the same.
    latest: Option<(Samples, Finding)>,
}

impl Rounds {
    fn run(&mut self, system: &impl System) -> Option<Finding> {
        loop {
            let before = system.sample()?;
            if let Some((_, finding)) = self.latest.as_ref().filter(|it| it.0 == before) {
                return Some(*finding);
            } else if before.iter().any(|(_, sample)| sample.is_running) {
                return Some(Finding::Running);
            } else if !before.iter().any(|(_, sample)| sample.may_await_input) {
                return Some(Finding::Asleep);
            } else if !system.may_wake() {
                return None;
            }
            let extra = getrandom::u32().unwrap_or(0) % (STILLNESS.end - STILLNESS.start);
            system.sleep(Duration::from_micros((STILLNESS.start + extra).into()));
            if system.sample()? != before || !system.wake_readers() {
                return None;
            }
            let after = system.sample()?;
            let moved = after.iter().filter(|it| !before.contains(it)).map(|(pid, _)| *pid);
            let (earlier, count) = std::mem::take(&mut self.movers);
            let moved: Vec<_> = moved.filter(|pid| count == 0 || earlier.contains(pid)).collect();
            let Some(&first) = moved.first() else {
                // An earlier look's movers may be gone, and then this round says nothing of others.
                if after != before {
                    continue;
                }
                self.latest = Some((after, Finding::Asleep));
                return Some(Finding::Asleep);
            };
            system.sleep(SETTLING);
            if count + 1 == ROUNDS {
                // If it has done more than fall asleep again, it was about to go on anyway.
                let settled = system.sample()?;
                let is_asleep = settled.iter().all(|(_, sample)| !sample.is_running);
                self.latest = is_asleep.then_some((settled, Finding::Reader(first)));
                return Some(if is_asleep { Finding::Reader(first) } else { Finding::Running });
            }
            self.movers = (moved, count + 1);
        }
    }
}

/// Wakes the readers of one terminal.
#[derive(Debug, Default)]
pub struct Waker {
    /// The terminal's slave, for as long as nothing else types at it or changes its settings.
    terminal: Mutex<Option<OwnedFd>>,
    rounds: Mutex<Rounds>,
}

impl Waker {
    /// Lets it wake the readers of `terminal`, or with `None` forbids that.
    pub fn allow(&self, terminal: Option<OwnedFd>) {
        *self.terminal.lock().unwrap_or_else(PoisonError::into_inner) = terminal;
    }

    /// What the foreground's `members` are doing, and which of them waits on the terminal. It
    /// takes up to 40 ms.
    pub(super) fn examine(&self, members: &[Pid], query: Query) -> (Activity, Option<Pid>) {
        let mut rounds = self.rounds.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = match rounds.run(&Foreground { members, waker: self }) {
            Some(Finding::Reader(pid)) => Some(pid),
            // There, waking reaches `read` and `select`, but neither a kqueue nor `poll`.
            #[cfg(target_os = "macos")]
            Some(Finding::Asleep) => members
                .iter()
                .copied()
                .find(|&pid| super::libproc::has_event_for(pid, query.device)),
            Some(_) => return (Activity::Working, None),
            None => None,
        };
        let Some(reader) = reader else { return (Activity::Unknown, None) };
        // A server that also takes keys is at work. So is a program such as `ssh HOST COMMAND`,
        // which leaves the terminal in line mode and watches it beside a connection.
        let may_be_at_work = processes::has_sockets(reader)
            .is_none_or(|has_sockets| has_sockets && query.is_line_mode)
            || !ports::of(members).is_empty();
        (if may_be_at_work { Activity::Watching } else { Activity::Reading }, Some(reader))
    }
}

struct Foreground<'a> {
    members: &'a [Pid],
    waker: &'a Waker,
}

impl System for Foreground<'_> {
    fn sample(&self) -> Option<Samples> {
        let alive = self.members.iter().filter(|&&pid| processes::name(pid).is_some());
        alive.map(|&pid| Some((pid, processes::sample(pid)?))).collect()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn may_wake(&self) -> bool {
        self.waker.terminal.lock().is_ok_and(|terminal| terminal.is_some())
    }

    fn wake_readers(&self) -> bool {
        let terminal = self.waker.terminal.lock().unwrap_or_else(PoisonError::into_inner);
        let wake = |terminal| match cfg!(target_os = "macos") {
            // It is allowed only while there is no input that this could throw away.
            true => termios::tcflush(terminal, termios::QueueSelector::IFlush),
            // This would undo a change between the two calls, which is why all must be still.
            false => termios::tcgetattr(terminal).and_then(|settings| {
                termios::tcsetattr(terminal, termios::OptionalActions::Now, &settings)
            }),
        };
        terminal.as_ref().is_some_and(|terminal| wake(terminal).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// One process, which moves at those wakings and sleeps whose numbers are given.
    #[derive(Default)]
    struct Scripted {
        moves_at_wakings: &'static [u32],
        moves_at_sleeps: &'static [u32],
        wakings: Cell<u32>,
        sleeps: Cell<u32>,
        switches: Cell<u64>,
    }

    impl Scripted {
        fn count(&self, counter: &Cell<u32>, moves_at: &[u32]) {
            counter.update(|count| count + 1);
            self.switches.update(|count| count + u64::from(moves_at.contains(&counter.get())));
        }
    }

    impl System for Scripted {
        fn sample(&self) -> Option<Samples> {
            let switches = self.switches.get();
            Some(vec![(Pid::INIT, Sample { switches, may_await_input: true, ..Sample::default() })])
        }

        fn sleep(&self, _: Duration) {
            self.count(&self.sleeps, self.moves_at_sleeps);
        }

        fn may_wake(&self) -> bool {
            true
        }

        fn wake_readers(&self) -> bool {
            self.count(&self.wakings, self.moves_at_wakings);
            true
        }
    }

    #[test]
    fn a_reader_moves_three_times_and_is_then_left_alone() {
        let system = Scripted { moves_at_wakings: &[1, 2, 3], ..Scripted::default() };
        let mut rounds = Rounds::default();
        for _ in 0..2 {
            assert_eq!(rounds.run(&system), Some(Finding::Reader(Pid::INIT)));
            assert_eq!(system.wakings.get(), 3);
        }
    }

    #[test]
    fn a_timer_that_meets_two_wakings_is_no_reader() {
        let system = Scripted { moves_at_wakings: &[1, 2], ..Scripted::default() };
        assert_eq!(Rounds::default().run(&system), Some(Finding::Asleep));
    }

    #[test]
    fn nothing_is_woken_unless_all_is_still_and_the_next_look_goes_on_from_there() {
        let system = Scripted {
            moves_at_wakings: &[1, 2, 3],
            moves_at_sleeps: &[1, 4],
            ..Scripted::default()
        };
        let mut rounds = Rounds::default();
        assert_eq!((rounds.run(&system), system.wakings.get()), (None, 0));
        assert_eq!((rounds.run(&system), system.wakings.get()), (None, 1));
        assert_eq!(rounds.run(&system), Some(Finding::Reader(Pid::INIT)));
    }
}
