"""The C API, through ctypes."""

import ctypes
import operator
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, TypeVar

FOLDER = Path(__file__).resolve().parent
FILE = FOLDER / "lib/libcistern.so.0"
LIBRARY = ctypes.CDLL(str(FILE))
LIBRARY.cistern_last_error.restype = c_char_p
LIBRARY.cistern_status_name.restype = c_char_p
LIBRARY.cistern_pool_provider.restype = c_void_p
LIBRARY.cistern_pool_provider.argtypes = [c_void_p]
LIBRARY.cistern_relocation_destroy.argtypes = [c_void_p]

SIZE_MAX = c_size_t(-1).value
KINDS = ("unknown", "host", "pinned", "device", "managed")


class Error(RuntimeError):
    """A failure of the library. `status` is a name such as "busy" or "unsupported"."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class OutOfMemoryError(Error, MemoryError):
    """The pool's limit, the device or the host is full."""


class InvalidArgumentError(Error, ValueError):
    """A bad spec, option, handle or file."""


def _check(code: int, *_: object) -> int:
    if code == 0:
        return code
    message = LIBRARY.cistern_last_error().decode(errors="replace")
    status = LIBRARY.cistern_status_name(code).decode().removeprefix("CISTERN_").lower()
    kinds = {"out_of_memory": OutOfMemoryError, "invalid_argument": InvalidArgumentError}
    raise kinds.get(status, Error)(message, status)


def _bind(name: str, parameters: str) -> Callable[..., object]:
    """Each letter is a parameter: a pointer, a size or a text."""
    function = getattr(LIBRARY, f"cistern_{name}")
    function.argtypes = [{"p": c_void_p, "s": c_size_t, "t": c_char_p}[one] for one in parameters]
    function.errcheck = _check
    bound: Callable[..., object] = function
    return bound


pool_open = _bind("pool_open", "tp")
# Finalizers call it, and can do nothing about a failure.
pool_close = LIBRARY.cistern_pool_close
pool_close.argtypes = [c_void_p]
pool_retain = _bind("pool_retain", "p")
pool_stats = _bind("pool_stats", "pp")
pool_trim = _bind("pool_trim", "ps")
pool_reset_peaks = _bind("pool_reset_peaks", "p")
pool_set_limit = _bind("pool_set_limit", "ps")
pool_json = _bind("pool_json", "ppp")
pool_verify = _bind("pool_verify", "p")
pool_suspend = _bind("pool_suspend", "pt")
pool_resume = _bind("pool_resume", "pt")
pool_save = _bind("pool_save", "ptt")
pool_load = _bind("pool_load", "pttp")
provider_describe = _bind("provider_describe", "pp")
checkpoint_inspect = _bind("checkpoint_inspect", "tppp")
relocate = _bind("relocate", "ppp")
alloc = _bind("alloc", "pssp")
alloc_async = _bind("alloc_async", "psspp")
free = _bind("free", "p")
free_async = _bind("free_async", "pp")
record_stream = _bind("record_stream", "pp")
query = _bind("query", "pp")
copy = _bind("copy", "pps")
block_get_label = _bind("block_get_label", "pp")
block_set_label = _bind("block_set_label", "pt")
array_create = _bind("array_create", "ppp")
array_describe = _bind("array_describe", "pp")
array_release = _bind("array_release", "p")
ipc_export = _bind("ipc_export", "pp")
ipc_open = _bind("ipc_open", "ptp")
ipc_close = _bind("ipc_close", "p")
stream_synchronize = _bind("stream_synchronize", "pp")
spec_visit = _bind("spec_visit", "tpp")


def _fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class StatsStruct(ctypes.Structure):
    _fields_ = _fields(
        c_size_t,
        "struct_size live_blocks live_bytes held_bytes peak_held_bytes limit_bytes moved_pages"
        " suspended_bytes imported_bytes peak_live_bytes",
    )


class ProviderInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(c_char_p, "name device_name driver_path"),
        *_fields(c_int32, "route kind device device_count"),
        ("total_bytes", c_size_t),
    )


class BlockInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_size_t, "struct_size base size pool"),
        *_fields(c_int, "kind device"),
    )


class ArrayShape(ctypes.Structure):
    _fields_ = (
        *_fields(c_size_t, "struct_size element_bytes alignment"),
        *_fields(c_int32, "element is_column_major"),
        ("rank", ctypes.c_int64),
        *_fields(ctypes.c_int64 * 8, "extents lower_bounds"),
    )


class ArrayInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_size_t, "struct_size shape bytes device host pool"),
        *_fields(c_int32, "is_mirrored modified"),
    )


class SavedBlock(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("address", c_uint64), ("size", c_size_t))


class Setting(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), *_fields(c_char_p, "key value word"))


VisitSetting = ctypes.CFUNCTYPE(None, ctypes.POINTER(Setting), c_void_p)
VisitSavedBlock = ctypes.CFUNCTYPE(None, ctypes.POINTER(SavedBlock), c_void_p)
ReceiveText = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
Struct = TypeVar("Struct", bound=ctypes.Structure)


def filled(function: Callable[..., object], subject: int, kind: type[Struct]) -> Struct:
    value = kind(ctypes.sizeof(kind))
    function(subject, ctypes.byref(value))
    return value


def made(function: Callable[..., object], *arguments: object) -> int:
    """The pointer that a function gives through its last parameter."""
    pointer = c_void_p()
    function(*arguments, ctypes.byref(pointer))
    return pointer.value or 0


def text(value: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a null character")
    return encoded


def size(value: int) -> int:
    """ctypes would silently wrap one that does not fit."""
    value = operator.index(value)
    if value < 0:
        raise ValueError(f"a size cannot be {value}")
    return min(value, SIZE_MAX)
