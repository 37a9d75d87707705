"""Padded positions do not count, in the outputs that have an entry for each position."""

import glob
from collections.abc import Mapping, Sequence


def mask_flags(
    inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int]]
) -> list[str]:
    """Takes shapes, by the names that Hugging Face's models use."""
    mask = inputs.get("attention_mask")
    if mask is None or len(mask) != 2:
        return []
    fed = [shape[1] for name, shape in inputs.items() if name in ("input_ids", "inputs_embeds")]
    has_decoder = any(name.startswith("decoder_") for name in inputs)
    flags = []
    for name, shape in outputs.items():
        # A decoder's positions are others, even if they are as many.
        is_masked = (
            not has_decoder or name.startswith("encoder_") or "cross_attention_cache" in name
        )
        positions = shape[2 if len(shape) == 4 else 1] if len(shape) in (3, 4) else None
        if is_masked and positions in (mask[1], *fed) and shape[0] == mask[0]:
            flags += ["--output-mask", f"{glob.escape(name)}=attention_mask"]
    return flags
