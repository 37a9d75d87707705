"""Parts of the programs that the tests watch. A line that ends in `# here` is the one to blame."""

import torch
from torch import nn


class Around(nn.Module):
    """A small model with a function between its two layers."""

    def __init__(self, function=torch.tanh):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 4)
        self.function = function

    def forward(self, x):
        return self.second(self.function(self.first(x)))


def train(model, steps=3, optimizer=None, batch=None, after=None, autocast=None, scaler=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.05)
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    dtype = next(model.parameters()).dtype
    for step in range(steps):
        x = batch(step) if batch else torch.randn(6, 8, dtype=dtype)
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            loss = nn.functional.cross_entropy(model(x).float(), torch.arange(len(x)) % 4)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)  # update
        scaler.update()
        if after:
            after(step)


def blamed(report, cause, phase=None, step=None, comment="# here"):
    """The culprit's JSON, if it is the one that is described."""
    culprit = report.data["culprit"]
    assert culprit and culprit["source"]["text"].endswith(comment), report.text
    assert culprit["cause"] == cause, report.text
    assert phase in (None, culprit["phase"]) and step in (None, culprit["step"]), report.text
    return culprit
