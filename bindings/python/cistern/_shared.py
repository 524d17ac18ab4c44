"""The pool on each device that the libraries share, and the scope that stands in for it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cistern import _library as c
from cistern._pool import Pool

DEVICE = "{device}"
# From the command to its script's children, which may install before they unpickle anything.
INHERITED_OPTIONS = "_CISTERN_RUN_OPTIONS"


class _Scope(threading.local):
    pool: Pool | None = None


scope = _Scope()
scope_listeners: list[Callable[[Pool | None], None]] = []
is_in_use = False
_options: str | None = None
_pools: dict[int, Pool] = {}


def configure(options: str | None) -> str:
    """Settles the shared pools' keys, if that is still to do, and returns them."""
    global _options
    if _options is None:
        first = os.environ.get(INHERITED_OPTIONS, "") if options is None else options
        _check(first)
        _options = first
    if options not in (None, _options):
        raise ValueError(
            f"the shared pools have the options {_options!r} already;"
            " give them to the first call, or to `cistern run --options`"
        )
    return _options


def _words(options: str) -> dict[str, str]:
    """Each key's value, as the library reads any that is no path or name."""
    words: dict[str, str] = {}

    def keep(setting: Any, _: object) -> None:
        words[os.fsdecode(setting.contents.key)] = os.fsdecode(setting.contents.word)

    c.spec_visit(c.text(f"cuda,{options}"), c.VisitSetting(keep), None)
    return words


def _spec(options: str) -> str:
    # Only device memory can be shared with other processes.
    sharing = "" if _words(options).keys() & {"shareable", "memory", "fallback"} else "shareable"
    return ",".join(filter(None, [f"cuda:{DEVICE},name=python{DEVICE}", sharing, options]))


def _check(options: str) -> None:
    """Finds a bad key without starting the driver, which would forbid a later fork."""
    words = _words(options)
    for key, word, reason in [
        ("memory", "pinned", "the libraries need device or managed memory"),
        ("streams", "declared", "the libraries do not declare their streams"),
    ]:
        if words.get(key) == word:
            raise ValueError(f"options {options!r}: {reason}")
    if "driver" in words:
        return
    try:
        Pool(_spec(options).replace(DEVICE, "0") + ",driver=/dev/null").close()
    except c.InvalidArgumentError as error:
        cause = str(error).partition('/dev/null": ')[2] or str(error)
        raise c.InvalidArgumentError(f"options {options!r}: {cause}", error.status) from None
    except c.Error:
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
    if device not in _pools:
        _pools[device] = shared_pool(device)
    return _pools[device]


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
    before = scope.pool
    _enter(pool)
    try:
        yield pool
    finally:
        _enter(before)
