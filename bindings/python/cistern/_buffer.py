"""Blocks as Python objects that other libraries can borrow."""

import ctypes
import math
import operator
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from cistern import _exports
from cistern import _library as c

Shape = int | Iterable[int]


class Element(NamedTuple):
    letter: str  # of NumPy's type strings
    size: int
    format: str  # of the module struct
    code: int  # of DLPack


ELEMENTS = {
    "bool": Element("b", 1, "?", 6),
    **{f"int{8 << at}": Element("i", 1 << at, one, 0) for at, one in enumerate("bhiq")},
    **{f"uint{8 << at}": Element("u", 1 << at, one, 1) for at, one in enumerate("BHIQ")},
    **{f"float{16 << at}": Element("f", 2 << at, one, 2) for at, one in enumerate("efd")},
    "complex64": Element("c", 8, "Zf", 5),
    "complex128": Element("c", 16, "Zd", 5),
}

# DLPack's device types, by provider and kind of memory.
DEVICE_TYPES = {
    ("cuda", "device"): 2,
    ("cuda", "managed"): 13,
    ("hip", "device"): 10,
    ("hip", "managed"): 10,
}


def measure(shape: Shape, dtype: str) -> tuple[tuple[int, ...], int]:
    """The shape as a tuple, and its bytes."""
    dtype = str(dtype)
    if dtype not in ELEMENTS:
        raise ValueError(f"no dtype {dtype!r}; there are {', '.join(ELEMENTS)}")
    extents = tuple(map(c.size, shape if isinstance(shape, Iterable) else [operator.index(shape)]))
    return extents, math.prod(extents) * ELEMENTS[dtype].size


class Block:
    """Owns a block, and a reference to the pool that it came through."""

    def __init__(self, pool: int, address: int) -> None:
        info = c.filled(c.query, address, c.BlockInfo)
        provider = c.LIBRARY.cistern_pool_provider(pool)
        name: bytes = c.filled(c.provider_describe, provider, c.ProviderInfo).name
        self.provider = name.decode().partition(":")[0]
        self.memory = c.KINDS[info.kind]
        self.device: int = max(info.device, 0)
        self.size: int = info.base + info.size - address
        c.pool_retain(pool)
        self.pool = pool
        self.address = address

    def wait(self) -> None:
        """For the default stream, which Level Zero lacks."""
        if self.provider != "level_zero":
            c.stream_synchronize(self.pool, None)

    def release(self) -> None:
        """Behind the work on the default stream, and on those that were recorded."""
        raise NotImplementedError

    def __del__(self) -> None:
        if not hasattr(self, "address") or sys is None or sys.is_finalizing():
            return
        self.release()
        c.pool_close(self.pool)


class ArrayBlock(Block):
    """An array waits for the work on earlier ones, where a plain block would grow the pool."""

    def __init__(self, pool: int, size: int) -> None:
        shape = c.ArrayShape(ctypes.sizeof(c.ArrayShape), element_bytes=c.size(max(size, 1)))
        self.array = c.made(c.array_create, pool, ctypes.byref(shape))
        super().__init__(pool, c.filled(c.array_describe, self.array, c.ArrayInfo).device)

    def release(self) -> None:
        c.array_release(self.array)


class LoadedBlock(Block):
    def release(self) -> None:
        if self.provider == "level_zero":
            c.free(self.address)
        else:
            c.free_async(self.address, None)


class ImportedBlock(Block):
    def release(self) -> None:
        self.wait()
        c.ipc_close(self.address)


