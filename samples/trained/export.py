#!/usr/bin/env python3
"""Fetches trained models from Hugging Face and exports them, with real inputs.

Each model gets a folder with model.onnx and inputs.npz. ResNet, distilgpt2 and T5 also get
half.onnx (the export of model.half()) and torch.npz (PyTorch's own FP64 and FP16 results).
"""

import argparse
import copy
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skimage.data
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

Tensors = dict[str, torch.Tensor]

SENTENCES = [
    "The committee postponed its vote until the engineers had explained why the bridge swayed.",
    "Half precision has five exponent bits.",
]
# "Half precision has five exponent bits."
PHONEMES = "hˈæf pɹɪsˈɪʒən hɐz fˈaɪv ɛkspˈoʊnənt bˈɪts."  # noqa: RUF001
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


def tokenize(name: str, sentences: list[str] = SENTENCES, side: str = "right") -> Tensors:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(sentences, padding=True, return_tensors="pt"))


def photographs(batch: int, side: int = 224) -> torch.Tensor:
    """Crops of NASA's portrait of Eileen Collins, normalised as for ImageNet."""
    image = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1).float() / 255
    mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    image = (image - mean) / deviation
    corners = [32 * index for index in range(batch)]
    return torch.stack([image[:, at : at + side, at : at + side] for at in corners])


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


def export_plainly(
    module: torch.nn.Module, inputs: Tensors, outputs: list[str], folder: Path, **options: Any
) -> None:
    save(folder / "inputs.npz", inputs)
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=outputs,
        verbose=False,
        **options,
    )


def minilm(folder: Path, file: str = "onnx/model.onnx") -> None:
    name = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(name, file), folder / "model.onnx")
    save(folder / "inputs.npz", tokenize("sentence-transformers/all-MiniLM-L6-v2"))


def minilm_int8(folder: Path) -> None:
    minilm(folder, "onnx/model_quantized.onnx")


def minilm_fused(folder: Path) -> None:
    """As ONNX Runtime's tools leave it: fused, and with weights of four bits."""
    minilm(folder)
    path = str(folder / "model.onnx")
    quantizer = MatMulNBitsQuantizer(
        optimize_model(path, "bert", 12, 384).model, block_size=32, is_symmetric=True
    )
    quantizer.process()
    quantizer.model.save_model_to_file(path)


def resnet50(folder: Path, batch: int = 8) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    export(model, {"pixel_values": photographs(batch)}, "logits", folder)


def bert_base(folder: Path) -> None:
    name = "google-bert/bert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [(text + " ") * 20 for text in SENTENCES + UNSEEN]
    tokens = dict(tokenizer(texts, max_length=128, truncation=True, return_tensors="pt"))
    model = OneOutput(
        transformers.BertModel.from_pretrained(name), list(tokens), "last_hidden_state"
    )
    export_plainly(model, tokens, ["last_hidden_state"], folder)


def untrained(folder: Path, name: str) -> None:
    """For timing only: its weights are random, and its batch norms fit these photographs."""
    torch.manual_seed(0)
    model = timm.create_model(name)
    with torch.no_grad():
        # Random filters magnify rounding from layer to layer, unless they stay mostly linear.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = 1.0
                norm.bias.fill_(3)
        model.train()(photographs(8))
    export_plainly(model, {"pixel_values": photographs(8)}, ["logits"], folder)


def distilgpt2(folder: Path) -> None:
    name = "distilbert/distilgpt2"
    model = transformers.GPT2LMHeadModel.from_pretrained(name, use_cache=False)
    export(model, tokenize(name), "logits", folder)


