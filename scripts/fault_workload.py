"""The work that goes on while `faults` disturbs the daemon, and the count of what went wrong.

Every write, a command or a line of keys, appends a token of its own to its session's log file.
That file says what really happened, and the audit compares it with what the clients were told.
"""

import asyncio
import itertools
import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from random import Random

from async_client import Client
from harness import Json, Refused, ServerGone, User

# Seconds for a call's own `timeout`, and seconds after which it counts as having had no reply.
TIMEOUT = 40
PATIENCE = 60
MAX_CHARS = 1_000_000
MOST_COMPLAINTS = 5

# A command's shape is how many lines it prints, and whether it pauses after each.
SLOW = (10, True)
LARGE = (25_000, False)
# How often each shape is chosen, relative to the others.
SHAPES = {(1, False): 50, (300, False): 12, (5000, False): 3, SLOW: 3, LARGE: 1}

SAYS_NOT_DONE = re.compile(r"nothing (ran|was sent|was done)|never ran|did not run", re.IGNORECASE)
SAYS_UNSURE = re.compile(r"may (not )?have (run|arrived)")
SAYS_OUTPUT_LOST = re.compile(r"\[cleat: .*not stored.*\]")


class Count(Enum):
    """What is counted, by its label in the report."""

    COMMANDS = "commands"
    KEYS = "lines of keys"
    INTERRUPTS = "interrupts"
    SESSIONS = "sessions"
    LINES = "lines printed"
    NOT_DONE = "writes refused"
    UNSURE = "writes whose outcome the daemon did not know"
    TOLD_LOST_LINES = "lines lost with a note"
    REPEATED = "repeated writes"
    NEVER_RAN = "acknowledged writes that never ran"
    RAN_ANYWAY = "refused writes that ran"
    LOST_SHELLS = "lost shells"
    LOST_LINES = "lines lost in silence"
    WRONG = "wrong results"
    NO_REPLY = "calls with no reply"


FAILURES = list(Count)[list(Count).index(Count.REPEATED) :]


class Tally(Counter[Count]):
    """The counts. It prints the first few failures of each kind."""

    def __init__(self) -> None:
        super().__init__()
        self.complaints = Counter[Count]()

    def complain(self, kind: Count, detail: str, amount: int = 1) -> None:
        self[kind] += amount
        self.complaints[kind] += 1
        if self.complaints[kind] <= MOST_COMPLAINTS:
            print(f"{kind.value}: {detail[:400]}", file=sys.stderr)


class Told(Enum):
    """What a write's client was told."""

    NOTHING = auto()
    DONE = auto()
    NOT_DONE = auto()


@dataclass
class Write:
    """A command or a line of keys. A command prints the numbers from 1 to `lines`."""

    token: str
    lines: int = 0
    told: Told = Told.NOTHING
    lost_lines: set[str] = field(default_factory=set)
    is_loss_silent: bool = False


@cache
def numbers(count: int) -> str:
    return "\n".join(str(number) for number in range(1, count + 1))


