"""Numba on Cistern's shared pool."""

import ctypes
import gc
import weakref
from typing import Any

from numba import cuda
from numba.cuda.cudadrv import driver

from cistern import _shared
from cistern._errors import OutOfMemoryError
from cistern._native import Allocation

__all__ = ["install"]


class _Manager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    interface_version = 1

    def initialize(self) -> None:
        # Numba empties its queue of frees at a share of this, and others want that memory.
        self.deallocations.memory_capacity = self.get_memory_info().total // 20

    def get_memory_info(self) -> Any:
        return driver.NumbaCUDAMemoryManager.get_memory_info(self)

    def memalloc(self, size: int) -> Any:
        pool = _shared.pool_for(self.context.device.id)
        try:
            kept = [Allocation(pool, size)]
        except OutOfMemoryError:
            gc.collect()
            self.deallocations.clear()
            kept = [Allocation(pool, size)]
        address = kept[0].address
        context = weakref.proxy(self.context)
        queue = self.deallocations

        # Numba tells no stream, so this waits for them all, as the driver's own free would.
        def free(_: object) -> None:
            context.push()
            try:
                context.synchronize()
            finally:
                context.pop()
            kept.clear()

        def finalize() -> None:
            self.allocations.pop(address, None)
            queue.add_item(free, address, size)

        memory = driver.AutoFreePointer(context, ctypes.c_void_p(address), size, finalizer=finalize)
        self.allocations[address] = memory
        return memory.own()

    def get_ipc_handle(self, memory: object) -> Any:
        raise NotImplementedError("Numba's IPC cannot share Cistern's pages; use Buffer.export")


# What NUMBA_CUDA_MEMORY_MANAGER=cistern.numba looks for.
_numba_memory_manager = _Manager


def install(options: str | None = None) -> None:
    """Numba's device arrays come from the shared pool. Call it before Numba first uses a GPU."""
    if driver._memory_manager is not _Manager and driver._memory_manager is not None:
        raise RuntimeError("Numba has a memory manager already; call install before its first use")
    _shared.configure(options)
    cuda.set_memory_manager(_Manager)
    _shared.is_in_use = True
