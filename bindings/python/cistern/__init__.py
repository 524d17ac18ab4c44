"""Memory pools for GPUs and the host.

The modules `cistern.torch`, `cistern.cupy` and `cistern.numba` put those libraries on one pool.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cistern._errors import Error, InvalidArgumentError, OutOfMemoryError
from cistern._native import Buffer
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

if TYPE_CHECKING:
    from cistern import cupy as cupy
    from cistern import numba as numba
    from cistern import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name in ("cupy", "numba", "torch"):
            return import_module(f"cistern.{name}")
        raise AttributeError(f"module 'cistern' has no attribute {name!r}")
