"""Writes one dump in each format, with that format's own library.

The model is y = x * x and z = -y. The faulty dumps have 26 for 25.
"""

from pathlib import Path

import h5py
import numpy as np
import onnx
import safetensors.numpy
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import save_json

HERE = Path(__file__).parent
MODEL = """<ir_version: 8, opset_import: ["": 18]>
squares (float[2,3] x) => (float[2,3] z) {
  [square] "/block/y" = Mul(x, x)
  [negate] z = Neg("/block/y")
}"""

x = np.arange(1, 7, dtype="f").reshape(2, 3)
y = np.where(x == 5, 26, x * x).astype("f")
sound = {"/block/y": x * x, "z": -x * x}
faulty = {"/block/y": y, "z": -y}
onnx.save(onnx.parser.parse_model(MODEL), HERE / "model.onnx")

np.save(HERE / "x.npy", x)
onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), HERE / "x.tensorproto")
(HERE / "npy/block").mkdir(parents=True, exist_ok=True)
(HERE / "tensorproto").mkdir(exist_ok=True)
for number, (name, value) in enumerate(faulty.items()):
    np.save(HERE / "npy" / name.lstrip("/"), value)
    tensor = onnx.numpy_helper.from_array(value, name)
    onnx.save_tensor(tensor, HERE / f"tensorproto/{number}.tensorproto")

safetensors.numpy.save_file({"x": x}, HERE / "inputs.safetensors")
safetensors.numpy.save_file(faulty, HERE / "dump.safetensors", metadata={"by": "a runtime"})

with h5py.File(HERE / "inputs.h5", "w") as file:
    file["x"] = x.astype("f2")
with h5py.File(HERE / "dump.h5", "w") as file:
    file.create_dataset("/block/y", data=y, compression="gzip")
    file["z"] = (-y).astype(">f4")
    file["comment"] = "not a tensor"
with h5py.File(HERE / "linked.h5", "w") as file:
    file["z"] = h5py.ExternalLink("dump.h5", "z")
with h5py.File(HERE / "stored-elsewhere.h5", "w") as file:
    file.create_dataset("z", (2, 3), "f4", external=[("x.npy", 128, 24)])

save_json([{"x": x}, {"x": x}], str(HERE / "polygraphy-inputs.json"))
save_json({"x": x}, str(HERE / "polygraphy-iteration.json"))
results = RunResults()
results["trt-runner-N0"] = [IterationResult(sound), IterationResult(faulty)]
results["onnxrt-runner-N0"] = [IterationResult(sound), IterationResult(sound)]
results.save(str(HERE / "polygraphy-results.json"))
