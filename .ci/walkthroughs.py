#!/usr/bin/env python3
"""Runs the pages in docs/walkthroughs as they are written, and checks the links of all Markdown files.

Usage: .ci/walkthroughs.py BINARY [PAGE...]. WARPFLEET_NVRTC must name NVRTC 12.9, which made the pages' figures.

Each page runs in one shell, in a temporary home folder that has a copy of the examples in ~/warpfleet/examples.

- A code block with `file=NAME` after its language is written to that file.
- In a `console` block, a line that starts with `$ ` is a command, and a backslash continues it on the next line.
  The lines below a command must be all that it prints, on standard output and standard error together.
- In that output, a line of `...` stands for any number of lines, and a `<placeholder>` for any text within a line.
  Empty lines and the width of the gaps between words do not count.
- A command must exit with 0, unless the next command is `echo $?` and so shows the status.
- No other code block is run.

The ports 7460 and 7461 are replaced by free ones. Nothing else in a page is changed.
"""

import contextlib
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CODE_BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND_TIMEOUT_SECONDS = 300
DEFAULT_PORTS = ("7460", "7461")


class PageError(Exception):
    """A page does not do what it says."""


@dataclass
class File:
    line: int
    name: str
    text: str


@dataclass
class Command:
    line: int
    text: str
    shown_output: list[str] = field(default_factory=list)
    may_fail: bool = False


@dataclass
class Outcome:
    status: int
    output: str


def parse_steps(markdown: str) -> list[File | Command]:
    steps: list[File | Command] = []
    for block in CODE_BLOCK.finditer(markdown):
        header, body = block.groups()
        first_line = markdown.count("\n", 0, block.start(2)) + 1
        if file_name := re.search(r" file=(\S+)", header):
            steps.append(File(first_line, file_name[1], body))
        elif header == "console":
            steps.extend(parse_commands(body, first_line))
    return steps


def parse_commands(block: str, first_line: int) -> list[Command]:
    commands: list[Command] = []
    for number, line in enumerate(block.splitlines(), first_line):
        if commands and commands[-1].text.endswith("\\"):
            commands[-1].text += "\n" + line
        elif line.startswith("$ "):
            if commands and line == "$ echo $?":
                commands[-1].may_fail = True
            commands.append(Command(number, line.removeprefix("$ ")))
        elif commands:
            commands[-1].shown_output.append(line)
        else:
            raise PageError(f"line {number}: a console block must start with a command")
    return commands


def normalized(lines: list[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines if line.strip()]


def output_matches(shown: list[str], printed: str) -> bool:
    pattern = ""
    for line in normalized(shown):
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            literals = re.split(r"<[a-z -]+>", line)
            pattern += ".+".join(re.escape(literal) for literal in literals) + "\n"

    text = "".join(line + "\n" for line in normalized(printed.splitlines()))
    return re.fullmatch(pattern, text) is not None


def with_free_ports(markdown: str) -> str:
    """Replaces the default ports, on which a developer's own coordinator or dashboard may be listening."""
    with contextlib.ExitStack() as listeners:
        for port in DEFAULT_PORTS:
            listener = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
            markdown = re.sub(rf"\b{port}\b", str(listener.getsockname()[1]), markdown)
    return markdown


def make_home(home: Path, binary: Path) -> dict[str, str]:
    """Fills a new user's home folder, and returns that user's environment."""
    shutil.copytree(ROOT / "examples", home / "warpfleet" / "examples")
    (home / "bin").mkdir()
    (home / "bin" / "warpfleet").symlink_to(binary)
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.org\n")
    return {
        "HOME": str(home),
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "LANG": "C.UTF-8",
        "COLUMNS": "110",
        # The pages show what a machine without a GPU prints.
        "CUDA_VISIBLE_DEVICES": "",
        "WARPFLEET_NVRTC": os.path.abspath(os.environ["WARPFLEET_NVRTC"]),
    }


class Shell:
    """One bash process, which keeps its folder, variables and background jobs from one command to the next."""

    def __init__(self, home: Path, binary: Path) -> None:
        self.output_file = home / ".output"
        self.last_status = 0
        self.process = subprocess.Popen(
            ["bash"],
            cwd=home,
            env=make_home(home, binary),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def run(self, command: str) -> Outcome:
        assert self.process.stdin and self.process.stdout
        # The subshell gives `$?` the status of the page's previous command.
        script = (
            f"(exit {self.last_status}); eval {shlex.quote(command)} "
            f"</dev/null >{shlex.quote(str(self.output_file))} 2>&1; echo $?\n"
        )
        self.process.stdin.write(script.encode())

        finished, _, _ = select.select([self.process.stdout], [], [], COMMAND_TIMEOUT_SECONDS)
        status = self.process.stdout.readline() if finished else b""
        if not status:
            raise PageError(f"`{command}` timed out or ended the shell, after:\n{self.output_file.read_text()}")
        self.last_status = int(status)
        return Outcome(self.last_status, self.output_file.read_text())

    def close(self) -> None:
        """Kills the shell and its background jobs, which share its process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def run_step(shell: Shell, step: File | Command) -> None:
    if isinstance(step, File):
        if shell.run(f"printf %s {shlex.quote(step.text)} >{shlex.quote(step.name)}").status != 0:
            raise PageError(f"line {step.line}: cannot write {step.name}")
        return

    outcome = shell.run(step.text)
    if outcome.status != 0 and not step.may_fail:
        raise PageError(f"line {step.line}: `{step.text}` exits with {outcome.status}:\n{outcome.output}")
    if not output_matches(step.shown_output, outcome.output):
        raise PageError(f"line {step.line}: `{step.text}` does not print what the page shows, but:\n{outcome.output}")


def run_page(page: Path, binary: Path) -> None:
    steps = parse_steps(with_free_ports(page.read_text()))
    if not steps:
        raise PageError("the page has nothing to run")

    with tempfile.TemporaryDirectory() as home, contextlib.closing(Shell(Path(home), binary)) as shell:
        for step in steps:
            run_step(shell, step)


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page: Path) -> set[str]:
    """Returns the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def main() -> int:
    if len(sys.argv) < 2 or "WARPFLEET_NVRTC" not in os.environ:
        print(__doc__, file=sys.stderr)
        return 2
    binary = Path(sys.argv[1]).resolve(strict=True)
    walkthroughs = [Path(name) for name in sys.argv[2:]] or sorted(ROOT.glob("docs/walkthroughs/*.md"))

    # SIGTERM then unwinds as Ctrl-C does, which ends a page's background jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    problems = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in broken_links(page):
            problems.append(f"{page}: the link to {link} is broken")

    for page in walkthroughs:
        try:
            run_page(page, binary)
            print(f"{page.name} runs as written")
        except PageError as error:
            problems.append(f"{page}: {error}")

    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
