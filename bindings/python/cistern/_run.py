"""Running a script whose libraries use Cistern as soon as it imports them."""

import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


class _InstallOnImport:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ("torch", "cupy") or name in self._searching:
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
            # The script may be importing that very module, to call install itself.
            adapter = importlib.import_module(f"cistern.{name}")
            if hasattr(adapter, "install"):
                adapter.install()

        loader.exec_module = execute_and_install
        return spec


def run(script: str, arguments: list[str]) -> None:
    sys.meta_path.insert(0, _InstallOnImport())
    os.environ["NUMBA_CUDA_MEMORY_MANAGER"] = "cistern.numba"
    sys.argv = [script, *arguments]
    sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(script, run_name="__main__")
