#!/usr/bin/env python3
"""Fetches four trained models from Hugging Face and exports them, with real inputs.

Each model gets a folder with model.onnx and inputs.npz. The three PyTorch models also get
half.onnx (the export of model.half()) and torch.npz (PyTorch's own FP64 and FP16 results).
"""

import argparse
import copy
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import skimage.data
import torch
import transformers
from huggingface_hub import hf_hub_download

Tensors = dict[str, torch.Tensor]

SENTENCES = [
    "The committee postponed its vote until the engineers had explained why the bridge swayed.",
    "Half precision has five exponent bits.",
]
# For inputs that `opdiff fix` has not seen.
UNSEEN = [
    "translate English to German: The ferry leaves at 6:45, unless the river has frozen.",
    "for (int i = 0; i < n; ++i) total += x[i] * x[i];",
]


class OneOutput(torch.nn.Module):
    """Returns one field of a Hugging Face model's result, which export cannot take whole."""

    def __init__(self, model: torch.nn.Module, inputs: list[str], field: str) -> None:
        super().__init__()
        self.model, self.inputs, self.field = model, inputs, field

    def forward(self, *values: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(**dict(zip(self.inputs, values, strict=True)))[self.field]
        return result


def tokenize(name: str, sentences: list[str] = SENTENCES) -> Tensors:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(sentences, padding=True, return_tensors="pt"))


def photographs(batch: int) -> torch.Tensor:
    """Crops of NASA's portrait of Eileen Collins, normalised as for ImageNet."""
    image = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1).float() / 255
    mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    image = (image - mean) / deviation
    corners = [32 * index for index in range(batch)]
    return torch.stack([image[:, at : at + 224, at : at + 224] for at in corners])


def save(path: Path, tensors: Tensors) -> None:
    np.savez(path, allow_pickle=False, **{name: value.numpy() for name, value in tensors.items()})


def export(model: torch.nn.Module, inputs: Tensors, field: str, folder: Path) -> None:
    wrapper = OneOutput(model, list(inputs), field).eval()
    save(folder / "inputs.npz", inputs)
    results = {}
    for file, dtype in ((None, torch.float64), ("model", torch.float32), ("half", torch.float16)):
        module = copy.deepcopy(wrapper).to(dtype)
        values = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs.values())
        with torch.no_grad():
            results[str(dtype).removeprefix("torch.")] = module(*values)
        if file:
            path = folder / f"{file}.onnx"
            torch.onnx.export(
                module, values, path, input_names=list(inputs), output_names=[field], verbose=False
            )
    save(folder / "torch.npz", results)


def minilm(folder: Path) -> None:
    name = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(name, "onnx/model.onnx"), folder / "model.onnx")
    save(folder / "inputs.npz", tokenize("sentence-transformers/all-MiniLM-L6-v2"))


def resnet50(folder: Path, batch: int = 8) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    export(model, {"pixel_values": photographs(batch)}, "logits", folder)


def distilgpt2(folder: Path) -> None:
    name = "distilbert/distilgpt2"
    model = transformers.GPT2LMHeadModel.from_pretrained(name, use_cache=False)
    export(model, tokenize(name), "logits", folder)


def flan_t5(folder: Path) -> None:
    name = "google/flan-t5-small"
    # The exporter cannot decompose T5's fused attention.
    model = transformers.T5EncoderModel.from_pretrained(name, attn_implementation="eager")
    export(model, tokenize(name), "last_hidden_state", folder)
    # The export has fixed shapes.
    batch, length = tokenize(name)["input_ids"].shape
    unseen = {key: x[:batch, :length] for key, x in tokenize(name, UNSEEN).items()}
    save(folder / "unseen.npz", unseen)


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": minilm,
    "resnet50": resnet50,
    "resnet50-single": lambda folder: resnet50(folder, 1),
    "distilgpt2": distilgpt2,
    "flan-t5": flan_t5,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models go")
    parser.add_argument("--only", choices=MODELS, help="export one model")
    args = parser.parse_args()
    for name in [args.only] if args.only else MODELS:
        folder = args.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        MODELS[name](folder)
        print(f"wrote {folder}")


if __name__ == "__main__":
    main()
