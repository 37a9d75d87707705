#!/usr/bin/env python3
"""Writes the trained models of false_alarms.py, each with 20 real inputs.

A model's folder has model.onnx, samples/NN.npz, and the first of those as inputs.npz.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

import real_inputs
from onnx_recorder import Tensors

WAKE_WORDS = ["alexa", "hey_jarvis", "hey_marvin", "hey_mycroft", "timer", "weather"]


def packaged(package: str, file: str) -> Path:
    """Finds it without importing the package, whose own dependencies are not needed."""
    return Path(str(distribution(package).locate_file(file)))


def run(model: Path, x: Any) -> Any:
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def copied(source: Path | str, model: Path, samples: list[Any]) -> list[Tensors]:
    """For a model that has one input."""
    shutil.copyfile(source, model)
    name = onnxruntime.InferenceSession(model).get_inputs()[0].name
    return [{name: x} for x in samples]


def wake_word_file(name: str) -> Path:
    return packaged("openwakeword", f"openwakeword/resources/models/{name}.onnx")


def spectrograms(sounds: Path, steps: int) -> list[Any]:
    """For each clip, `steps` windows of 76 frames, 8 frames apart, as openWakeWord cuts them."""
    clips = real_inputs.speech(sounds, 160 * (76 + 8 * steps))
    frames = [run(wake_word_file("melspectrogram"), x).reshape(-1, 32) / 10 + 2 for x in clips]
    return [np.stack([x[8 * at : 8 * at + 76, :, None] for at in range(steps)]) for x in frames]


def wake_word(word: str, model: Path, sounds: Path) -> list[Tensors]:
    source = wake_word_file(f"{word}_v0.1")
    steps = onnxruntime.InferenceSession(source).get_inputs()[0].shape[1]
    features = [run(wake_word_file("embedding_model"), x) for x in spectrograms(sounds, steps)]
    return copied(source, model, [x.reshape(1, steps, -1) for x in features])


def speech_embedding(model: Path, sounds: Path) -> list[Tensors]:
    return copied(wake_word_file("embedding_model"), model, spectrograms(sounds, 2))


def silero(model: Path, sounds: Path) -> list[Tensors]:
    """Each input is the eighth step of a clip, with the state that the seven before it left."""
    shutil.copyfile(packaged("silero-vad", "silero_vad/data/silero_vad.onnx"), model)
    session = onnxruntime.InferenceSession(model)
    samples = []
    for clip in real_inputs.speech(sounds, 8 * 512 + 64):
        state = np.zeros((2, 1, 128), "f")
        for start in range(0, 8 * 512, 512):
            chunk = clip[:, start : start + 576] / 32768
            sample = {"input": chunk, "state": state, "sr": np.array(16000)}
            state = session.run(None, sample)[1]
        samples.append(sample)
    return samples


def magika(model: Path, _: Path) -> list[Tensors]:
    """It reads a file's first and last 1,024 bytes, and 256 pads them."""
    samples = []
    for content in real_inputs.files():
        first, last = content.lstrip()[:1024], content.rstrip()[-1024:]
        padding = [256] * (2048 - len(first) - len(last))
        samples.append(np.array([[*first, *padding, *last]], np.int32))
    return copied(packaged("magika", "magika/models/standard_v3_3/model.onnx"), model, samples)


def yolo(model: Path, _: Path) -> list[Tensors]:
    return copied(packaged("nudenet", "nudenet/320n.onnx"), model, real_inputs.photographs(320))


def tokens(name: str) -> list[Tensors]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [dict(tokenizer([text], return_tensors="np")) for text in real_inputs.texts()]


def minilm(file: str, model: Path, _: Path) -> list[Tensors]:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), model)
    return tokens("sentence-transformers/all-MiniLM-L6-v2")


class TextModel(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def exported(network: torch.nn.Module, name: str, model: Path) -> list[Tensors]:
    samples = [{key: x[key] for key in ("input_ids", "attention_mask")} for x in tokens(name)]
    example = tuple(torch.from_numpy(x) for x in samples[-1].values())
    shapes = ({1: "length"}, {1: "length"})
    torch.onnx.export(
        TextModel(network).eval(), example, model, dynamic_shapes=shapes, verbose=False
    )
    return samples


def flan_t5(model: Path, _: Path) -> list[Tensors]:
    name = "google/flan-t5-small"
    encoder = transformers.T5EncoderModel.from_pretrained(name, attn_implementation="eager")
    return exported(encoder, name, model)


def sentiment(model: Path, _: Path) -> list[Tensors]:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return exported(
        transformers.AutoModelForSequenceClassification.from_pretrained(name), name, model
    )


def resnet18(model: Path, _: Path) -> list[Tensors]:
    images = [real_inputs.normalised(x) for x in real_inputs.photographs(224)]
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    classifier = torch.nn.Sequential(network, torch.nn.Softmax(1)).eval()
    example = (torch.from_numpy(images[0]),)
    torch.onnx.export(classifier, example, model, input_names=["image"], verbose=False)
    return [{"image": x} for x in images]


MODELS: dict[str, Callable[[Path, Path], list[Tensors]]] = {
    **{word: partial(wake_word, word) for word in WAKE_WORDS},
    "speech-embedding": speech_embedding,
    "silero": silero,
    "magika": magika,
    "yolo": yolo,
    "resnet18": resnet18,
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm-int8": partial(minilm, "onnx/model_quantized.onnx"),
    "sentiment": sentiment,
    "flan-t5": flan_t5,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models go")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sounds", type=Path, default=Path("/usr/share/pocketsphinx/test/data"))
    args = parser.parse_args()
    for name in args.only:
        folder = args.folder / name
        (folder / "samples").mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(MODELS[name](folder / "model.onnx", args.sounds)):
            np.savez(folder / f"samples/{number:02}.npz", allow_pickle=False, **sample)
        shutil.copyfile(folder / "samples/00.npz", folder / "inputs.npz")
        print(f"wrote {folder}")


if __name__ == "__main__":
    main()
