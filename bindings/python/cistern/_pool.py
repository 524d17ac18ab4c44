"""Pools."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

from cistern import _library as c
from cistern._buffer import ArrayBlock, Buffer, ImportedBlock, LoadedBlock, Shape, measure

close_listeners: list[Callable[[int], None]] = []


@dataclass(frozen=True)
class Stats:
    live_blocks: int
    live_bytes: int
    held_bytes: int
    peak_held_bytes: int
    limit_bytes: int | None
    moved_pages: int
    suspended_bytes: int
    imported_bytes: int = 0
    peak_live_bytes: int = 0


class Pool:
    """A pool that a spec names, such as "os" or "cuda:0,limit=8GiB".

    It closes with this object, or at `close`, and once its buffers are gone too.
    """

    _open_handle = 0

    def __init__(self, spec: str = "auto") -> None:
        self._open_handle = c.made(c.pool_open, c.text(spec))
        provider = c.LIBRARY.cistern_pool_provider(self.handle)
        self._info = c.filled(c.provider_describe, provider, c.ProviderInfo)
        self._provider: str = self._info.name.decode()

    @property
    def handle(self) -> int:
        """The `cistern_pool *`, for native code."""
        if not self._open_handle:
            raise ValueError("the pool is closed")
        return self._open_handle

    @property
    def provider(self) -> str:
        """Such as "cuda:0"."""
        return self._provider

    @property
    def memory(self) -> str:
        return c.KINDS[int(self._info.kind)]

    def stats(self) -> Stats:
        found = c.filled(c.pool_stats, self.handle, c.StatsStruct)
        figures = {one.name: getattr(found, one.name) for one in fields(Stats)}
        if found.limit_bytes == c.SIZE_MAX:
            figures["limit_bytes"] = None
        return Stats(**figures)

    def reset_peaks(self) -> None:
        """Starts both peaks anew, from what is live and held now."""
        c.pool_reset_peaks(self.handle)

    def set_limit(self, limit_bytes: int | None) -> None:
        """Changes the cap on held bytes; None lifts it.

        If the pool holds more even after a trim, it raises an Error whose status is "busy".
        """
        c.pool_set_limit(self.handle, c.SIZE_MAX if limit_bytes is None else c.size(limit_bytes))

    def describe(self) -> dict[str, Any]:
        """The effective settings, the statistics, and what each label holds."""
        texts: list[bytes] = []
        c.pool_json(self.handle, c.ReceiveText(lambda text, _: texts.append(text)), None)
        description: dict[str, Any] = json.loads(texts[0])
        return description

    def verify(self) -> None:
        """With debug=on: raises an Error if a block was overrun, or written after its free."""
        c.pool_verify(self.handle)

    def buffer(self, shape: Shape, dtype: str = "uint8") -> Buffer:
        """A new array whose elements are not set. Any stream may use it."""
        extents, size = measure(shape, dtype)
        return Buffer(ArrayBlock(self.handle, size), extents, dtype)

    def open_shared(self, handle: bytes) -> Buffer:
        """The bytes of the whole block that another process has exported, and must keep."""
        if len(handle) != 256:
            raise ValueError(f"a handle has 256 bytes, not {len(handle)}")
        block = ImportedBlock(self.handle, c.made(c.ipc_open, self.handle, bytes(handle)))
        return Buffer(block, block.size, "uint8")

    def trim(self, keep_bytes: int = 0) -> None:
        """Gives idle memory back."""
        c.pool_trim(self.handle, c.size(keep_bytes))

    def suspend(self, options: str = "") -> None:
        """Gives all memory back, and keeps the addresses. "contents=drop" keeps no data."""
        c.pool_suspend(self.handle, c.text(options))

    def resume(self, options: str = "") -> None:
        c.pool_resume(self.handle, c.text(options))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes every live block, with its label, to a file."""
        c.pool_save(self.handle, c.text(path), None)

    def load(self, path: str | os.PathLike[str]) -> list[Buffer]:
        """The bytes of each of a file's blocks, which it adds to the pool."""
        saved: list[tuple[int, int]] = []

        def note(block: Any, _: object) -> None:
            saved.append((block.contents.address, block.contents.size))

        c.checkpoint_inspect(c.text(path), None, c.VisitSavedBlock(note), None)
        moves = c.made(c.pool_load, self.handle, c.text(path), None)
        try:
            return [
                Buffer(LoadedBlock(self.handle, c.made(c.relocate, moves, old)), size, "uint8")
                for old, size in saved
            ]
        finally:
            c.LIBRARY.cistern_relocation_destroy(moves)

    def close(self) -> None:
        handle, self._open_handle = self._open_handle, 0
        for listener in close_listeners:
            listener(handle)
        c.pool_close(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if sys is not None and not sys.is_finalizing():
            self.close()

    def __reduce__(self) -> str:
        raise TypeError("a pool cannot be pickled or copied; open it again by its spec")

    def __repr__(self) -> str:
        return f"<Pool on {self.provider}{'' if self._open_handle else ', closed'}>"
