"""Runs the same cells through Warpfleet and through nvbench, on one GPU in one go, and prints how they compare.

Needs `pip install cuda-bench cupy-cuda13x` (or cupy-cuda12x). Usage: compare.py PATH_TO_WARPFLEET
"""

import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
KERNELS = ["saxpy", "polynomial", "gather", "smooth"]
CELLS = 32
RUNS = 8
SHORTEST_NS, LONGEST_NS = 10e3, 3e6
COPY_MEGABYTES = [256, 1024]

Cell = tuple[str, int]


@dataclass
class Timed:
    times_ns: list[float]
    seconds: float


def warpfleet(arguments: list[str], folder: Path) -> Timed:
    """The seconds are the whole process's."""
    command = [sys.argv[1], "run", *arguments, "--target", "gpu:*", "--format", "json", "--db", str(folder / "w.db")]
    started = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - started
    return Timed([result["time_ns"] for result in json.loads(output)["results"]], seconds)


def spelt(cells: list[Cell]) -> str:
    return ",".join(f"{kernel}:{size}" for kernel, size in cells)


def warpfleet_cells(cells: list[Cell], folder: Path) -> Timed:
    return warpfleet([str(HERE / "cells.toml"), "--axis", f"kernel,size={spelt(cells)}"], folder)


def nvbench(cells: list[Cell], options: list[str], folder: Path) -> Timed:
    """The seconds are those that nvbench spent measuring, without its start and its set-up."""
    report = folder / "nvbench.json"
    command = [sys.executable, str(HERE / "peer.py"), spelt(cells), "--json", str(report), *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    states = json.loads(report.read_text())["benchmarks"][0]["states"]
    summaries = [{summary["tag"]: summary["data"] for summary in state["summaries"]} for state in states]

    def values(tag: str) -> list[float]:
        return [float(summary[tag][0]["value"]) for summary in summaries]

    return Timed([seconds * 1e9 for seconds in values("nv/cold/time/gpu/mean")], sum(values("nv/cold/walltime")))


def choose_cells(folder: Path) -> list[Cell]:
    """Kernels take turns, with sizes that put their times evenly on a log scale."""
    wanted = [SHORTEST_NS * (LONGEST_NS / SHORTEST_NS) ** (index / (CELLS - 1)) for index in range(CELLS)]
    cells = [(KERNELS[index % len(KERNELS)], math.ceil(time_ns / 10)) for index, time_ns in enumerate(wanted)]
    for _ in range(6):
        found = warpfleet_cells(cells, folder).times_ns
        cells = [
            (kernel, math.ceil(size * aim / ns)) for (kernel, size), aim, ns in zip(cells, wanted, found, strict=True)
        ]
    return cells


def apart_percent(times: Timed, baseline: Timed) -> tuple[float, float]:
    """At the median cell and at the 90th percentile."""
    apart = [100 * abs(a / b - 1) for a, b in zip(times.times_ns, baseline.times_ns, strict=True)]
    return statistics.median(apart), statistics.quantiles(apart, n=10, method="inclusive")[-1]


def main() -> None:
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cells = choose_cells(folder)
        runs = [warpfleet_cells(cells, folder) for _ in range(RUNS)]
        default = nvbench(cells, [], folder)
        entropy = nvbench(cells, ["--stopping-criterion", "entropy"], folder)
        sizes = ",".join(map(str, COPY_MEGABYTES))
        stream = warpfleet(["stream", f"--axis=megabytes={sizes}", "--axis=stride=1", "--axis=occupancy=100"], folder)
        copy = nvbench([("memcpy", size) for size in COPY_MEGABYTES], ["--stopping-criterion", "entropy"], folder)

    first, second = runs[:2]
    print(f"{'cell':20}{'Warpfleet, µs':>14}{'again':>10}{'nvbench':>10}{'entropy':>10}")
    for cell, *times in zip(cells, first.times_ns, second.times_ns, default.times_ns, entropy.times_ns, strict=True):
        print(f"{spelt([cell]):24}" + "".join(f"{time_ns / 1e3:10.2f}" for time_ns in times))
    seconds = max(run.seconds for run in runs)
    print(f"\nWarpfleet's whole process, the slowest of {RUNS}: {seconds:.2f} s")
    for rule, peer, factor in [("default", default, 20), ("entropy", entropy, 5)]:
        print(
            f"nvbench, {rule} rule: {peer.seconds:.1f} s, {peer.seconds / seconds:.1f} times as long (target {factor})"
        )
    repeats = [apart_percent(a, b) for a, b in itertools.combinations(runs, 2)]
    for what, pairs, target in [
        ("Warpfleet against itself", repeats, "0.15% and 0.5%"),
        ("Warpfleet against nvbench", [apart_percent(run, default) for run in runs], "1% at the median"),
        ("nvbench's two rules", [apart_percent(entropy, default)], "none"),
    ]:
        medians, highs = zip(*pairs, strict=True)
        print(f"{what} (target {target}), the typical and the worst of {len(pairs)} pairs of runs:")
        print(f"  at the median {statistics.median(medians):.3f}% and {max(medians):.3f}%")
        print(f"  at the 90th percentile {statistics.median(highs):.3f}% and {max(highs):.3f}%")
    met = sum(median <= 0.15 and high <= 0.5 for median, high in repeats)
    print(f"{met} of {len(repeats)} pairs of Warpfleet's runs meet both targets")
    for size, ours_ns, theirs_ns in zip(COPY_MEGABYTES, stream.times_ns, copy.times_ns, strict=True):
        print(f"stream at {size} MiB: {100 * theirs_ns / ours_ns:.1f}% of the driver's copy (target 97%)")


if __name__ == "__main__":
    main()
