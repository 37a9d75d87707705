"""Twelve ordinary programs on pretrained models, none of which has a fault."""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
import transformers
from torch.nn import functional

GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5, FLAN_T5 = "google-t5/t5-small", "google/flan-t5-small"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The river rose all night, and by dawn the bridge", "Bread needs"]
ANSWERS = ["was gone.", "flour, water, salt and time."]


@dataclass(frozen=True)
class Program:
    load: Callable[[], Any]
    run: Callable[[Any], Any]  # gives a tensor that depends on all its work
    trains: bool = False
    has_scaler: bool = False


def pretrained(kind: str, name: str, dtype: Any = torch.float32, **options: Any) -> Any:
    return partial(getattr(transformers, kind).from_pretrained, name, dtype=dtype, **options)


@cache
def tokenizer(name: str, side: str) -> Any:
    loaded = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    loaded.pad_token = loaded.pad_token or loaded.eos_token
    return loaded


def tokens(name: str, texts: list[str] = TEXTS, side: str = "right") -> Any:
    return tokenizer(name, side)(texts, padding=True, return_tensors="pt")


def labels(batch: Any) -> Any:
    return batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)


def generate(name: str, side: str, model: Any, **options: Any) -> Any:
    padding = tokenizer(name, side).pad_token_id
    batch = tokens(name, side=side)
    return model.generate(**batch, max_new_tokens=4, pad_token_id=padding, **options)


def transcribe(model: Any) -> Any:
    extractor = transformers.WhisperFeatureExtractor()
    tones = [torch.arange(length).mul(0.1).sin().numpy() for length in (16_000, 40_000)]
    batch = extractor(tones, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True)
    return model.generate(**batch, max_new_tokens=3, language="en")


def embed(model: Any, texts: list[str] = TEXTS) -> Any:
    batch = tokens(MINILM, texts)
    hidden, mask = model(**batch).last_hidden_state, batch["attention_mask"][..., None]
    return functional.normalize((hidden * mask).sum(1) / mask.sum(1).to(hidden).clamp(min=1e-9))


def perplexity(model: Any) -> Any:
    batch = tokens(SMOLLM, side="left")
    with torch.no_grad():
        return model(**batch, labels=labels(batch)).loss.exp()


def fingerprint(model: Any) -> Any:
    return torch.stack([each.double().sum() for each in model.state_dict().values()])


def fit(
    model: Any,
    optimizer: Any,
    loss: Callable[[], Any],
    dtype: Any,
    batches: int = 1,
    steps: int = 3,
) -> Any:
    scaler = torch.amp.GradScaler("cpu", enabled=dtype is torch.float16)
    model.train()
    for _ in range(steps):
        optimizer.zero_grad()
        for _ in range(batches):
            with torch.autocast("cpu", dtype, enabled=dtype is not None):
                value = loss() / batches
            scaler.scale(value).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    return fingerprint(model)


def tune_reward_model(model: Any) -> Any:
    batch, scores = tokens(DISTILGPT2, ["No good.", "Fine"]), torch.tensor([0, 1])
    model.config.pad_token_id = model.config.eos_token_id
    model.transformer.wte.requires_grad_(False)
    optimizer = torch.optim.AdamW(
        [x for x in model.parameters() if x.requires_grad], 1e-5, fused=True
    )
    return fit(model, optimizer, lambda: model(**batch, labels=scores).loss, torch.half, 1, 14)


def tune_translator(model: Any) -> Any:
    batch, wanted = tokens(T5), labels(tokens(T5, ANSWERS))
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.Adafactor(model.parameters(), 1e-3)
    return fit(model, optimizer, lambda: model(**batch, labels=wanted).loss, torch.bfloat16)


def tune_embeddings(model: Any) -> Any:
    def loss() -> Any:
        scores = 20 * embed(model) @ embed(model, ANSWERS).T
        return functional.cross_entropy(scores, torch.arange(2))

    return fit(
        model, torch.optim.AdamW(model.parameters(), 2e-5, foreach=True), loss, torch.half, 2, 6
    )


def tune_with_trainer(model: Any) -> Any:
    batch = tokens(MINILM, TEXTS + ANSWERS)
    rows = [{**{key: x[at] for key, x in batch.items()}, "labels": at % 2} for at in range(4)]
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder, use_cpu=True, bf16=True, max_steps=3, per_device_train_batch_size=2,
            gradient_accumulation_steps=2, save_strategy="no", disable_tqdm=True,
        )  # fmt: skip
        trainer = transformers.Trainer(model, options, train_dataset=rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    # Accelerate leaves its autocast wrapper on the model.
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    return fingerprint(model)


def tune_classifier(model: Any) -> Any:
    data = torch.utils.data.TensorDataset(torch.randn(12, 3, 64, 64), torch.randint(1000, (12,)))
    batches = iter(torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=1))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4)
    return fit(model, optimizer, lambda: model(*next(batches)).loss, None)


def distil(model: Any) -> Any:
    teacher = copy.deepcopy(model).requires_grad_(False)

    def loss() -> Any:
        images = torch.randn(2, 3, 28, 28)
        with torch.no_grad():
            torch._foreach_lerp_(list(teacher.parameters()), list(model.parameters()), 0.01)
            wanted = teacher(images.flip(3)).pooler_output.softmax(1)
        return functional.cross_entropy(model(images).pooler_output, wanted)

    return fit(model, torch.optim.AdamW(model.parameters(), 1e-5), loss, torch.bfloat16)


CAUSAL, SEQ2SEQ = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"
PROGRAMS = {
    "GPT-2 generate, FP16": Program(
        pretrained(CAUSAL, GPT2, torch.half), partial(generate, GPT2, "left")
    ),
    "SmolLM2 sampling, BF16": Program(
        pretrained(CAUSAL, SMOLLM, torch.bfloat16),
        partial(generate, SMOLLM, "left", do_sample=True, top_p=0.9),
    ),
    "Flan-T5 beam search, FP16": Program(
        pretrained(SEQ2SEQ, FLAN_T5, torch.half), partial(generate, FLAN_T5, "right", num_beams=2)
    ),
    "Whisper generate, FP32": Program(
        pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny"), transcribe
    ),
    "SmolLM2 perplexity, FP16": Program(
        pretrained(CAUSAL, SMOLLM, torch.half, attn_implementation="eager"), perplexity
    ),
    "MiniLM embeddings, FP16": Program(
        pretrained("AutoModel", MINILM, torch.half), torch.inference_mode()(embed)
    ),
    "DistilGPT2 tuning, FP16": Program(
        pretrained("AutoModelForSequenceClassification", DISTILGPT2), tune_reward_model, True, True
    ),
    "MiniLM tuning, FP16": Program(pretrained("AutoModel", MINILM), tune_embeddings, True, True),
    "T5 tuning, BF16": Program(pretrained(SEQ2SEQ, T5), tune_translator, True),
    "MiniLM Trainer, BF16": Program(
        pretrained("AutoModelForSequenceClassification", MINILM), tune_with_trainer, True
    ),
    "DINOv2 distillation, BF16": Program(
        pretrained("AutoModel", "facebook/dinov2-small"), distil, True
    ),
    "ResNet-50 tuning, FP32": Program(
        pretrained("AutoModelForImageClassification", "microsoft/resnet-50"), tune_classifier, True
    ),
}
