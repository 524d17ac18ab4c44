"""Memory pools for GPUs and the host.

The modules `cistern.torch`, `cistern.cupy` and `cistern.numba` put those libraries on one pool.
"""

from importlib import import_module
from types import ModuleType

from cistern._buffer import Buffer
from cistern._library import Error, InvalidArgumentError, OutOfMemoryError
from cistern._pool import Pool, Stats
from cistern._shared import shared_pool, use

__all__ = [
    "Buffer",
    "Error",
    "InvalidArgumentError",
    "OutOfMemoryError",
    "Pool",
    "Stats",
    "shared_pool",
    "use",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("cupy", "numba", "torch"):
        return import_module(f"cistern.{name}")
    raise AttributeError(f"module 'cistern' has no attribute {name!r}")
