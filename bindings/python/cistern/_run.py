"""Running a script whose libraries use Cistern as soon as it imports them."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from cistern import _shared
from cistern._children import repeat_in_children

_LIBRARIES = ("torch", "cupy")


def _install(library: str) -> None:
    # The script may be importing that very module, to call install itself.
    adapter = importlib.import_module(f"cistern.{library}")
    if hasattr(adapter, "install"):
        adapter.install()


class _InstallOnImport:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LIBRARIES or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        loader: Any = spec and spec.loader
        if loader is None:
            return None
        execute = loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            _install(name)

        loader.exec_module = execute_and_install
        return spec


def _install_all() -> None:
    _shared.is_in_use = True
    sys.meta_path.insert(0, _InstallOnImport())
    for library in filter(sys.modules.__contains__, _LIBRARIES):
        _install(library)


def run(script: str, arguments: list[str]) -> None:
    _install_all()
    repeat_in_children(_install_all)
    os.environ["NUMBA_CUDA_MEMORY_MANAGER"] = "cistern.numba"
    sys.argv = [script, *arguments]
    path = Path(script).absolute()
    if path.is_dir():
        path /= "__main__.py"
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    # It stays the main module for the threads and exit handlers that outlive its body.
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    main.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(main))
