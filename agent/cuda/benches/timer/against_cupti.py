"""Holds Warpfleet's times against CUPTI's records of the same launches, on one GPU in one go.

Needs PyTorch, whose profiler reads CUPTI, CuPy and a GPU from Ampere on. Usage: against_cupti.py PATH_TO_WARPFLEET
"""

import json
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cupy
import torch
from runs import HERE, Cell, apart, run_cells

SAMPLES = 21
L2_SIZES_TO_READ = 4
# For each kernel and count of blocks, these steps give times from 1 µs to 3 ms on an H100.
STEPS = {
    "read_tiles": {1: [1, 16, 256, 4096], 132: [1, 16, 256], 1056: [2, 8, 16, 32, 128, 1024], 65536: [1, 8]},
    "write_tiles": {1: [1, 256, 16384], 132: [4, 64], 1056: [2, 8, 16, 32, 128, 2048], 65536: [1, 8]},
    "chain": {1: [0, 256, 512, 1024, 8192, 1048576], 132: [64, 2048], 1056: [16, 1024, 65536], 65536: [16, 512]},
    "mma": {1: [1, 16, 256, 8192], 132: [4, 64, 1024], 1056: [4, 64, 1024], 16384: [4, 64]},
    "saxpy": {256: [1], 4096: [1], 16384: [1], 262144: [1]},
    "gather": {256: [1], 4096: [1], 65536: [1]},
    "smooth": {8: [1], 4096: [1], 65536: [1]},
}
COLD_CELLS = [
    Cell(kernel, blocks, steps)
    for kernel, steps_by_blocks in STEPS.items()
    for blocks, all_steps in steps_by_blocks.items()
    for steps in all_steps
]
THREE_CALL_CELLS = [cell for cell in COLD_CELLS if cell.blocks in (132, 4096)]
# Before several calls, a chain of this many steps keeps the GPU busy until the host has queued them all.
HEAD_START_STEPS = 100_000


def launch_repeatedly(cells: list[Cell], calls: int) -> None:
    """Launches each cell once to warm up, and then `SAMPLES` times. Two kernels precede each launch's calls."""
    module = cupy.RawModule(code=(HERE / "kernels.cu").read_text())
    chain = module.get_function("chain")
    read_tiles = module.get_function("read_tiles")
    clearing_steps = L2_SIZES_TO_READ * cupy.cuda.Device().attributes["L2CacheSize"] // (1024 * 4096)
    zeroes = cupy.zeros(clearing_steps * 1024 * 1024, dtype=cupy.float32)
    scratch = cupy.zeros(256, dtype=cupy.float32)

    for cell in cells:
        out = cupy.empty(cell.tiles * 1024, dtype=cupy.float32)
        source = cupy.random.random(cell.tiles * 1024, dtype=cupy.float32)
        kernel = module.get_function(cell.kernel)
        # The driver is still overwriting the buffers of the cell before, which takes bandwidth.
        time.sleep(0.1)
        for _ in range(1 + SAMPLES):
            chain((1,), (256,), (scratch, scratch, cupy.int32(HEAD_START_STEPS if calls > 1 else 0)))
            read_tiles((1024,), (256,), (zeroes, zeroes, cupy.int32(clearing_steps if cell.cache == "cold" else 0)))
            for _ in range(calls):
                kernel((cell.blocks,), (256,), (out, source, cupy.int32(cell.steps)))
            cupy.cuda.Device().synchronize()


def cupti_times_ns(cells: list[Cell], calls: int = 1) -> list[float]:
    """For each cell, the median time from the start of the first call to the end of the last."""
    # Plain allocations, as Warpfleet makes them.
    cupy.cuda.set_allocator(None)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        launch_repeatedly(cells, calls)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        profile.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text())["traceEvents"]

    kernels = [event for event in events if event.get("cat") == "kernel" and event["name"] in STEPS]
    kernels.sort(key=lambda event: event["ts"])
    kernels_per_launch = 2 + calls
    if len(kernels) != len(cells) * (1 + SAMPLES) * kernels_per_launch:
        raise SystemExit(f"the profiler recorded {len(kernels)} kernels of {len(cells)} cells")
    first_calls = kernels[2::kernels_per_launch]
    last_calls = kernels[1 + calls :: kernels_per_launch]
    durations_ns = [
        1e3 * (last["ts"] - first["ts"] + last["dur"]) for first, last in zip(first_calls, last_calls, strict=True)
    ]
    starts = range(1, len(durations_ns), 1 + SAMPLES)
    return [statistics.median(durations_ns[start : start + SAMPLES]) for start in starts]


def report(cells: list[Cell], ours_ns: list[float], theirs_ns: list[float]) -> None:
    print(f"{'cell':36}{'Warpfleet, µs':>14}{'CUPTI':>10}{'apart':>9}")
    close = 0
    for cell, our_ns, their_ns in zip(cells, ours_ns, theirs_ns, strict=True):
        close += abs(our_ns - their_ns) <= max(0.05 * their_ns, 300)
        print(f"{cell!s:40}{our_ns / 1e3:10.2f}{their_ns / 1e3:10.2f}{our_ns / their_ns - 1:+9.1%}")
    print(f"{len(cells)} {cells[0].cache} cells from {min(theirs_ns) / 1e3:.1f} to {max(theirs_ns) / 1e3:.0f} µs:")
    print(f"  {apart(ours_ns, theirs_ns).median:.2f}% apart at the median (target 2%)")
    print(f"  {close / len(cells):.1%} within 5% or 0.3 µs (target 90%)\n")


def main() -> None:
    count = len(COLD_CELLS)
    cells = COLD_CELLS + [replace(cell, cache="warm") for cell in COLD_CELLS]
    ours_ns = run_cells(cells).times_ns
    theirs_ns = cupti_times_ns(cells)
    report(cells[:count], ours_ns[:count], theirs_ns[:count])
    report(cells[count:], ours_ns[count:], theirs_ns[count:])

    print("Three calls in each launch:")
    ours_ns = run_cells(THREE_CALL_CELLS, "three-calls.toml").times_ns
    report(THREE_CALL_CELLS, ours_ns, cupti_times_ns(THREE_CALL_CELLS, calls=3))


if __name__ == "__main__":
    main()
