"""Runs the Action on scratch repositories. `.ci/run` provides NVRTC, and a cargo that builds nothing."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import ClassVar

from runner import ACTION, ROOT, Outcome, Runner

MATRIX = """
name = "nightly"
targets = ["emulated:a100"]

[[benchmark]]
use = "transpose.toml"
axes = { n = [256], variant = ["padded"] }
"""
# The replacements in transpose.cu that a pull request makes.
HARMLESS = ("// Transposes", "// This transposes")
SLOWER = ("TILE + PADDING", "TILE")
WRONG = ("tile[column][row]", "tile[row][column]")


def git(folder: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    command = ["git", "-C", str(folder), *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Gate(unittest.TestCase):
    runner: ClassVar[Runner]
    first_push: ClassVar[Outcome]

    @classmethod
    def setUpClass(cls) -> None:
        """A push to the default branch fills the cache."""
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.runner = Runner(folder)
        git(folder, "init", "workspace")
        cls.first_push = cls.runner.run(folder / "workspace", {"event_name": "push", "sha": ""}, {"files": "any.toml"})
        if cls.first_push.status != 0:
            raise AssertionError(cls.first_push.log)

    def setUp(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.workspace = folder / "workspace"
        self.origin = folder / "origin"
        git(folder, "init", "--initial-branch=main", "origin")
        for name in ("transpose.cu", "transpose.toml"):
            shutil.copy(ROOT / "examples" / name, self.origin)
        (self.origin / "nightly.toml").write_text(MATRIX)
        git(self.origin, "add", ".")
        git(self.origin, "commit", "--message=Add a benchmark")
        git(self.origin, "branch", "proposal")

    def commit(self, branch: str, change: tuple[str, str]) -> None:
        git(self.origin, "switch", branch)
        source = self.origin / "transpose.cu"
        source.write_text(source.read_text().replace(*change))
        git(self.origin, "commit", "--all", "--message=Change the kernel")

    def open_pull_request(self, change: tuple[str, str], checked_out: str = "refs/pull/1/merge") -> None:
        """Merges the change as GitHub does, and makes the shallow checkout that actions/checkout makes."""
        self.commit("proposal", change)
        git(self.origin, "switch", "--detach", "main")
        git(self.origin, "merge", "--no-ff", "--no-edit", "proposal")
        git(self.origin, "update-ref", "refs/pull/1/merge", "HEAD")

        git(self.origin, "init", str(self.workspace))
        git(self.workspace, "remote", "add", "origin", self.origin.as_uri())
        git(self.workspace, "fetch", "--depth=1", "origin", checked_out)
        git(self.workspace, "switch", "--detach", "FETCH_HEAD")

    def gate(self, status: int, event: str = "pull_request", **inputs: str) -> Outcome:
        github = {"event_name": event, "sha": git(self.origin, "rev-parse", "refs/pull/1/merge")}
        if event == "merge_group":
            github["event.merge_group.base_sha"] = git(self.origin, "rev-parse", "main")
        outcome = self.runner.run(self.workspace, github, {"files": "nightly.toml", "cuda": "none", **inputs})
        self.assertEqual(outcome.status, status, outcome.log)
        return outcome

    def test_a_push_builds_and_saves_the_wheel_and_says_that_it_compared_nothing(self) -> None:
        self.assertIn("Save the wheel", self.first_push.steps_run)
        self.assertIn("compared nothing", self.first_push.summary)
        self.assertEqual(self.first_push.outputs, {"junit": ""})

    def test_a_harmless_change_passes_without_a_build(self) -> None:
        self.open_pull_request(HARMLESS)

        outcome = self.gate(0)

        self.assertNotIn("Build the wheel", outcome.steps_run)
        self.assertIn("1 same", outcome.summary)
        self.assertIn('failures="0"', Path(outcome.outputs["junit"]).read_text())
        self.assertEqual(git(self.workspace, "status", "--porcelain"), "")

    def test_a_slowdown_fails_unless_the_threshold_allows_it(self) -> None:
        self.open_pull_request(SLOWER)

        outcome = self.gate(3, targets="emulated:a100,emulated:h100")

        self.assertIn("bank conflicts", outcome.summary)
        self.assertIn("::error title=Warpfleet::2 of 2 cells got slower", outcome.log)
        self.assertIn('failures="2"', Path(outcome.outputs["junit"]).read_text())
        self.gate(3, event="merge_group")
        self.gate(0, threshold="900%")

    def test_a_wrong_output_fails_with_a_given_wheel(self) -> None:
        self.open_pull_request(WRONG)

        outcome = self.gate(1, wheel=f"{self.runner.cache}/*/warpfleet-*.whl")

        self.assertEqual(outcome.steps_run, ["Compare the kernels"])
        self.assertIn("wrong output", outcome.summary)

    def test_a_slowdown_on_the_base_branch_is_not_the_pull_requests(self) -> None:
        self.commit("main", SLOWER)
        self.open_pull_request(HARMLESS)

        self.assertIn("1 same", self.gate(0).summary)

    def test_a_checkout_of_the_branch_needs_a_revision(self) -> None:
        self.open_pull_request(SLOWER, checked_out="proposal")

        self.assertIn("not the pull request's merge commit", self.gate(2).log)
        self.assertIn("cannot be fetched", self.gate(2, against="origin/trunk").log)
        self.gate(3, against="origin/main")

    def test_an_event_that_checks_out_the_base_does_not_pass(self) -> None:
        self.open_pull_request(SLOWER, checked_out="main")

        self.assertIn("use pull_request", self.gate(2, event="pull_request_target").log)

    def test_bad_inputs_are_named(self) -> None:
        self.open_pull_request(HARMLESS)

        self.assertIn("'files' names no", self.gate(2, files=" \n").log)
        self.assertIn("must be 12, 13 or none", self.gate(2, cuda="11").log)
        self.assertIn("one .whl file", self.gate(2, wheel="warpfleet").log)
        self.assertIn("absent.toml", self.gate(2, files="nightly.toml\r\n  absent.toml\n").summary)
        self.assertIn("unknown axis `m`", self.gate(2, arguments="--axis\nm=1").summary)

    def test_an_input_is_never_run(self) -> None:
        self.open_pull_request(HARMLESS)

        outcome = self.gate(2, files="$(touch made).toml")

        self.assertIn("$(touch made).toml", outcome.summary)
        self.assertFalse((self.workspace / "made").exists())
        self.assertEqual([step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")], [])
