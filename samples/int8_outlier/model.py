#!/usr/bin/env python3
"""Writes a small feed-forward network with an outlier channel, its inputs, and its INT8 twin.

Trained transformers grow such channels ahead of their down projections. The weights that read the
channel are small to match, so in float it does no harm.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

WIDTH = 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)
        nn.init.kaiming_normal_(self.up.weight)
        nn.init.kaiming_normal_(self.down.weight)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(torch.relu(self.up(x)))
        return x + update


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = [Block() for _ in range(3)]
        with torch.no_grad():
            blocks[1].up.weight[21] *= 300
            blocks[1].down.weight[:, 21] /= 300
        self.blocks = nn.Sequential(*blocks)
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(x))
        return logits


def main() -> None:
    folder = Path(__file__).parent
    torch.manual_seed(0)
    samples = torch.randn(3, 1, 12, WIDTH)
    path = folder / "model.onnx"
    # This exporter names each node after its module.
    torch.onnx.export(
        Model().eval(),
        (samples[0],),
        path,
        input_names=["x"],
        output_names=["logits"],
        dynamo=False,
    )
    quantize_dynamic(onnx.load(path), folder / "int8.onnx", per_channel=True)
    (folder / "inputs").mkdir(exist_ok=True)
    for index, x in enumerate(samples):
        np.savez(folder / f"inputs/{index}.npz", x=x.numpy())
    np.savez(folder / "quiet.npz", x=samples[0].numpy() / 4)


if __name__ == "__main__":
    main()
