#!/usr/bin/env python3
"""Exports MiniLM, ResNet-18 and SmolLM2-135M for quantised.py, each with two sets of real inputs.

opdiff and the quantiser get the samples in `seen`, and the result is measured on those in `unseen`.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx.version_converter
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

from real_inputs import Array, normalised, photographs, texts


def save_samples(folder: Path, samples: list[dict[str, Array]], seen_every: int) -> None:
    for index, sample in enumerate(samples):
        part = folder / ("unseen" if index % seen_every else "seen")
        part.mkdir(parents=True, exist_ok=True)
        np.savez(part / f"{index:02}.npz", allow_pickle=False, **sample)


def minilm(folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    save_samples(folder, [dict(tokenizer([text], return_tensors="np")) for text in texts()], 3)
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    # Its own opset, 11, cannot hold the QDQ model that the SQNR ranking needs.
    onnx.save(onnx.version_converter.convert_version(onnx.load(model), 13), folder / "model.onnx")


def export(module: torch.nn.Module, sample: dict[str, Array], folder: Path) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(torch.from_numpy(x) for x in sample.values()),
        folder / "model.onnx",
        input_names=list(sample),
        output_names=["logits"],
        external_data=False,
        verbose=False,
    )


def resnet18(folder: Path) -> None:
    samples = [{"image": normalised(image)} for image in photographs(224)]
    save_samples(folder, samples, 3)
    export(timm.create_model("resnet18.a1_in1k", pretrained=True), samples[0], folder)


class Logits(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        load = transformers.AutoModelForCausalLM.from_pretrained
        self.model = load(name, dtype=torch.float32, use_cache=False)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(ids).logits
        return logits


def smollm2(folder: Path) -> None:
    """It reads 32 tokens from the start of each of twelve topics of Python's manual."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prose = [" ".join(text.split("\n\n", 1)[-1].split()) for _, text in sorted(topics.items())]
    ids = [tokenizer([text[:400]], return_tensors="np")["input_ids"][:, :32] for text in prose]
    samples = [{"input_ids": x} for x in ids if x.shape[1] == 32][::5][:12]
    save_samples(folder, samples, 4)
    export(Logits(name), samples[0], folder)


MODELS = {"minilm": minilm, "resnet18": resnet18, "smollm2": smollm2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models go")
    parser.add_argument("--only", choices=MODELS, help="export one model")
    args = parser.parse_args()
    for name in [args.only] if args.only else MODELS:
        MODELS[name](args.folder / name)
        print(f"wrote {args.folder / name}")


if __name__ == "__main__":
    main()
