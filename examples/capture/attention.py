"""Runs attention in Triton, with tensor maps: `warpfleet capture --source attention.py -- python attention.py`."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

HEADS, TOKENS, DEPTH = 32, 4096, 128
QUERY_ROWS, KEY_ROWS = 128, 64


@triton.jit  # type: ignore[misc]
def attend(
    queries: tl.tensor_descriptor,
    keys: tl.tensor_descriptor,
    values: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    tokens: int,
    scale: float,
    QUERY_ROWS: tl.constexpr,
    KEY_ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    head_start = tl.program_id(1) * tokens
    own_start = head_start + tl.program_id(0) * QUERY_ROWS
    query = queries.load([own_start, 0])

    highest = tl.full([QUERY_ROWS], float("-inf"), tl.float32)
    total = tl.zeros([QUERY_ROWS], tl.float32)
    weighted = tl.zeros([QUERY_ROWS, DEPTH], tl.float32)
    for start in range(0, tokens, KEY_ROWS):
        scores = tl.dot(query, keys.load([head_start + start, 0]).T) * scale
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        correction = tl.exp(highest - new_highest)
        weights = tl.exp(scores - new_highest[:, None])
        total = total * correction + tl.sum(weights, 1)
        weighted = tl.dot(weights.to(tl.float16), values.load([head_start + start, 0]), weighted * correction[:, None])
        highest = new_highest
    out.store([own_start, 0], (weighted / total[:, None]).to(tl.float16))


def main() -> None:
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, HEADS * TOKENS, DEPTH, dtype=torch.float16, device="cuda")
    out = torch.empty_like(queries)
    for _ in range(20):
        attend[(TOKENS // QUERY_ROWS, HEADS)](
            TensorDescriptor.from_tensor(queries, [QUERY_ROWS, DEPTH]),
            TensorDescriptor.from_tensor(keys, [KEY_ROWS, DEPTH]),
            TensorDescriptor.from_tensor(values, [KEY_ROWS, DEPTH]),
            TensorDescriptor.from_tensor(out, [QUERY_ROWS, DEPTH]),
            TOKENS,
            DEPTH**-0.5,
            QUERY_ROWS,
            KEY_ROWS,
            DEPTH,
            num_warps=8,
            num_stages=3,
        )

    first_head = [tensor[None, None, :TOKENS] for tensor in (queries, keys, values)]
    expected = torch.nn.functional.scaled_dot_product_attention(*first_head)[0, 0]
    print(f"largest error {(out[:TOKENS] - expected).abs().max():.4f}")


if __name__ == "__main__":
    main()
