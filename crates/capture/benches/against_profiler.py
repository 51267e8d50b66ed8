"""Holds a capture's times against Nsight Compute's for the program itself, both with a cold cache.

Usage: against_profiler.py FOLDER COMMAND...
FOLDER is a capture of COMMAND.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Kernel(NamedTuple):
    mangled_name: str
    grid: str


def profile(command: list[str]) -> dict[Kernel, list[float]]:
    """Gives the duration of each of the command's launches, in nanoseconds."""
    options = "--cache-control all --clock-control none --metrics gpu__time_duration.sum --csv --print-units base"
    with tempfile.NamedTemporaryFile("r") as log:
        naming = ["--print-kernel-base", "mangled", "--log-file", log.name]
        subprocess.run(["ncu", *options.split(), *naming, *command], check=True, stdout=subprocess.DEVNULL)
        rows = list(csv.DictReader(line for line in log if line.startswith('"')))

    times: dict[Kernel, list[float]] = defaultdict(list)
    for row in rows:
        grid = row["Grid Size"].strip("()").replace(", ", "x")
        times[Kernel(row["Kernel Name"], grid)].append(float(row["Metric Value"].replace(",", "")))
    return times


def main() -> None:
    folder = Path(sys.argv[1])
    profiled = profile(sys.argv[2:])
    with (folder / "kernels.csv").open() as file:
        shapes = list(csv.DictReader(file))

    errors, errors_in_program, checked_share = [], [], 0.0
    for shape in (shape for shape in shapes if shape["checked"] == "true"):
        benchmark = tomllib.loads((folder / f"{shape['name']}.toml").read_text())
        in_program = float(shape["program_ns"])
        # Shapes with one kernel and one grid are told apart by their times in the program.
        alike = [other for other in shapes if (other["kernel"], other["grid"]) == (shape["kernel"], shape["grid"])]
        own_times = [
            time
            for time in profiled[Kernel(benchmark["kernel"], shape["grid"])]
            if min((float(other["program_ns"]) for other in alike), key=lambda other: abs(other - time)) == in_program
        ]
        checked_share += float(shape["share"])
        if not own_times:
            print(f"{shape['name'][:60]:60} matches no launch under the profiler")
            continue

        replayed, cold = float(shape["replay_ns"]), statistics.median(own_times)
        errors.append(abs(replayed / cold - 1))
        errors_in_program.append(abs(replayed / in_program - 1))
        print(
            f"{shape['name'][:60]:60} {replayed / 1e3:8.1f} us against {cold / 1e3:8.1f} ({replayed / cold - 1:+.1%})"
        )

    print(f"{len(errors)} benchmarks; the checked ones take {checked_share:.1%} of the GPU time")
    print(f"against the profiler, cold: median {statistics.median(errors):.1%}, largest {max(errors):.1%}")
    print(f"against the program's own launches: median {statistics.median(errors_in_program):.1%}")


if __name__ == "__main__":
    main()
