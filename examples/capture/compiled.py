"""Runs a function through `torch.compile`: `warpfleet capture -- python compiled.py`."""

import torch
from torch.nn import functional

ROWS, WIDTH = 16384, 1024


def gated_loss(x: torch.Tensor, weights: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    normalised = x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6).to(x.dtype)
    gate, up = (normalised @ weights).chunk(2, dim=-1)
    return functional.cross_entropy((functional.silu(gate) * up).float(), labels)


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    x = torch.randn(ROWS, WIDTH, dtype=torch.bfloat16)
    weights = (torch.randn(WIDTH, 4 * WIDTH, dtype=torch.bfloat16) / 32).requires_grad_()
    labels = torch.randint(2 * WIDTH, (ROWS,))

    compiled = torch.compile(gated_loss)
    for _ in range(50):
        loss = compiled(x, weights, labels)
        loss.backward()
    print(f"loss {loss.item():.2f}")


if __name__ == "__main__":
    main()
