"""From a `.keras` or `.h5` file to a MetaGraph with its checkpoint."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from opdiff.errors import InputError
from opdiff.nesting import named_results
from opdiff.tensorflow.function import freeze_captures, scope_name, writers_in
from opdiff.tensorflow.graph import list_outputs, with_sources, write_graph

# Earlier releases ignore safe mode in an HDF5 file.
_SAFE_SINCE = (3, 11, 3)


def _load(path: Path) -> Any:
    if tuple(int(x) for x in keras.__version__.split(".")[:3] if x.isdecimal()) < _SAFE_SINCE:
        raise InputError(f"to load {path} safely, opdiff needs Keras 3.11.3 or later")
    with path.open("rb") as file, tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        # Keras goes by the name.
        link = Path(folder, "model.keras" if file.read(2) == b"PK" else "model.h5")
        link.symlink_to(path.resolve())
        try:
            return keras.saving.load_model(link, compile=False, safe_mode=True)
        except Exception as error:
            while error.__context__ is not None and not error.__suppress_context__:
                error = error.__context__  # type: ignore[assignment]
            reason = "".join(x for x in str(error).partition("\n")[0][:300] if x.isprintable())
            raise InputError(
                f"Keras cannot load {path} in safe mode: {reason.partition('. ')[0]}. If it has "
                "code of its own that you trust, load it in Python and give it to opdiff.check"
            ) from None


def _specs_of(model: Any, path: Path) -> Any:
    given = getattr(getattr(model, "_functional", model), "_inputs_struct", None)
    if given is None:
        raise InputError(
            f"{path} does not say what inputs it takes; load it in Python, and give it to "
            "opdiff.check with a batch"
        )
    return keras.tree.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype, scope_name(x.name)), given
    )


def export(path: Path, folder: Path) -> None:
    model = _load(path)
    specs = _specs_of(model, path)
    outputs: list[str] = []
    own_ops: list[Any] = []

    def traced(*tensors: Any) -> None:
        results = model(keras.tree.pack_sequence_as(specs, tensors), training=False)
        named = named_results(results, tf.is_tensor).items()
        outputs[:] = [tf.identity(tensor, scope_name(name)).name for name, tensor in named]
        own_ops[:] = tf.compat.v1.get_default_graph().get_operations()

    function = tf.function(traced).get_concrete_function(*keras.tree.flatten(specs))
    definition = with_sources(function.graph)
    del definition.node[len(own_ops) :]
    variables = freeze_captures(function, definition)
    list_outputs(definition, outputs, [op.name for op in writers_in(function.graph)])
    folder.mkdir(parents=True, exist_ok=True)
    write_graph(definition, variables, {}, folder)
    # The engine takes the checkpoint beside a MetaGraph.
    meta = tf.compat.v1.MetaGraphDef(graph_def=definition, meta_info_def={"tags": ["serve"]})
    (folder / "variables.meta").write_bytes(meta.SerializeToString())
