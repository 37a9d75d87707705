"""The built binary, and models for it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPDIFF_BUILD", ROOT / "build"))
OPDIFF = BUILD / "opdiff"
STANDIN = {"OPDIFF_CUDA_MODULE": str(BUILD / "test/standin/libopdiff_cuda_standin.so")}
EMULATED = ["--target", "emulated"]

# What would act in HTML, a script, XML, Markdown, a terminal or the page's template.
HOSTILE = (
    "</script><!--<img src=x onerror=document.title='x'>]]>&amp;\"```|@all [a](b) {{data}}"
    "\x1b[2J\n# h\u202e\uffff"
)
HOSTILE_AS_SHOWN = (
    HOSTILE.replace("\x1b", r"\x1b")
    .replace("\n", r"\x0a")
    .replace("\u202e", r"\xe2\x80\xae")
    .replace("\uffff", r"\xef\xbf\xbf")
)


def sample(name, model, *flags, inputs="inputs.npz"):
    folder = ROOT / "samples" / name
    return [folder / model, *(["--inputs", folder / inputs] if inputs else []), *flags]


DEMO = sample("rms_norm", "model.onnx", "--precision", "fp16", *EMULATED)
CAPSULES = sample("capsules", "graph.pb", "--recorded", ROOT / "samples/capsules/recording.npz")
DUMPS = ROOT / "test/data/dumps"

# One of each kind of run.
RUNS = {
    "overflow": DEMO,
    "agree": sample("rms_norm", "model.onnx", *EMULATED),
    "recorded": CAPSULES,
    "holes": sample("layout", "nchw.pb", "--recorded", ROOT / "samples/layout/nhwc_results.npz"),
    "loss scale": sample("loss_scaling", "graph.pb", "--policy", "tf-amp", *EMULATED),
    "loops": sample("layout", "sequences.pb", "--precision", "bf16", *EMULATED, inputs=None),
    "unsupported": sample("amp_crash", "graphdef_preop_2.pb.txt", *EMULATED, inputs=None),
    "no op": sample("rms_norm", "model.onnx", "--max-memory", "16", *EMULATED),
    "samples": [
        DUMPS / "model.onnx",
        *("--inputs", DUMPS / "polygraphy-inputs.json"),
        *("--recorded", f"trt={DUMPS / 'polygraphy-results.json'}"),
    ],
}


def opdiff(*arguments, environment=None):
    return subprocess.run(
        [OPDIFF, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
        check=False,
        timeout=120,
    )


def report_of(*arguments, environment=None):
    return json.loads(opdiff(*arguments, "--json", "-", environment=environment).stdout)


def node(name, kind, *inputs):
    """Of a text GraphDef."""

    def quoted(text):
        return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'

    key = "dtype" if kind == "Placeholder" else "T"
    reads = " ".join(f"input: {quoted(x)}" for x in inputs)
    attribute = f'attr {{ key: "{key}" value {{ type: DT_FLOAT }} }}'
    return f'node {{ name: {quoted(name)} op: "{kind}" {reads} {attribute} }}\n'


def fp16_case(folder, nodes, x):
    (folder / "graph.pbtxt").write_text(node("x", "Placeholder") + "".join(nodes))
    np.savez(folder / "inputs.npz", x=np.asarray(x, "f"))
    flags = ["--inputs", folder / "inputs.npz", "--precision", "fp16", *EMULATED]
    return [folder / "graph.pbtxt", *flags]


SQUARED = [[3, 300, 5], [400, 7, 0.5]]


def overflow_case(folder, name="square", output="y"):
    """The squares of 300 and 400 overflow in `name`."""
    nodes = [
        node("negated", "Neg", "x"),
        node(name, "Square", "negated"),
        node(output, "Sqrt", name),
    ]
    return fp16_case(folder, nodes, SQUARED)
