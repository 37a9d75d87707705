"""Trains a small model under FP16 autocast. All goes well for a while, and then the loss is NaN.

The norm hides the size of the feed-forward layer's result, so nothing keeps it from growing.
"""

import sys

import torch
from torch import Tensor, nn


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.gate(x)) * self.up(x)
        return self.down(hidden)


class Classifier(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.feed_forward = nn.Linear(8, width), FeedForward(width)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 8)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.feed_forward(self.embed(x)).float()))


def main(dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    model = Classifier(32)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.07)
    scaler = torch.amp.GradScaler("cpu", enabled=dtype is torch.float16)
    for step in range(400):
        x = torch.randn(16, 8)
        with torch.autocast("cpu", dtype):
            loss = nn.functional.cross_entropy(model(x), x.argmax(1))
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.2f}")


if __name__ == "__main__":
    main(torch.bfloat16 if "bf16" in sys.argv[1:] else torch.float16)
