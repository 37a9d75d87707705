"""Changes to other modules that last only as long as a watch."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportListener:
    """Importing a library early would hide the settings that a script makes before it does."""

    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self.name = name
        self.action = action
        self.is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            if self in sys.meta_path:
                self.action(module)

        loader.exec_module = execute_and_act
        return spec


class Patches(ExitStack):
    """`close` undoes them all, the latest first."""

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def precede(self, owner: Any, name: str, action: Callable[..., None]) -> None:
        """Calls `action` with the same arguments before each call of that function."""
        original = getattr(owner, name)

        def both(*args: Any, **kwargs: Any) -> Any:
            action(*args, **kwargs)
            return original(*args, **kwargs)

        self.replace(owner, name, both)

    def once_imported(self, name: str, action: Callable[[Any], None]) -> None:
        # None is how a program bars an import.
        if sys.modules.get(name) is not None:
            action(sys.modules[name])
            return
        listener = ImportListener(name, action)
        sys.meta_path.insert(0, listener)
        self.callback(sys.meta_path.remove, listener)
