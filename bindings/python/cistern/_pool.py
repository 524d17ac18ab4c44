"""Pools."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from cistern._native import OpenPool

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


class Pool(OpenPool):
    """A pool that a spec names, such as "os" or "cuda:0,limit=8GiB".

    It closes with this object, or at `close`, and once its buffers are gone too.
    """

    _is_open = False

    def __init__(self, spec: str = "auto") -> None:
        super().__init__(spec)
        self._is_open = True
        self._provider, self._memory = self._origin()

    @property
    def provider(self) -> str:
        """Such as "cuda:0"."""
        return self._provider

    @property
    def memory(self) -> str:
        """One of "host", "pinned", "device" and "managed"."""
        return self._memory

    def stats(self) -> Stats:
        return Stats(*self._figures())

    def describe(self) -> dict[str, Any]:
        """The effective settings, the statistics, and what each label holds."""
        description: dict[str, Any] = json.loads(self._json())
        return description

    def close(self) -> None:
        was_open, self._is_open = self._is_open, False
        if was_open:
            for listener in close_listeners:
                listener(self.handle)
            self._close()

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
        return f"<Pool on {self.provider}{'' if self._is_open else ', closed'}>"
