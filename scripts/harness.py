"""A scratch user and a small MCP client, for the scripts that drive cleat from outside."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent


class ServerGone(Exception):
    """The server closed its output before it replied."""


class Refused(Exception):
    """A tool call gave an error."""


def release_programs() -> Path:
    """Builds cleat, and returns the folder with its programs."""
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target" / "release"


class Server:
    """An MCP server on stdio, for one thread."""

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
        client = {"name": "script", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message: object) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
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
                if "error" in message:
                    raise Refused(message["error"]["message"])
                return dict(message["result"])
        raise ServerGone

    def call(self, tool: str, **arguments: object) -> Json:
        """The JSON in a tool's result."""
        result = self.request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return dict(json.loads(result["content"][0]["text"]))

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

    def ctl(self, *arguments: str) -> str:
        """What a cleatctl command that must succeed prints."""
        command = [str(self.programs / "cleatctl"), *arguments]
        return subprocess.check_output(command, env=self.environment, cwd=self.project, text=True)

    def daemon_pid(self) -> int:
        return int(json.loads(self.ctl("status", "--json"))["pid"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.kill()
        self.ctl("daemon", "stop", "--force")
        shutil.rmtree(self.root, ignore_errors=True)
