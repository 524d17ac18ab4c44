"""The Python package beside NumPy. See __main__.py for what it prints."""

import sys
import timeit
from collections.abc import Callable

import numpy as np

import cistern


def least_nanoseconds(work: Callable[[], object]) -> float:
    calls = 200
    return min(timeit.repeat(work, number=calls, repeat=30)) * 1e9 / calls


def main(pool: cistern.Pool, count: int) -> None:
    buffer, native = pool.buffer(count, "float64"), np.ones(count)
    contents = native.tobytes()
    rows: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "Make and drop a buffer": (
            lambda: pool.buffer(count, "float64"),
            lambda: np.empty(count, "float64"),
        ),
        "Lend it as a `memoryview`": (lambda: memoryview(buffer), lambda: native.data),
        "Lend it by DLPack": (lambda: np.from_dlpack(buffer), lambda: np.from_dlpack(native)),
        "Read": (buffer.read, native.tobytes),
        "Write": (
            lambda: buffer.write(contents),
            lambda: np.copyto(native, np.frombuffer(contents)),
        ),
    }
    for title, works in rows.items():
        print(title, *map(least_nanoseconds, works), sep="|")


if __name__ == "__main__":
    main(cistern.Pool(sys.argv[1]), int(sys.argv[2]))
