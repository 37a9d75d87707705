"""Photographs, speech, text and files that come with Debian's and PyPI's packages."""

import wave
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import skimage
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]

COUNT = 20
PHOTOGRAPHS = (
    "astronaut.png brick.png camera.png cell.png chelsea.png clock_motion.png coffee.png coins.png "
    "grass.png gravel.png hubble_deep_field.jpg ihc.png microaneurysms.png moon.png "
    "motorcycle_left.png motorcycle_right.png page.png retina.jpg rocket.jpg text.png"
)
PICTURES = Path(skimage.__file__).parent / "data"


def photographs(side: int) -> list[Array]:
    """Each is [1, 3, side, side], from 0 to 1."""
    images = (Image.open(PICTURES / name).convert("RGB") for name in PHOTOGRAPHS.split())
    return [
        np.asarray(image.resize((side, side)), "f").transpose(2, 0, 1)[None].copy() / 255
        for image in images
    ]


def normalised(image: Array) -> Array:
    """As models that learnt from ImageNet expect it."""
    mean = np.array([0.485, 0.456, 0.406], "f").reshape(3, 1, 1)
    deviation = np.array([0.229, 0.224, 0.225], "f").reshape(3, 1, 1)
    result: Array = (image - mean) / deviation
    return result


def speech(folder: Path, length: int) -> list[Array]:
    """Evenly spaced clips of PocketSphinx's recordings, in 16-bit steps at 16 kHz."""
    recordings = [path.read_bytes() for path in sorted(folder.rglob("*.raw"))]
    for path in sorted(folder.rglob("*.wav")):
        with wave.open(str(path)) as file:
            recordings.append(file.readframes(file.getnframes()))
    sound = np.frombuffer(b"".join(recordings), "<i2").astype("f")
    starts = np.linspace(0, len(sound) - length, COUNT).astype(int)
    return [sound[None, start : start + length] for start in starts]


def texts() -> list[str]:
    """Paragraphs of Python's reference manual, prose and code, from a few words to 300 letters."""
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    usable = sorted(
        (text for text in paragraphs if 15 < len(text) < 300), key=lambda x: (len(x), x)
    )
    return [usable[at] for at in np.linspace(0, len(usable) - 1, COUNT).astype(int)]


def files() -> list[bytes]:
    """The largest file of each of the commonest kinds in NumPy's and scikit-image's packages."""
    kinds: dict[str, list[Path]] = {}
    for package in (np, skimage):
        for path in sorted(Path(str(package.__file__)).parent.rglob("*.*")):
            if path.is_file() and path.suffix != ".pyc":
                kinds.setdefault(path.suffix, []).append(path)
    commonest = sorted(kinds.values(), key=len, reverse=True)[:COUNT]
    return [max(paths, key=lambda path: path.stat().st_size).read_bytes() for paths in commonest]
