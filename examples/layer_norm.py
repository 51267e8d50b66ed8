"""Layer normalisation in Triton, with one program for each row. `layer_norm.toml` times it, also without a GPU."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[misc]
def layer_norm(
    out: tl.tensor, x: tl.tensor, weight: tl.tensor, columns: tl.tensor, epsilon: tl.tensor, BLOCK: tl.constexpr
) -> None:
    column = tl.arange(0, BLOCK)
    inside = column < columns
    row_start = tl.program_id(0) * columns

    values = tl.load(x + row_start + column, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(values) / columns
    centred = tl.where(inside, values - mean, 0.0)
    variance = tl.sum(centred * centred) / columns

    scale = tl.load(weight + column, mask=inside) * tl.rsqrt(variance + epsilon)
    tl.store(out + row_start + column, centred * scale, mask=inside)
