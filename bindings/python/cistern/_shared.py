"""The pool on each device that the libraries share, and the scope that stands in for it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cistern._errors import Error, InvalidArgumentError
from cistern._native import words_of
from cistern._pool import Pool

DEVICE = "{device}"
# From the command to its program, and that one's children.
INHERITED_OPTIONS = "_CISTERN_RUN_OPTIONS"


NEEDS_PLAIN = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK needs backing=native"


class _Scope(threading.local):
    pool: Pool | None = None


scope = _Scope()
scope_listeners: list[Callable[[Pool | None], None]] = []
is_in_use = INHERITED_OPTIONS in os.environ
_options: str | None = None
pools: dict[int, Pool] = {}


def configure(options: str | None) -> str:
    """Settles the shared pools' keys, if that is still to do, and returns them."""
    global _options
    if _options is None:
        first = os.environ.get(INHERITED_OPTIONS) or options or ""
        check(first)
        _options = first
    if options not in (None, _options):
        raise ValueError(
            f"the shared pools have the options {_options!r} already;"
            " give them to the first call, or to `cistern run --options`"
        )
    return _options


def _words(options: str) -> dict[str, str]:
    """Each key's value, as the library reads any that is no path or name."""
    return words_of(f"cuda,{options}")


def registers_segments() -> bool:
    """Whether PyTorch will register each segment with NCCL, and count on it to stay whole."""
    return any(
        os.environ.get(f"{prefix}NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", "").lower()
        in ("1", "y", "yes", "t", "true")
        for prefix in ("TORCH_", "")
    )


def _spec(options: str) -> str:
    keys = _words(options).keys()
    # Only device memory can be shared with other processes.
    sharing = "" if keys & {"shareable", "memory", "fallback"} else "shareable"
    backing = "backing=native" if registers_segments() and "backing" not in keys else ""
    # Under the command, all else that the program allocates is in the pool of this name and spec.
    name = "run" if options == os.environ.get(INHERITED_OPTIONS) and not backing else "python"
    return ",".join(filter(None, [f"cuda:{DEVICE},name={name}{DEVICE}", sharing, backing, options]))


def check(options: str) -> None:
    """Finds a bad key without starting the driver, which would forbid a later fork."""
    words = _words(options)
    for key, word, reason in [
        ("memory", "pinned", "the libraries need device or managed memory"),
        ("streams", "declared", "the libraries do not declare their streams"),
    ]:
        if words.get(key) == word:
            raise ValueError(f"options {options!r}: {reason}")
    if registers_segments() and words.get("backing", "native") != "native":
        raise ValueError(f"options {options!r}: {NEEDS_PLAIN}")
    if "driver" in words:
        return
    try:
        Pool(_spec(options).replace(DEVICE, "0") + ",driver=/dev/null").close()
    except InvalidArgumentError as error:
        cause = str(error).partition('/dev/null": ')[2] or str(error)
        raise InvalidArgumentError(f"options {options!r}: {cause}", error.status) from None
    except Error:
        pass


def spec_template() -> str:
    return _spec(configure(None))


def shared_pool(device: int = 0) -> Pool:
    """The pool that PyTorch, CuPy and Numba use on a CUDA device."""
    return Pool(spec_template().replace(DEVICE, str(device)))


def pool_for(device: int) -> Pool:
    """Where an allocation on this thread goes."""
    if scope.pool is not None and scope.pool.provider == f"cuda:{device}":
        return scope.pool
    if device not in pools:
        pools[device] = shared_pool(device)
    return pools[device]


def _enter(pool: Pool | None) -> None:
    for listener in scope_listeners:
        listener(pool)
    scope.pool = pool


@contextmanager
def use(pool: Pool) -> Iterator[Pool]:
    """Sends this thread's PyTorch, CuPy and Numba allocations on the pool's device to the pool."""
    if not pool.provider.startswith("cuda:") or pool.memory == "pinned":
        raise ValueError(f"the libraries need a cuda pool of device or managed memory, not {pool}")
    if not is_in_use:
        raise RuntimeError("no library uses Cistern yet; call one's install first")
    if registers_segments() and pool.describe()["settings"]["backing"] != "native":
        raise ValueError(f"{pool}: {NEEDS_PLAIN}")
    before = scope.pool
    _enter(pool)
    try:
        yield pool
    finally:
        _enter(before)
