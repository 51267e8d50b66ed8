"""Times a row softmax in Triton and in PyTorch, and prints the times as CSV."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

ROWS = 4096
WARPS = (2, 4, 8, 16)


@triton.jit  # type: ignore[misc]
def softmax_row(results: tl.tensor, scores: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    inside = column < columns
    index = tl.program_id(0) * columns + column
    # Padding with minus infinity changes neither the maximum nor the sum.
    row = tl.load(scores + index, mask=inside, other=float("-inf"))
    # Subtracting the maximum keeps the exponentials from overflowing.
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(results + index, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(scores: torch.Tensor, warps: int) -> torch.Tensor:
    rows, columns = scores.shape
    results = torch.empty_like(scores)
    softmax_row[(rows,)](results, scores, columns, BLOCK=triton.next_power_of_2(columns), num_warps=warps)
    return results


def median_ns(launch: Callable[[], torch.Tensor]) -> float:
    milliseconds: float = do_bench(launch, return_mode="median")
    return milliseconds * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("columns", type=int, help="the length of a row")
    columns = parser.parse_args().columns

    torch.manual_seed(0)
    scores = torch.randn(ROWS, columns, device="cuda")
    baseline = partial(torch.softmax, scores, dim=1)
    expected = baseline()

    print("benchmark,axis.warps,time_ns")
    print(f"torch,,{median_ns(baseline):.0f}")
    for warps in WARPS:
        launch = partial(softmax, scores, warps)
        # The default absolute tolerance would hide errors in the small values of a long row.
        torch.testing.assert_close(launch(), expected, rtol=1e-4, atol=0)
        print(f"triton,{warps},{median_ns(launch):.0f}")


if __name__ == "__main__":
    main()
