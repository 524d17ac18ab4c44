"""CuPy on Cistern's shared pool."""

import gc
import os
import sys
import warnings
from typing import Any

import cupy

from cistern import _library as c
from cistern import _shared

__all__ = ["install"]

_PER_THREAD_STREAM = 2


class _Block:
    """Keeps its stream and its pool alive, and is freed in that stream's order."""

    __slots__ = ("address", "pool", "stream")

    def __init__(self, pool: int, size: int, stream: Any) -> None:
        self.address = 0
        self.stream = stream
        self.pool = pool
        self.address = c.made(c.alloc_async, pool, c.size(size), 0, stream.ptr)
        c.pool_retain(pool)

    def __del__(self) -> None:
        if not self.address or sys is None or sys.is_finalizing():
            return
        # This may be another thread, and the default stream comes after every thread's own.
        stream = self.stream.ptr
        c.free_async(self.address, None if stream == _PER_THREAD_STREAM else stream)
        c.pool_close(self.pool)


def _allocate(size: int) -> Any:
    device = cupy.cuda.runtime.getDevice()
    pool = _shared.pool_for(device)
    for is_last_try in (False, True):
        try:
            block = _Block(pool.handle, max(size, 1), cupy.cuda.get_current_stream())
            break
        except c.OutOfMemoryError as error:
            if is_last_try:
                stats = pool.stats()
                full = cupy.cuda.memory.OutOfMemoryError(
                    size, stats.live_bytes, stats.limit_bytes or 0
                )
                raise full from error
        gc.collect()
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, device), 0)


def install(options: str | None = None) -> None:
    """From now on, CuPy allocates in stream order from the shared pool, which has these keys."""
    _shared.configure(options)
    if os.environ.get("CUPY_GPU_MEMORY_LIMIT"):
        warnings.warn("CUPY_GPU_MEMORY_LIMIT does not cap Cistern; use its key limit", stacklevel=2)
    cupy.cuda.set_allocator(_allocate)
    _shared.is_in_use = True
