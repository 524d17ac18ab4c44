"""Passing an installation on to the processes that multiprocessing spawns."""

import multiprocessing
import warnings
from collections.abc import Callable
from typing import Any


class _Heirloom:
    """Makes a call in a spawned process as it is unpickled, ahead of any tensor."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self._call,)


def _inherit(call: Callable[[], None]) -> _Heirloom:
    try:
        call()
    except (RuntimeError, ValueError) as error:
        warnings.warn(f"Cistern is not set up as in the parent process: {error}", stacklevel=1)
    return _Heirloom(call)


def repeat_in_children(call: Callable[[], None]) -> None:
    process: Any = multiprocessing.current_process()
    process._config.setdefault("cistern", []).append(_Heirloom(call))
