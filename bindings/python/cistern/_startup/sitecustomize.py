"""Every Python under `cistern run` starts here, since this folder is first in PYTHONPATH.

It may be any interpreter, with or without Cistern, and loads nothing until a library is imported.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The function of each adapter that is to be called.
INSTALLERS = {"torch": "_install_on_import", "cupy": "install"}


class InstallOnImport:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in INSTALLERS or name in self._searching:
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
            install(name)

        loader.exec_module = execute_and_install
        return spec


def has_cistern() -> bool:
    """Another project has the same name."""
    spec = importlib.util.find_spec("cistern")
    folders = spec.submodule_search_locations if spec else None
    return any(os.access(f"{folder}/_startup", os.F_OK) for folder in folders or ())


def install(library: str) -> None:
    if not has_cistern():
        print(
            f"cistern: {sys.executable} lacks Cistern, so its {library} is left as it is",
            file=sys.stderr,
        )
        return
    # The script may be importing that very module, to call install itself.
    adapter = importlib.import_module(f"cistern.{library}")
    getattr(adapter, INSTALLERS[library], lambda: None)()


def start() -> None:
    sys.path[:] = [one for one in sys.path if one != __file__.rpartition(os.sep)[0]]
    sys.meta_path.insert(0, InstallOnImport())
    for library in filter(sys.modules.__contains__, INSTALLERS):
        install(library)
    if has_cistern():
        os.environ["NUMBA_CUDA_MEMORY_MANAGER"] = "cistern.numba"
    elif os.environ.get("NUMBA_CUDA_MEMORY_MANAGER") == "cistern.numba":
        del os.environ["NUMBA_CUDA_MEMORY_MANAGER"]
    # This module has hidden any other of its name.
    own = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


start()
