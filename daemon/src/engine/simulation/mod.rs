//! A seeded simulation of one session under overlapping calls, lost replies, restarts and crashes.
//!
//! The real engine runs between a made-up `shell`, `daemon` and `client`s. Whatever happens:
//!
//! - No write is carried out twice.
//! - A write whose result says that it was done was done, and the result is its own.
//! - No write that was done is said not to have been.
//! - An agent that acknowledges gets the real result of each command, and each notice once.
//! - Every call gets a reply.
//!
//! `CLEAT_SIMULATIONS=10000 cargo test -p cleat-daemon simulation` tries more seeds.

mod client;
mod daemon;
mod shell;

use std::time::Duration;

use cleat_proto::v2::{Report, field};
use cleat_proto::{ClientId, Role, Timeout};

use self::client::{Call, FakeClient, Kind};
use self::daemon::{FakeDaemon, Reply};
use super::{CallId, Caller, MAY_BE_DONE, Moment};

const STEPS: u32 = 1500;
const AGENTS: usize = 3;
/// Few enough for a session to keep them all.
const NOTICES: u32 = 8;

/// The SplitMix64 generator.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % limit
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    fn milliseconds(&mut self, limit: u64) -> Duration {
        Duration::from_millis(self.below(limit))
    }
}

/// A call, and the reply that its client got in the end.
struct Settled {
    client: ClientId,
    acknowledges: bool,
    call: Call,
    reply: Reply,
}