class Session:
    """One of cleat's sessions, and the writes that were sent to it."""

    def __init__(self, name: str, user: User, tally: Tally) -> None:
        self.name, self.user, self.tally = name, user, tally
        self.log = user.project / f"{name}.log"
        self.log.touch()
        self.writes: dict[str, Write] = {}
        self.has_keys_reader = False

    def wrong(self, detail: str) -> None:
        self.tally.complain(Count.WRONG, f"{self.name}: {detail}")

    def new_write(self, prefix: str, lines: int = 0) -> Write:
        write = Write(f"{prefix}{len(self.writes)}.", lines)
        self.writes[write.token] = write
        return write

    async def call(
        self, client: Client, tool: str, write: Write | None = None, **arguments: object
    ) -> Json | None:
        """Makes a call, notes in `write` what it was told, and gives its result if it has one."""
        what = f"{tool} {write.token}" if write else tool
        try:
            async with asyncio.timeout(PATIENCE):
                result = await client.call(tool, session=self.name, **arguments)
        except ServerGone:
            pass
        except (TimeoutError, ChildProcessError) as error:
            self.tally.complain(Count.NO_REPLY, f"{self.name}: {what}: {error!r}")
        except Refused as refusal:
            if SAYS_UNSURE.search(str(refusal)):
                self.tally[Count.UNSURE] += 1
            elif write and SAYS_NOT_DONE.search(str(refusal)):
                self.tally[Count.NOT_DONE] += 1
                write.told = Told.NOT_DONE
            else:
                self.wrong(f"{what} was refused: {refusal}")
        else:
            if any(map(SAYS_UNSURE.search, result.get("notices", []))):
                self.tally[Count.UNSURE] += 1
            elif write:
                write.told = Told.DONE
            return result
        return None

    async def start(
        self, client: Client, write: Write, body: str, **arguments: object
    ) -> Json | None:
        """Sends a command that logs its token and its shell's pid, and then runs `body`."""
        command = f"echo {write.token} $$ >> {self.log.name}; {body}"
        return await self.call(
            client, "run_command", write, command=command, timeout=TIMEOUT, **arguments
        )

    async def run(
        self, client: Client, lines: int = 1, status: int = 0, is_slow: bool = False
    ) -> bool:
        """Runs a command to its end, checks its result, and says whether it had one."""
        write = self.new_write("command", lines)
        body = f"seq {lines}"
        if is_slow:
            body += " | while read line; do echo $line; sleep 0.01; done"
        body += f"; (exit {status})"
        result = await self.start(client, write, body, until="exit", max_chars=MAX_CHARS)
        if result:
            self.compare_output(write, result["stdout"])
            if result["exit_code"] != status:
                self.wrong(f"{write.token} should give {status}: {result | {'stdout': '...'}}")
        return result is not None

    def compare_output(self, write: Write, text: str) -> None:
        """Notes the lines of `write` that `text` lacks, and checks that the rest are in order."""
        if text == numbers(write.lines):
            return
        expected, lines = numbers(write.lines).splitlines(), text.splitlines()
        present = set(lines)
        write.lost_lines.update(line for line in expected if line not in present)
        # The lines next to a note of loss may be cut in the middle, so they prove nothing.
        if not SAYS_OUTPUT_LOST.search(text):
            write.is_loss_silent = True
            if lines != [line for line in expected if line in present]:
                self.wrong(f"{write.token} has lines twice, out of order or not its own: {text!r}")

    async def start_keys_reader(self, client: Client) -> None:
        self.has_keys_reader = True
        await self.start(client, self.new_write("reader"), f"cat >> {self.log.name}")

    async def send_keys(self, client: Client) -> None:
        write = self.new_write("keys")
        await self.call(client, "send_keys", write, keys=write.token, enter=True, timeout=TIMEOUT)

    async def interrupt_once(self, interrupter: Client, follower: Client) -> None:
        """Interrupts a command, while another client waits to run the next.

        An interrupt that is carried out twice stops that command too, which changes its status.
        """

        async def follow() -> None:
            ended = await self.call(follower, "wait_for", until="exit", timeout=TIMEOUT)
            if ended and not ended["exit_code"]:
                self.wrong(f"an interrupted command gave {ended}")
            await self.run(follower, lines=20, is_slow=True)

        sleeper = "sh -c 'echo started; exec sleep 600'"
        result = await self.start(follower, self.new_write("sleeper"), sleeper, pattern="started")
        if result and result.get("matched"):
            following = asyncio.create_task(follow())
            if await self.call(interrupter, "interrupt"):
                self.tally[Count.INTERRUPTS] += 1
                return await following
            following.cancel()
        elif result:
            self.wrong(f"a command that should go on gave {result}")
        # A client was killed, so it is not known whether the command runs.
        await self.call(follower, "interrupt")

    async def close(self, client: Client) -> None:
        result = await self.call(client, "close_session")
        if result and not result["closed"]:
            self.wrong(f"close_session gave {result}")

    async def run_last(self, client: Client) -> None:
        """Shows that the session still works, and logs which shell it has at the end."""
        if self.has_keys_reader:
            await self.call(client, "send_keys", enter=True, timeout=TIMEOUT)
        await self.call(client, "interrupt")
        if not await self.run(client):
            self.wrong("it runs no command after the faults")

    async def audit_history(self, client: Client) -> None:
        """Checks that the stored history has each command that ran, with its output."""
        listing = await asyncio.to_thread(self.user.history, self.name)
        ids = {past["command"].split()[1]: past["command_id"] for past in listing}
        for token in set(re.findall(r"command\d+\.", self.log.read_text())):
            write = self.writes[token]
            if token not in ids:
                self.wrong(f"the history lacks {token}")
            # Commands that nobody saw end may have been interrupted.
            elif write.told is Told.DONE:
                stored = await self.call(
                    client, "read_output", command_id=ids[token], max_chars=MAX_CHARS
                )
                self.compare_output(write, stored["output"] if stored else "")

    def audit_log(self) -> None:
        """Compares what ran with what the clients were told."""
        log = self.log.read_text()
        runs = Counter(re.findall(r"(?:command|reader|sleeper|keys)\d+\.", log))
        shells = set(re.findall(r" (\d+)$", log, re.MULTILINE))
        self.tally[Count.SESSIONS] += 1
        if len(shells) > 1:
            self.tally.complain(Count.LOST_SHELLS, self.name, len(shells) - 1)
        for token, write in self.writes.items():
            what = f"{self.name}: {token}"
            if runs[token]:
                self.tally[Count.KEYS if token.startswith("keys") else Count.COMMANDS] += 1
                self.tally[Count.LINES] += write.lines
            if runs[token] > 1:
                self.tally.complain(Count.REPEATED, what, runs[token] - 1)
            if write.told is Told.DONE and not runs[token]:
                self.tally.complain(Count.NEVER_RAN, what)
            if write.told is Told.NOT_DONE and runs[token]:
                self.tally.complain(Count.RAN_ANYWAY, what)
            if write.lost_lines and write.is_loss_silent:
                self.tally.complain(Count.LOST_LINES, what, len(write.lost_lines))
            else:
                self.tally[Count.TOLD_LOST_LINES] += len(write.lost_lines)