class Buffer(_exports.Lender):
    """A dense, row-major array in a pool, from `Pool.buffer`.

    It has the buffer protocol, DLPack and `__cuda_array_interface__`, as far as its memory allows.
    The memory is freed once it and all its borrowers are gone, behind the work on the default
    stream and on those that DLPack named or `record_stream` was given.
    """

    def __init__(self, block: Block, shape: Shape, dtype: str) -> None:
        self._shape, self._nbytes = measure(shape, dtype)
        if self._nbytes > block.size:
            raise ValueError(f"that takes {self._nbytes} bytes, and the block has {block.size}")
        self._block = block
        self._dtype = str(dtype)

    @property
    def address(self) -> int:
        return self._block.address

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def memory(self) -> str:
        """One of "host", "pinned", "device" and "managed"."""
        return self._block.memory

    @property
    def label(self) -> str:
        """A name that a save and a load keep."""
        label = ctypes.create_string_buffer(256)
        c.block_get_label(self.address, label)
        return label.value.decode(errors="replace")

    @label.setter
    def label(self, label: str) -> None:
        c.block_set_label(self.address, c.text(label))

    def view(self, shape: Shape, dtype: str = "uint8") -> "Buffer":
        """The start of the same memory, in another form."""
        return Buffer(self._block, shape, dtype)

    def read(self) -> bytes:
        """A copy of the contents, in any kind of memory, after the default stream's work."""
        contents = ctypes.create_string_buffer(self.nbytes)
        self._block.wait()
        c.copy(contents, self.address, self.nbytes)
        return contents.raw

    def write(self, contents: bytes | bytearray | memoryview) -> None:
        """Replaces the whole contents, after the default stream's work."""
        source = contents if isinstance(contents, bytes) else memoryview(contents).tobytes()
        if len(source) != self.nbytes:
            raise ValueError(f"the buffer has {self.nbytes} bytes, not {len(source)}")
        self._block.wait()
        c.copy(self.address, source, self.nbytes)

    def record_stream(self, stream: int) -> None:
        """Has the memory outlast the work on another stream than the default one."""
        c.record_stream(self.address, stream)

    def export(self) -> bytes:
        """What `Pool.open_shared` takes in another process. The pool must be shareable."""
        handle = ctypes.create_string_buffer(256)
        c.ipc_export(self.address, handle)
        return handle.raw

    def _layout(self) -> tuple[int, tuple[int, ...], int, str]:
        element = ELEMENTS[self.dtype]
        return self.address, self.shape, element.size, element.format

    def _host_layout(self) -> tuple[int, tuple[int, ...], int, str]:
        if self.memory == "device":
            raise BufferError("the host cannot reach device memory; use read, or DLPack")
        return self._layout()

    def __array__(self, *_: object, **__: object) -> NoReturn:
        """NumPy asks when the buffer protocol has failed, and would else make an object array."""
        raise TypeError("the host cannot reach device memory; use read, or DLPack")

    def __dlpack_device__(self) -> tuple[int, int]:
        place = (self._block.provider, self.memory)
        if place in DEVICE_TYPES:
            return DEVICE_TYPES[place], self._block.device
        if self.memory == "device":
            raise BufferError(f"DLPack cannot describe the device memory of {place[0]}")
        return 1, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device = self.__dlpack_device__()
        if copy or dl_device not in (None, device):
            raise BufferError("a buffer is lent where it is, and not copied")
        # Up to 1, it means the default stream or none.
        if stream is not None and stream > 1:
            self._block.wait()
            self.record_stream(stream)
        is_versioned = max_version is not None and max_version[0] >= 1
        return _exports.dlpack(
            self, self._layout(), ELEMENTS[self.dtype].code, device, is_versioned
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._block.provider != "cuda":
            raise AttributeError("__cuda_array_interface__ is for the memory of a cuda pool")
        element = ELEMENTS[self.dtype]
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": f"{'|' if element.size == 1 else '<'}{element.letter}{element.size}",
            "data": (self.address if self.nbytes else 0, False),
            "strides": None,
        }

    def __reduce__(self) -> str:
        raise TypeError("a buffer cannot be pickled or copied; use read, export or Pool.save")

    def __repr__(self) -> str:
        return f"<Buffer {self.shape} {self.dtype} in {self.memory} memory>"
