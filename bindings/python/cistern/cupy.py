"""CuPy on Cistern's shared pool."""

import gc
import os
import warnings

import cupy

from cistern import _shared
from cistern._errors import OutOfMemoryError
from cistern._native import cupy_allocator
from cistern._pool import Pool

__all__ = ["install"]


def _make_room(pool: Pool, size: int, last_error: str | None) -> None:
    if last_error is not None:
        stats = pool.stats()
        full = cupy.cuda.memory.OutOfMemoryError(size, stats.live_bytes, stats.limit_bytes or 0)
        raise full from OutOfMemoryError(last_error, "out_of_memory")
    gc.collect()


def install(options: str | None = None) -> None:
    """From now on, CuPy allocates in stream order from the shared pool, which has these keys."""
    _shared.configure(options)
    if os.environ.get("CUPY_GPU_MEMORY_LIMIT"):
        warnings.warn("CUPY_GPU_MEMORY_LIMIT does not cap Cistern; use its key limit", stacklevel=2)
    cupy.cuda.set_allocator(cupy_allocator(cupy.cuda, _shared, _make_room))
    _shared.is_in_use = True
