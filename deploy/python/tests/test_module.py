"""Tests the module of an installed wheel against its real binary. `.ci/wheel` runs this file."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import warpfleet

KERNEL = """
__global__ void fill(float* out, int reach) {
  out[(blockIdx.x * blockDim.x + threadIdx.x) * reach] = 1.0f;
}
"""
BENCHMARK = """
name = "fill"
source = "fill.cu"
kernel = "fill"
grid = ["blocks"]
block = ["threads"]
args = [{ name = "out", type = "f32", length = "blocks * threads" }, { name = "reach", type = "i32", value = "reach" }]
axes = { blocks = [2], threads = [32], reach = [1], note = ["plain"], tuned = [false] }
"""
A100 = "emulated:a100"
OUT_OF_BOUNDS = 1_000_000


class InFolderWithBenchmark(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        Path("fill.cu").write_text(KERNEL)
        Path("fill.toml").write_text(BENCHMARK)
        self.notes = io.StringIO()

    def run_file(self, file: str | Path = "fill.toml", **arguments: Any) -> list[warpfleet.Record]:
        with contextlib.redirect_stderr(self.notes):
            return warpfleet.run(file, **{"targets": A100, "db": "runs.db", **arguments})


class Records(InFolderWithBenchmark):
    def test_each_cell_is_a_flat_record(self) -> None:
        records = self.run_file(Path("fill.toml"), axes={"blocks": range(1, 3), "tuned": True}, labels={"try": 1})

        self.assertEqual([record["axis.blocks"] for record in records], [1, 2])
        # Each warp stores 128 bytes, which are four sectors.
        self.assertEqual([record["global_store_transactions"] for record in records], [4, 8])
        first = records[0]
        self.assertEqual([first["run"], first["target"], first["status"], first["label.try"]], [1, A100, "ok", "1"])
        self.assertIs(first["emulated"], True)
        self.assertIs(first["axis.tuned"], True)
        self.assertGreater(first["time_ns"], 0)
        self.assertIn("NVRTC", first["environment.compiler"])
        self.assertEqual([name for name, value in first.items() if isinstance(value, dict)], [])

    def test_a_stored_run_gives_the_same_records(self) -> None:
        first = self.run_file()
        latest = self.run_file(targets=[A100, "emulated:h100"])

        self.assertEqual(len(latest), 2)
        self.assertEqual(warpfleet.results(1, db="runs.db"), first)
        self.assertEqual(warpfleet.results(db=Path("runs.db")), latest)
        with self.assertRaisesRegex(warpfleet.WarpfleetError, "run 7"):
            warpfleet.results(7, db="runs.db")

    def test_the_commands_notes_are_passed_on(self) -> None:
        Path("fill.cu").write_text(KERNEL.replace("1.0f", f"{os.getpid()}.0f"))

        self.run_file()

        self.assertIn("Compiling", self.notes.getvalue())


class UsersText(InFolderWithBenchmark):
    def test_text_reaches_the_command_as_it_is(self) -> None:
        name = "--track; $(touch made) 'ü'.toml"
        text = '--db=$(touch made); "ü" = `x`'
        Path("fill.toml").rename(name)

        [record] = self.run_file(name, axes={"note": text}, labels={"-why": text}, db="-runs.db")

        self.assertEqual([record["axis.note"], record["label.-why"]], [text, text])
        self.assertTrue(Path("-runs.db").exists())
        self.assertFalse(Path("made").exists())

    def test_what_the_command_would_misread_is_refused(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"axes": {"note": "pair<int, int>"}}, "has a comma"),
            ({"axes": {"note": ["a", ""]}}, "is empty"),
            ({"axes": {"note": "float[4]"}}, "a bracket"),
            ({"axes": {"blocks": [None]}}, "not None"),
            ({"axes": {"blocks": [[1, 2]]}}, r"not \[1, 2\]"),
            ({"axes": {"blocks": []}}, "`blocks` is empty"),
            ({"axes": {"blocks=1": 2}}, "not the name of one axis"),
            ({"labels": {"a=b": "c"}}, "cannot contain `=`"),
            ({"labels": {"a": "\0"}}, "null"),
            ({"file": []}, "`files` is empty"),
            ({"targets": []}, "`targets` is empty"),
        ]
        for arguments, message in cases:
            with self.subTest(arguments), self.assertRaisesRegex(warpfleet.BadInputError, message):
                self.run_file(**arguments)


class Failures(InFolderWithBenchmark):
    def test_a_compilers_error_is_bad_input_with_its_line(self) -> None:
        Path("fill.cu").write_text(KERNEL.replace("1.0f", "one"))

        with self.assertRaisesRegex(warpfleet.BadInputError, r'(?s)^fill\.cu:3.*"one" is undefined'):
            self.run_file()

    def test_a_failed_cell_raises_with_its_reason_and_all_records(self) -> None:
        with self.assertRaisesRegex(warpfleet.RunFailedError, f"^1 of 2 cells failed\n  fill on {A100}: ") as raised:
            self.run_file(axes={"reach": [1, OUT_OF_BOUNDS]})

        # A pool of processes pickles an exception.
        records = pickle.loads(pickle.dumps(raised.exception)).records
        self.assertEqual([record["reason_code"] for record in records], [None, "illegal_address"])

    def test_without_the_check_a_failed_cell_is_a_record(self) -> None:
        [record] = self.run_file(axes={"reach": OUT_OF_BOUNDS}, check=False)

        self.assertEqual([record["status"], record["time_ns"]], ["failed", None])

    def test_a_run_that_skips_every_cell_raises(self) -> None:
        with self.assertRaisesRegex(warpfleet.RunFailedError, "(?s)every cell was skipped.*1024"):
            self.run_file(axes={"threads": 1024}, targets="emulated:tesla-c1060")


class AsProgram(unittest.TestCase):
    def test_the_module_runs_the_command_and_has_its_status(self) -> None:
        command = [sys.executable, "-m", "warpfleet"]

        version = subprocess.run([*command, "--version"], capture_output=True, text=True)
        refused = subprocess.run([*command, "check", "absent.toml"], capture_output=True, text=True)

        self.assertRegex(version.stdout, r"^warpfleet \d")
        self.assertEqual(refused.returncode, 2)
        self.assertIn("absent.toml", refused.stderr)
