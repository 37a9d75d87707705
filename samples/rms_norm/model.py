#!/usr/bin/env python3
"""Writes the model of `make demo`: a feed-forward block and a norm, with one outlier channel.

Trained transformers grow such channels. The value fits FP16; its square, in the norm, does not.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

WIDTH = 32


class RMSNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        variance = x.pow(2).mean(-1, keepdim=True)
        return x / torch.sqrt(variance + 1e-6)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = RMSNorm()
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(torch.relu(self.up(self.norm(x))))
        return x + update


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block = Block()
        self.final_norm = RMSNorm()
        self.head = nn.Linear(WIDTH, 10)
        with torch.no_grad():
            self.block.down.weight[7] *= 2000

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.final_norm(self.block(x)))
        return logits


def main() -> None:
    folder = Path(__file__).parent
    torch.manual_seed(0)
    x = torch.randn(16, WIDTH)
    path = folder / "model.onnx"
    torch.onnx.export(
        Model().eval(), (x,), path, input_names=["x"], output_names=["logits"], external_data=False
    )
    # The stack traces would otherwise name the folders of whoever ran this.
    model = onnx.load(path)
    for node in model.graph.node:
        for entry in node.metadata_props:
            entry.value = re.sub(r'File "[^"]*?/(samples/|torch/)', r'File "\1', entry.value)
    onnx.save(model, path)
    np.savez(folder / "inputs.npz", x=x.numpy())


if __name__ == "__main__":
    main()
