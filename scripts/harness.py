"""A scratch user and a small MCP client, for the scripts that drive cleat from outside."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent
# The parameters of MCP's `initialize`.
HELLO: Json = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "script", "version": "1"},
}


class ServerGone(Exception):
    """The server closed its output before it replied."""


class Refused(Exception):
    """A tool call or a cleatctl command gave an error."""


def release_programs() -> Path:
    """Builds cleat, and returns the folder with its programs."""
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target" / "release"


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def result_of(reply: Json) -> Json:
    """The result in a JSON-RPC reply."""
    if "error" in reply:
        raise Refused(reply["error"]["message"])
    return dict(reply["result"])


def tool_result(result: Json) -> Json:
    """The JSON in the result of `tools/call`."""
    text = result["content"][0]["text"]
    if result.get("isError"):
        raise Refused(text)
    return dict(json.loads(text))


class Server:
    """An MCP server on stdio, which is sent one request at a time."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], folder: Path) -> None:
        self.process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.last_id = 0
        self.request("initialize", **HELLO)
        self.send(method="notifications/initialized")

    def send(self, **message: object) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(encode(message))
            self.process.stdin.flush()
        except BrokenPipeError as error:
            raise ServerGone from error

    def request(self, method: str, **parameters: object) -> Json:
        assert self.process.stdout
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=parameters)
        while (line := self.process.stdout.readline()).endswith(b"\n"):
            message: Json = json.loads(line)
            if message.get("id") == self.last_id and "method" not in message:
                return result_of(message)
        raise ServerGone

    def call(self, tool: str, **arguments: object) -> Json:
        """The JSON in a tool's result."""
        return tool_result(self.request("tools/call", name=tool, arguments=arguments))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class User:
    """A home, a project and a daemon of their own, which end with the `with` block."""

    def __init__(self, programs: Path, shell: str = "bash") -> None:
        self.programs = programs.resolve()
        self.root = Path(tempfile.mkdtemp(prefix="cleat-")).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        self.project.mkdir()
        for folder in (".local/share", ".cache"):
            # Without these, fish parses every man page in the background.
            (self.home / folder / "fish/generated_completions").mkdir(parents=True)
        (self.home / ".zshrc").touch()
        self.environment = {
            "HOME": str(self.home),
            "CLEAT_HOME": str(self.root / "state"),
            "SHELL": shutil.which(shell) or shell,
            "LANG": "C.UTF-8",
            "PATH": f"{self.programs}:/usr/local/bin:/usr/bin:/bin",
        }
        self.servers: list[Server] = []

    def server(self, *command: str) -> Server:
        """Starts `command`, or else cleat-mcp."""
        words = command or [str(self.programs / "cleat-mcp")]
        server = Server(words, self.environment, self.project)
        self.servers.append(server)
        return server

    def configure(self, text: str) -> None:
        """Writes config.toml."""
        state = Path(self.environment["CLEAT_HOME"])
        state.mkdir(mode=0o700, exist_ok=True)
        (state / "config.toml").write_text(text)

    def ctl(self, *arguments: str, programs: Path | None = None) -> str:
        """What a cleatctl command that must succeed prints."""
        done = subprocess.run(
            [(programs or self.programs) / "cleatctl", *arguments],
            env=self.environment,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        if done.returncode != 0:
            raise Refused(f"cleatctl {' '.join(arguments)}: {done.stderr.strip()}")
        return done.stdout

    def daemon_pid(self) -> int:
        return int(json.loads(self.ctl("status", "--json"))["pid"])

    def history(self, session: str) -> list[Json]:
        return list(json.loads(self.ctl("history", session, "-n", "999999", "--json"))["history"])

    def processes(self) -> Iterator[Path]:
        """The /proc folder of each process that this user has started. Only Linux has any."""
        # No other process has this scratch folder as its HOME.
        own_home = f"HOME={self.home}".encode()
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if own_home in (folder / "environ").read_bytes().split(b"\0"):
                    yield folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.kill()
        try:
            self.ctl("daemon", "stop", "--force")
        finally:
            # A broken daemon leaves its shells behind, and so do the benchmark's other contenders.
            for folder in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(folder.name), signal.SIGKILL)
            shutil.rmtree(self.root, ignore_errors=True)
