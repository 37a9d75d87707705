"""`model.fit(..., callbacks=[opdiff.keras.Watch()])`"""

import sys
from typing import Any

import keras

from opdiff import watching
from opdiff.errors import InputError
from opdiff.report import Report
from opdiff.watching.patches import Patches


class Watch(keras.callbacks.Callback):  # type: ignore[misc]
    """Watches a call of `fit`, on Keras's TensorFlow or PyTorch back end.

    The keywords are those of `opdiff.watch`. Unless `stop` is false, inf or NaN raises
    `opdiff.Diverged`. A report that does not agree is printed, and afterwards it is `report`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        if keras.backend.backend() not in ("tensorflow", "torch"):
            raise InputError(
                f"opdiff cannot see the ops of Keras's {keras.backend.backend()} back end; set "
                "KERAS_BACKEND to tensorflow or torch, which run the same model"
            )
        self._watch = watching.watch(**options)
        self._watch.program = "fit"
        self._patches: Patches | None = None

    @property
    def report(self) -> Report:
        return self._watch.report

    def on_train_begin(self, logs: Any = None) -> None:
        self._close(None)
        # Under `opdiff watch`, the program is watched already.
        if watching.Watch.running:
            return
        self._watch.__enter__()
        self._patches = Patches()
        # The second runs the batches of validation.
        for name in ("train_function", "evaluate"):
            setattr(self.model, name, self._closing(self._patches, name))

    def _closing(self, patches: Patches, name: str) -> Any:
        """Keras tells a callback nothing of an error, so the watch must see that itself."""
        model, original = self.model, getattr(self.model, name)
        if name in vars(model):
            patches.callback(setattr, model, name, original)
        else:
            patches.callback(delattr, model, name)

        def run_or_close(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                # These end an epoch.
                if type(error).__name__ not in ("StopIteration", "OutOfRangeError"):
                    self._close(error)
                raise

        return run_or_close

    def on_train_end(self, logs: Any = None) -> None:
        self._close(None)

    def _close(self, error: BaseException | None) -> None:
        if self._patches is None:
            return
        self._patches.close()
        self._patches = None
        self._watch.__exit__(type(error), error, None)
        if not self.report.agrees and not isinstance(error, watching.Diverged):
            print(self.report.text, end="", file=sys.stderr)
