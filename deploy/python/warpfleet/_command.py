"""Finds the wheel's binary, and runs it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._errors import BadInputError, WarpfleetError

STATUS_OF_BAD_INPUT = 2
SECONDS_TO_CANCEL = 10


@dataclass
class Answer:
    """The JSON that a command has printed."""

    document: dict[str, Any]
    # Why the command failed all the same, if it did.
    failure: str | None


def find_binary() -> Path:
    """Gives the binary that was installed with this module. One on PATH could be of another release."""
    packages = Path(__file__).absolute().parent.parent
    # Packages are in PREFIX/lib/python3.N/site-packages or, after `pip install --target`, in PREFIX itself.
    prefix = packages.parent.parent.parent
    for binary in (packages / "bin" / "warpfleet", prefix / "bin" / "warpfleet"):
        if binary.is_file():
            return binary
    raise WarpfleetError(f"the module in {packages} has no `warpfleet` binary with it; install the wheel again")


def environment() -> dict[str, str]:
    """Tells the binary which Python is the user's. A notebook's is often not the one on PATH."""
    return {**os.environ, "WARPFLEET_PYTHON": os.environ.get("WARPFLEET_PYTHON") or sys.executable}


def ask(command: str, options: list[str], operands: list[str]) -> Answer:
    """Runs a command without a shell, and passes its notes on to `sys.stderr`. Raises unless it prints a document."""
    # After `--`, a file's name is never taken for an option.
    ended = run_to_end([str(find_binary()), command, "--format=json", *options, "--", *operands])
    notes, failure = notes_and_failure(ended)
    sys.stderr.write(notes)

    if ended.returncode == STATUS_OF_BAD_INPUT:
        raise BadInputError(failure)
    try:
        return Answer(json.loads(ended.stdout), failure)
    except json.JSONDecodeError:
        raise WarpfleetError(failure or f"warpfleet printed no JSON, but: {ended.stdout[:200]}") from None


def run_to_end(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        process = subprocess.Popen(
            arguments,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise WarpfleetError(f"cannot start {arguments[0]}: {error.strerror}") from error
    except ValueError as error:
        raise BadInputError(f"an argument cannot be passed to a command: {error}") from error

    with process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            cancel(process)
            raise
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def cancel(process: subprocess.Popen[str]) -> None:
    """SIGTERM lets the command cancel its run, which would otherwise go on if it is on a fleet."""
    process.terminate()
    try:
        process.communicate(timeout=SECONDS_TO_CANCEL)
    except subprocess.TimeoutExpired:
        process.kill()


def notes_and_failure(ended: subprocess.CompletedProcess[str]) -> tuple[str, str | None]:
    """Splits standard error where the command's error message begins."""
    if ended.returncode == 0:
        return ended.stderr, None
    lines = ended.stderr.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if line.startswith("error: "):
            return "".join(lines[:index]), "".join(lines[index:]).removeprefix("error: ").strip()

    ending = f"signal {-ended.returncode}" if ended.returncode < 0 else f"status {ended.returncode}"
    return "", f"warpfleet ended with {ending}\n{ended.stderr}".strip()
