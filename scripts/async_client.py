"""An MCP client that has many calls open at once, and whose server can be paused and killed."""

import asyncio
import contextlib
import itertools
import json
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from pathlib import Path

from harness import HELLO, Json, ServerGone, User, encode, result_of, tool_result

LONGEST_REPLY = 64 << 20


class Connection:
    """One cleat-mcp process."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.ids = itertools.count(1)
        self.open_requests: dict[int, asyncio.Future[Json]] = {}
        self.reader = asyncio.create_task(self.read_replies())

    async def read_replies(self) -> None:
        assert self.process.stdout
        while (line := await self.process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            reply = self.open_requests.pop(message.get("id"), None)
            if reply and not reply.cancelled():
                reply.set_result(message)
        for reply in self.open_requests.values():
            if not reply.cancelled():
                reply.set_exception(ServerGone())
        await self.process.wait()

    def send(self, **message: object) -> None:
        assert self.process.stdin
        if self.reader.done() or self.process.stdin.is_closing():
            raise ServerGone
        self.process.stdin.write(encode(message))

    async def request(self, method: str, **parameters: object) -> Json:
        assert self.process.stdout
        if self.process.stdout.at_eof():
            raise ServerGone
        number = next(self.ids)
        self.send(id=number, method=method, params=parameters)
        reply = self.open_requests[number] = asyncio.get_running_loop().create_future()
        return result_of(await reply)

    def send_signal(self, kind: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.send_signal(kind)


class Client:
    """An agent's cleat-mcp. The first call after it has been killed starts another."""

    def __init__(self, user: User, programs: Path) -> None:
        self.user, self.program = user, programs / "cleat-mcp"
        self.connection: Connection | None = None
        # Keeps a process from being paused or killed before it has answered `initialize`.
        self.lock = asyncio.Lock()

    async def connect(self) -> Connection:
        async with self.lock:
            if not self.connection:
                process = await asyncio.create_subprocess_exec(
                    self.program,
                    env=self.user.environment,
                    cwd=self.user.project,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=DEVNULL,
                    limit=LONGEST_REPLY,
                )
                self.connection = Connection(process)
                await self.connection.request("initialize", **HELLO)
                self.connection.send(method="notifications/initialized")
            return self.connection

    async def call(self, tool: str, **arguments: object) -> Json:
        """The JSON in a tool's result. It raises `ServerGone` only if `kill` was called."""
        connection = await self.connect()
        try:
            reply = await connection.request("tools/call", name=tool, arguments=arguments)
        except ServerGone:
            if connection is not self.connection:
                raise
            await self.kill()
            raise ChildProcessError("cleat-mcp ended by itself") from None
        return tool_result(reply)

    def open_calls(self) -> int:
        return len(self.connection.open_requests) if self.connection else 0

    async def send_signal(self, kind: signal.Signals) -> None:
        async with self.lock:
            if self.connection:
                self.connection.send_signal(kind)

    async def kill(self) -> None:
        async with self.lock:
            connection, self.connection = self.connection, None
            if connection:
                connection.send_signal(signal.SIGKILL)
                await connection.reader
