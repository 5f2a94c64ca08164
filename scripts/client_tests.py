"""Runs tests with a real agent client from npm, in a network namespace that has only loopback."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from harness import ROOT, User, release_programs

Person = TypeVar("Person", bound=User)


def eventually(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.05)


def is_installed(package: str, folder: Path) -> bool:
    """Whether `folder` has this npm package, given as NAME@VERSION, in that version."""
    name, _, version = package.rpartition("@")
    manifest = folder / "node_modules" / name / "package.json"
    return manifest.exists() and json.loads(manifest.read_text())["version"] == version


def isolate(package: str, folder: Path, programs: Path, names: list[str]) -> None:
    """Installs what is needed, and starts the script again without a network."""
    if not is_installed(package, folder):
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, package], check=True)
    if not shutil.which("ip"):
        subprocess.run([ROOT / "scripts/install-packages", "iproute2"], check=True)
    unshare = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
    again = [sys.executable, sys.argv[0], "--isolated", f"--bin={programs}", *names]
    os.execvp("unshare", [*unshare, *again])


def run_tests(
    description: str,
    package: str,
    folder: Path,
    new_person: Callable[[Path], Person],
    tests: Sequence[Callable[[Person], None]],
) -> int:
    """Installs `package` in `folder`, gives each test a new person, and returns the status."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--bin", type=Path, help="cleat's programs [default: a release build]")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.names:
        if not any(name in test.__name__ for test in tests):
            parser.error(f"no test has {name!r} in its name")
    if not options.isolated:
        isolate(package, folder, options.bin or release_programs(), options.names)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    failures = 0
    for test in tests:
        if not options.names or any(name in test.__name__ for name in options.names):
            with new_person(options.bin) as person:
                try:
                    test(person)
                    print("ok    ", test.__name__, flush=True)
                except Exception:
                    failures += 1
                    print("FAILED", test.__name__, traceback.format_exc(), flush=True)
    return 1 if failures else 0