def smollm2(folder: Path) -> None:
    """At 2,048 tokens, with its attention written out as products and a softmax."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    text = Path(argparse.__file__).read_text()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = {"input_ids": tokenizer(text, return_tensors="pt")["input_ids"][:, :2048]}
    model = transformers.LlamaForCausalLM.from_pretrained(
        name, use_cache=False, attn_implementation="eager", dtype=torch.float32
    )
    export_plainly(OneOutput(model, list(ids), "logits"), ids, ["logits"], folder)


def flan_t5(folder: Path) -> None:
    name = "google/flan-t5-small"
    # The exporter cannot decompose T5's fused attention.
    model = transformers.T5EncoderModel.from_pretrained(name, attn_implementation="eager")
    export(model, tokenize(name), "last_hidden_state", folder)
    # The export has fixed shapes.
    batch, length = tokenize(name)["input_ids"].shape
    unseen = {key: x[:batch, :length] for key, x in tokenize(name, UNSEEN).items()}
    save(folder / "unseen.npz", unseen)


def vit(folder: Path) -> None:
    name = "google/vit-base-patch16-224"
    model = transformers.ViTForImageClassification.from_pretrained(name)
    pixels = torch.from_numpy(skimage.data.astronaut()[:448:2, :448:2]).permute(2, 0, 1) / 127.5 - 1
    inputs = {"pixel_values": pixels[None]}
    export_plainly(OneOutput(model, list(inputs), "logits"), inputs, ["logits"], folder)


class Detector(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "facebook/detr-resnet-50"
        self.model = transformers.DetrForObjectDetection.from_pretrained(name)

    def forward(self, pixels: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(pixel_values=pixels, pixel_mask=mask)
        return result.logits, result.pred_boxes


def detr(folder: Path) -> None:
    inputs = {"pixel_values": photographs(1, 512), "pixel_mask": torch.ones(1, 512, 512).long()}
    export_plainly(Detector(), inputs, ["logits", "boxes"], folder)


class CachedDecoder(torch.nn.Module):
    """Takes and gives its cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(name)

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def distilgpt2_cached(folder: Path) -> None:
    """The batch is padded on the left, and its first four positions are in the cache."""
    name = "distilbert/distilgpt2"
    decoder, tokens = CachedDecoder(name).eval(), tokenize(name, side="left")
    ids, mask = tokens["input_ids"], tokens["attention_mask"]
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    with torch.no_grad():
        past = decoder(ids[:, :4], mask[:, :4], positions[:, :4])[1:]
    parts = [f"{layer}.{part}" for layer in range(len(past) // 2) for part in ("key", "value")]
    inputs = {"input_ids": ids[:, 4:], "attention_mask": mask, "position_ids": positions[:, 4:]}
    inputs |= {f"past_key_values.{part}": x for part, x in zip(parts, past, strict=True)}
    new, old = {0: "batch", 1: "sequence_length"}, {0: "batch", 2: "past_sequence_length"}
    shapes = (new, {0: "batch", 1: "total_sequence_length"}, new, (old,) * len(past))
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    inputs = {key: x.contiguous() for key, x in inputs.items()}
    export_plainly(decoder, inputs, outputs, folder, dynamic_shapes=shapes)


def voice_and_inputs() -> tuple[str, dict[str, Any]]:
    """Its scales are those of the noise, the lengths and the lengths' noise."""
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = Path(hf_hub_download("rhasspy/piper-voices", file + ".json")).read_text()
    ids = [json.loads(settings)["phoneme_id_map"][x][0] for x in f"^{'_'.join(' ' + PHONEMES)}_$"]
    inputs = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], "f"),
    }
    return hf_hub_download("rhasspy/piper-voices", file), inputs


def piper(folder: Path) -> None:
    path, inputs = voice_and_inputs()
    shutil.copyfile(path, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)


def whisper(folder: Path) -> None:
    """It hears what that voice says, taken from 22,050 to 16,000 samples a second."""
    name = "openai/whisper-tiny"
    path, inputs = voice_and_inputs()
    speech = onnxruntime.InferenceSession(path).run(None, inputs)[0].ravel()
    speech = np.interp(np.arange(0, len(speech), 22050 / 16000), np.arange(len(speech)), speech)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    features = {
        "input_features": extractor(speech, sampling_rate=16000, return_tensors="pt").input_features
    }
    encoder = OneOutput(
        transformers.WhisperModel.from_pretrained(name).encoder, list(features), "last_hidden_state"
    )
    export_plainly(encoder, features, ["last_hidden_state"], folder)


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": minilm,
    "minilm-int8": minilm_int8,
    "minilm-fused": minilm_fused,
    "resnet50": resnet50,
    "resnet50-single": lambda folder: resnet50(folder, 1),
    "distilgpt2": distilgpt2,
    "flan-t5": flan_t5,
    "vit": vit,
    "detr": detr,
    "distilgpt2-cached": distilgpt2_cached,
    "piper": piper,
    "whisper": whisper,
    "bert-base": bert_base,
    "mobilenet-v2": lambda folder: untrained(folder, "mobilenetv2_100"),
    "efficientnet-b0": lambda folder: untrained(folder, "efficientnet_b0"),
    "smollm2": smollm2,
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
