"""Runs cells of cells.toml through the Warpfleet binary that is the script's first argument."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")


@dataclass(frozen=True)
class Cell:
    kernel: str
    blocks: int
    steps: int = 1
    cache: str = "cold"
    sustain_s: int = 0

    @property
    def tiles(self) -> int:
        """The length of each buffer, in units of 1,024 floats."""
        return self.blocks * self.steps if self.kernel.endswith("_tiles") else self.blocks

    def __str__(self) -> str:
        return f"{self.kernel}:{self.blocks}:{self.steps}:{self.tiles}:{self.cache}:{self.sustain_s}"


@dataclass
class Run:
    results: list[dict[str, Any]]
    # The time of the whole process, from its start to its end, with a new database.
    seconds: float

    @property
    def times_ns(self) -> list[float]:
        return [result["time_ns"] for result in self.results]


def run_warpfleet(arguments: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--target", "gpu:*", "--format", "json", "--db", f"{folder}/results.db"]
        started = time.perf_counter()
        output = subprocess.run([sys.argv[1], "run", *arguments, *options], check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - started
    return Run(json.loads(output)["results"], seconds)


def run_cells(cells: list[Cell], file: str = "cells.toml") -> Run:
    """The cells run in their order, and must all differ."""
    values = ",".join(map(str, cells))
    return run_warpfleet([str(HERE / file), "--axis", f"kernel,blocks,steps,tiles,cache,sustain_s={values}"])


@dataclass
class Apart:
    """How far apart two sets of times are, in percent, at the median cell and at the 90th percentile."""

    median: float
    high: float


def apart(times_ns: list[float], baselines_ns: list[float]) -> Apart:
    percents = [
        100 * abs(time_ns / baseline_ns - 1) for time_ns, baseline_ns in zip(times_ns, baselines_ns, strict=True)
    ]
    return Apart(statistics.median(percents), statistics.quantiles(percents, n=10, method="inclusive")[-1])
