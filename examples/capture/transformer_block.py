"""Runs a transformer block in plain PyTorch: `warpfleet capture -- python transformer_block.py`."""

import torch
from torch.nn import functional

BATCH, TOKENS, WIDTH, HEADS = 8, 1024, 2048, 16


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16)
    first_norm, second_norm = torch.nn.LayerNorm(WIDTH), torch.nn.LayerNorm(WIDTH)
    to_heads, from_heads = torch.nn.Linear(WIDTH, 3 * WIDTH), torch.nn.Linear(WIDTH, WIDTH)
    widen, narrow = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)

    x = torch.randn(BATCH, TOKENS, WIDTH)
    with torch.no_grad():
        for _ in range(10):
            query, key, value = to_heads(first_norm(x)).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + from_heads(attended.transpose(1, 2).reshape(BATCH, TOKENS, WIDTH))
            x = x + narrow(functional.gelu(widen(second_norm(x))))
    print(f"deviation {x.float().std():.2f}")


if __name__ == "__main__":
    main()