class Workload:
    """Workers that use the sessions through the clients, each with its own random numbers."""

    def __init__(self, user: User, clients: list[Client], tally: Tally, seed: int) -> None:
        self.user, self.clients, self.tally, self.seed = user, clients, tally, seed
        self.lasting: list[Session] = []
        self.short_lived: list[Session] = []
        self.workers: list[asyncio.Task[None]] = []
        self.is_stopping = False

    async def open_sessions(self, count: int, client: Client) -> None:
        """Opens the lasting sessions. Of each six, one takes keys and one takes interrupts."""
        for index in range(count):
            kind = {1: "keys", 2: "interrupts"}.get(index % 6, "commands")
            session = Session(f"{kind}-{index}", self.user, self.tally)
            self.lasting.append(session)
            await (session.start_keys_reader if kind == "keys" else session.run)(client)

    def start(self, openers: int) -> None:
        seeds = (Random(f"{self.seed}-{index}") for index in itertools.count())
        for session in self.lasting:
            if session.name.startswith("interrupts"):
                work = [self.interrupt_commands(session, next(seeds))]
            else:
                work = [self.send_bursts(session, next(seeds)) for _ in range(2)]
            self.workers += map(asyncio.create_task, work)
        for _ in range(openers):
            self.workers.append(asyncio.create_task(self.open_and_close(next(seeds))))

    async def stop(self) -> None:
        self.is_stopping = True
        await asyncio.gather(*self.workers)

    async def goes_on(self, random: Random, longest_pause: float) -> bool:
        await asyncio.sleep(random.uniform(0, longest_pause))
        return not self.is_stopping

    async def send_bursts(self, session: Session, random: Random) -> None:
        """Has one client at a time make several writes at once."""
        while await self.goes_on(random, 1.5):
            client, count = random.choice(self.clients), random.choice([1, 2, 3, 6, 12, 24])
            if session.has_keys_reader:
                await asyncio.gather(*(session.send_keys(client) for _ in range(count)))
                continue
            shapes = random.choices(list(SHAPES), list(SHAPES.values()), k=count)
            if count == 24:
                # The slow one gives a pause time to begin. The large replies then fill the socket,
                # and those after them wait in the daemon, where a fault loses them.
                shapes[:3] = [SLOW, LARGE, LARGE]
            runs = [session.run(client, lines, random.randrange(4), slow) for lines, slow in shapes]
            await asyncio.gather(*runs)

    async def interrupt_commands(self, session: Session, random: Random) -> None:
        while await self.goes_on(random, 0.2):
            await session.interrupt_once(*random.sample(self.clients, 2))

    async def open_and_close(self, random: Random) -> None:
        """Opens a session, uses it before and after a pause, and closes it."""
        while await self.goes_on(random, 0.1):
            session = Session(f"short-{len(self.short_lived)}", self.user, self.tally)
            self.short_lived.append(session)
            client = random.choice(self.clients)
            # If the client is killed, the session may not exist yet.
            while not await session.run(client):
                if not await self.goes_on(random, 0.1):
                    return
            await asyncio.sleep(random.uniform(0, 0.5))
            await session.run(client)
            await session.close(client)

    async def audit(self, client: Client, has_history: bool) -> None:
        await asyncio.gather(*(session.run_last(client) for session in self.lasting))
        if has_history:
            await asyncio.gather(*(session.audit_history(client) for session in self.lasting))
        for session in self.lasting + self.short_lived:
            session.audit_log()
