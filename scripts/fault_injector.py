"""The faults that `faults` inflicts on its own daemon, keeper and clients."""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from random import Random

from async_client import Client
from harness import Refused, User

# How often each fault is chosen, relative to the others. Each is a method of `Injector`.
WEIGHTS = {
    "restart": 6,
    "kill_daemon": 6,
    "kill_daemon_twice": 2,
    "kill_during_restart": 2,
    "kill_keeper": 1,
    "stop_keeper": 1,
    "kill_client": 2,
    "pause_client": 4,
}
# Seconds that a process may take to replace one that was killed.
PATIENCE = 20


class Stuck(Exception):
    """cleat did not recover from a fault."""


def send_signal(pid: int, kind: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, kind)


async def output_of(*command: str) -> str:
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    return done.stdout.strip()


async def await_pid(what: str, find: Callable[[], Awaitable[int | None]]) -> int:
    deadline = time.monotonic() + PATIENCE
    while not (pid := await find()):
        if time.monotonic() > deadline:
            raise Stuck(f"no {what} came in {PATIENCE} s")
    return pid


class Injector:
    """Inflicts one fault at a time. A paused client stays so through the next few."""

    def __init__(self, user: User, clients: list[Client], random: Random) -> None:
        self.user, self.clients, self.random = user, clients, random
        # For each paused client, how many more faults it sits out.
        self.paused: dict[Client, int] = {}
        self.killed_daemon = 0
        self.restart_seconds = 0.05

    async def inflict(self, fault: str) -> None:
        for client in list(self.paused):
            self.paused[client] -= 1
            if self.paused[client] < 0:
                del self.paused[client]
                await client.send_signal(signal.SIGCONT)
        await getattr(self, fault)()

    async def continue_clients(self) -> None:
        for client in self.clients:
            await client.send_signal(signal.SIGCONT)

    async def daemon(self) -> int:
        """Waits for a daemon that serves, and gives its pid."""

        async def find() -> int | None:
            with contextlib.suppress(Refused):
                pid = await asyncio.to_thread(self.user.daemon_pid)
                if pid != self.killed_daemon:
                    return pid
            return None

        return await await_pid("daemon", find)

    async def keeper(self) -> int:
        """Waits until the daemon's parent is a keeper, and gives its pid."""

        async def find() -> int | None:
            parent = await output_of("ps", "-o", "ppid=", "-p", str(await self.daemon()))
            # An orphan's parent is init or the like, which must never be signalled.
            name = parent and await output_of("ps", "-o", "comm=", "-p", parent)
            return int(parent) if name.endswith(("cleat-keeper", "cleatd")) else None

        return await await_pid("keeper", find)

    def kill(self, daemon: int) -> None:
        self.killed_daemon = daemon
        send_signal(daemon, signal.SIGKILL)

    async def restart(self) -> None:
        await self.daemon()
        began = time.monotonic()
        await asyncio.to_thread(self.user.ctl, "daemon", "restart")
        self.restart_seconds = time.monotonic() - began

    async def kill_daemon(self) -> None:
        self.kill(await self.daemon())

    async def kill_daemon_twice(self) -> None:
        """Also kills the next daemon, while it is taking the sessions over or just after."""
        keeper, delay = await self.keeper(), self.random.random() * self.restart_seconds / 2

        async def find_next() -> int | None:
            children = await output_of("pgrep", "-P", str(keeper), "-f", "cleatd .*--after-crash")
            return next((pid for pid in map(int, children.split()) if pid != first), None)

        self.kill(first := await self.daemon())
        second = await await_pid("daemon", find_next)
        await asyncio.sleep(delay)
        self.kill(second)

    async def kill_during_restart(self) -> None:
        daemon, delay = await self.daemon(), self.random.random() * self.restart_seconds
        restarting = asyncio.create_task(asyncio.to_thread(self.user.ctl, "daemon", "restart"))
        await asyncio.sleep(delay)
        # A restart is an `exec`, so the pid stays.
        self.kill(daemon)
        with contextlib.suppress(Refused):
            await restarting

    async def kill_keeper(self) -> None:
        """Also waits for the next keeper: shells do not outlive both it and the daemon."""
        keeper = await self.keeper()
        send_signal(keeper, signal.SIGKILL)

        async def find_next() -> int | None:
            pid = await self.keeper()
            return pid if pid != keeper else None

        await await_pid("keeper", find_next)

    async def stop_keeper(self) -> None:
        """Stops the keeper for a moment. Half the time, the daemon dies before it goes on."""
        keeper, daemon = await self.keeper(), await self.daemon()
        seconds, kills_daemon = self.random.uniform(0.05, 0.4), self.random.random() < 0.5
        send_signal(keeper, signal.SIGSTOP)
        try:
            await asyncio.sleep(seconds)
            if kills_daemon:
                self.kill(daemon)
        finally:
            send_signal(keeper, signal.SIGCONT)

    async def kill_client(self) -> None:
        await self.random.choice(self.clients).kill()

    async def pause_client(self) -> None:
        """Pauses the busiest client, so that its replies pile up and are lost with the daemon."""
        running = [client for client in self.clients if client not in self.paused]
        client = max(running or self.clients, key=Client.open_calls)
        self.paused.setdefault(client, self.random.randint(1, 4))
        await client.send_signal(signal.SIGSTOP)