struct Simulation {
    random: Random,
    now: Moment,
    daemon: FakeDaemon,
    /// The agents, and then the runs of `cleatctl` that are still going.
    clients: Vec<FakeClient>,
    /// Attempts on connections whose end the daemon has yet to notice.
    stale_attempts: Vec<CallId>,
    settled: Vec<Settled>,
    last_number: u64,
    notices: u32,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let now = Moment::default() + Duration::from_secs(1);
        let mut daemon = FakeDaemon::new(now, seed.is_multiple_of(2));
        daemon.carry_out_effects(now, usize::MAX);
        let agents = (1..=AGENTS as u64).map(|id| FakeClient::new(id, Role::Agent, id > 1));
        Self {
            random: Random(seed),
            now,
            daemon,
            clients: agents.collect(),
            stale_attempts: Vec::new(),
            settled: Vec::new(),
            last_number: AGENTS as u64,
            notices: 0,
        }
    }

    fn run(mut self) -> Self {
        // The session then knows each agent before the first notice.
        self.read_and_settle();
        for _ in 0..STEPS {
            self.make_calls();
            self.cause_fault();
            self.step(true);
        }
        self.settle();
        self.read_and_settle();
        self
    }

    fn read_and_settle(&mut self) {
        (0..AGENTS).for_each(|agent| self.open_call(agent, Kind::Read));
        self.settle();
    }

    /// Goes on without faults until every call has its reply.
    fn settle(&mut self) {
        let limit = self.now + Duration::from_secs(300);
        while let Some(call) = self.clients.iter().find_map(|client| client.open.values().next()) {
            assert!(self.now < limit, "{call:?} got no reply");
            self.step(false);
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn open_call(&mut self, client: usize, kind: Kind) {
        let seconds = if self.random.one_in(8) { 0.03 } else { 60.0 };
        let (token, timeout) = (self.next_number(), Timeout::from_seconds(seconds).unwrap());
        let call = Call { kind, token, made: self.now, timeout, is_retry: false, attempt: None };
        self.clients[client].open.insert(token, call);
    }

    fn make_calls(&mut self) {
        if self.random.one_in(20) {
            let (id, acknowledges) = (self.next_number(), self.random.one_in(2));
            self.clients.push(FakeClient::new(id, Role::Person, acknowledges));
            let kind = if self.random.one_in(2) { Kind::Stream } else { Kind::Keys };
            self.open_call(self.clients.len() - 1, kind);
        }
        let agent = self.random.below(AGENTS as u64) as usize;
        if self.random.one_in(12) && self.clients[agent].paused_until <= self.now {
            let kind = match self.random.below(100) {
                0..50 => Kind::Run,
                50..65 => Kind::Keys,
                65..72 => Kind::CtrlC,
                72..79 => Kind::Interrupt,
                79 => Kind::Restart,
                80..90 => Kind::Wait,
                _ => Kind::Read,
            };
            let is_burst = kind != Kind::Restart && self.random.one_in(20);
            for _ in 0..if is_burst { 50 } else { 1 } {
                self.open_call(agent, kind);
            }
        }
    }

    fn cause_fault(&mut self) {
        let client = self.random.below(self.clients.len() as u64) as usize;
        match self.random.below(400) {
            0 => {
                self.daemon.restart(self.now);
                self.disconnect_all();
            }
            1..4 => self.stale_attempts.extend(self.clients[client].disconnect()),
            4..7 => self.clients[client].paused_until = self.now + self.random.milliseconds(3000),
            7 if client >= AGENTS => {
                self.stale_attempts.extend(self.clients.remove(client).disconnect());
            }
            8..11 if self.notices < NOTICES => {
                self.notices += 1;
                self.daemon.session.notify(format!("notice {}", self.notices));
                self.daemon.save();
            }
            _ => {}
        }
    }

    fn disconnect_all(&mut self) {
        self.clients.iter_mut().for_each(|client| drop(client.disconnect()));
        self.stale_attempts.clear();
    }

    /// Lets some time pass, in which the shell, the daemon and the clients may each move on.
    fn step(&mut self, may_crash: bool) {
        self.now = self.now + self.random.milliseconds(8);
        let now = self.now;
        for _ in 0..self.random.below(4) {
            let longest = if self.random.one_in(10) { 300 } else { 2 };
            let duration = self.random.milliseconds(longest);
            if let Some(shell) = &mut self.daemon.shell {
                shell.step(now, duration, &mut self.daemon.tally);
            }
        }
        if !self.random.one_in(4) {
            self.daemon.read_output(now);
            self.carry_out_effects(may_crash);
        }
        if self.daemon.session.deadline().is_some_and(|deadline| deadline <= now) {
            self.daemon.session.on_deadline(now);
            self.carry_out_effects(may_crash);
        }
        if self.random.one_in(10) {
            for attempt in std::mem::take(&mut self.stale_attempts) {
                self.daemon.session.on_cancel(now, attempt);
            }
            self.carry_out_effects(may_crash);
        }
        for client in 0..self.clients.len() {
            if self.clients[client].paused_until <= now && self.random.one_in(2) {
                self.receive_replies(client);
                self.send_calls(client, may_crash);
            }
        }
        self.clients.retain(|client| client.role == Role::Agent || !client.open.is_empty());
    }

    fn carry_out_effects(&mut self, may_crash: bool) {
        if may_crash && self.random.one_in(600) {
            self.daemon.carry_out_effects(self.now, self.random.below(5) as usize);
            self.daemon.crash(self.now);
            self.disconnect_all();
        }
        self.daemon.carry_out_effects(self.now, usize::MAX);
        for (attempt, reply) in self.daemon.replies.drain(..) {
            let addressee = self.clients.iter_mut().find_map(|client| {
                let call = client.open.values().find(|call| call.attempt == Some(attempt))?;
                Some((call.token, &mut client.incoming))
            });
            if let Some((token, incoming)) = addressee {
                incoming.push_back((token, reply));
            }
        }
    }

    fn receive_replies(&mut self, client: usize) {
        let FakeClient { id, role, acknowledges, open, incoming, .. } = &mut self.clients[client];
        let acknowledges = *acknowledges && *role == Role::Agent;
        for (token, reply) in incoming.drain(..) {
            let call = open.remove(&token).expect("only one reply");
            self.settled.push(Settled { client: *id, acknowledges, call, reply });
        }
    }

    fn send_calls(&mut self, index: usize, may_crash: bool) {
        loop {
            let attempt = CallId(self.next_number());
            let FakeClient { id, role, acknowledges, open, .. } = &mut self.clients[index];
            let Some(unsent) = open.values_mut().find(|call| call.attempt.is_none()) else {
                return;
            };
            unsent.attempt = Some(attempt);
            let call = *unsent;
            if *acknowledges {
                let is_settled = |token| token < call.token && !open.contains_key(&token);
                self.daemon.session.on_acknowledged(*id, is_settled);
            }
            let first_made = call.is_retry.then_some(call.made);
            let caller = Caller {
                call: attempt,
                client: *id,
                role: *role,
                sequence: call.token,
                first_made,
            };
            if call.kind == Kind::Restart {
                self.daemon.restart_session(self.now, &caller, call.token);
            }
            self.daemon.session.on_call(self.now, caller, call.to_session_call());
            self.carry_out_effects(may_crash);
        }
    }

    fn check(&self) {
        self.settled.iter().for_each(|settled| self.check_reply(settled));
        let is_interrupt = |kind| matches!(kind, Kind::CtrlC | Kind::Interrupt);
        let asked = self.settled.iter().filter(|settled| is_interrupt(settled.call.kind)).count();
        assert!(self.daemon.tally.interrupts as usize <= asked, "Ctrl-C was pressed too often");

        for agent in self.clients[..AGENTS].iter().filter(|client| client.acknowledges) {
            let heard: Vec<_> = self.reports_to(agent.id).flat_map(notices).collect();
            let has_missed_some = heard.iter().any(|notice| notice.contains("are left out"));
            for notice in (1..=self.notices).map(|number| format!("notice {number}")) {
                let times = heard.iter().filter(|heard| ***heard == notice).count();
                assert!(times == 1 || times == 0 && has_missed_some, "{notice}: {times} times");
            }
        }
    }

    fn reports_to(&self, client: ClientId) -> impl Iterator<Item = &Report> {
        let replies = self.settled.iter().filter(move |settled| settled.client == client);
        replies.filter_map(|settled| Some(&settled.reply.as_ref().ok()?.0))
    }

    fn check_reply(&self, Settled { client, acknowledges, call, reply }: &Settled) {
        let (tally, token) = (&self.daemon.tally, call.token);
        let was_done = tally.writes.contains_key(&token);
        let (report, output) = match reply {
            Ok(result) => result,
            Err(refusal) => {
                let text = refusal.to_string();
                let denies = ["never ran", "othing ran", "Nothing was sent"];
                let denies = denies.iter().any(|words| text.contains(words));
                assert!(!(was_done && denies), "{call:?} was done, and got: {text}");
                let is_forgotten = was_done && text == MAY_BE_DONE;
                assert!(!(is_forgotten && *acknowledges), "{call:?} was forgotten");
                return;
            }
        };
        match call.kind {
            Kind::Run | Kind::Stream if field!(report, Completed) == Some(&true) => {
                let status = field!(report, ExitCode).copied().flatten();
                assert!(was_done, "{call:?} is said to have run");
                if status == Some(129) {
                    // `restart_session` hung up on it.
                    return;
                }
                assert_eq!(status, tally.statuses.get(&token).copied(), "{call:?}");
                if call.kind == Kind::Run {
                    assert_eq!(output.trim(), format!("out {token}"));
                }
                // A wait that overlapped the call may have been given the details in its place.
                let directory = format!("/{token}");
                let has_details = |report: &Report| field!(report, Cwd) == Some(&directory);
                assert!(
                    status == Some(130) || self.reports_to(*client).any(has_details),
                    "{call:?}"
                );
            }
            Kind::Keys => {
                let warns = notices(report).iter().any(|notice| notice.contains("crashed"));
                assert!(was_done || warns, "{call:?} is said to have been typed");
            }
            Kind::Restart if *acknowledges => assert!(was_done, "{call:?} restarted nothing"),
            _ => {}
        }
    }
}

fn notices(report: &Report) -> &[String] {
    field!(report, Notices).map_or(&[], Vec::as_slice)
}

#[test]
fn no_write_is_repeated_or_denied_whatever_is_lost() {
    let seeds = std::env::var("CLEAT_SIMULATIONS").map_or(12, |count| count.parse().unwrap());
    let (mut writes, mut retried) = (0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let simulation = Simulation::new(seed).run();
        simulation.check();
        let done = &simulation.daemon.tally.writes;
        let was_retried = |call: Call| call.is_retry && done.contains_key(&call.token);
        writes += done.len();
        retried += simulation.settled.iter().filter(|settled| was_retried(settled.call)).count();
    }
    println!("{writes} writes were carried out, and the calls of {retried} were retried");
    assert!(retried > 0, "the simulation tested nothing");
}

#[test]
fn a_checkpoint_does_not_grow_with_an_acknowledging_clients_commands() {
    let mut simulation = Simulation::new(0);
    let mut size_after = |commands| {
        for _ in 0..commands {
            simulation.open_call(1, Kind::Run);
            simulation.settle();
        }
        simulation.daemon.checkpoint_size()
    };
    let (early, late) = (size_after(3), size_after(100));
    assert!(late < early + 200 && late < 2500, "{early} bytes, and then {late}");
}
