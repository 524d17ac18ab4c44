"""Times suspend and resume beside a pinned copy and PyTorch's tensor.cpu(), on an NVIDIA GPU."""

import argparse
import ctypes
import functools
import importlib
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

GIB = 1 << 30


class Pool:
    """Device 0's default pool, through the C ABI."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.cistern_last_error.restype = ctypes.c_char_p
        self._pool = ctypes.c_void_p()
        self._call("pool_open", b"cuda:0", ctypes.byref(self._pool))

    def _call(self, name: str, *arguments: object) -> None:
        if getattr(self._library, f"cistern_{name}")(*arguments) != 0:
            sys.exit(self._library.cistern_last_error().decode())

    def add_block(self, size: int, value: int) -> int:
        block = ctypes.c_void_p()
        length = ctypes.c_size_t(size)
        self._call("alloc", self._pool, length, ctypes.c_size_t(0), ctypes.byref(block))
        self._call("fill", block, bytes([value]), ctypes.c_size_t(1), length)
        return block.value or 0

    def byte_at(self, address: int) -> int:
        byte = ctypes.c_ubyte()
        self._call("copy", ctypes.byref(byte), ctypes.c_void_p(address), ctypes.c_size_t(1))
        return byte.value

    def suspend(self) -> None:
        self._call("pool_suspend", self._pool, None)

    def resume(self) -> None:
        self._call("pool_resume", self._pool, None)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def mixed_sizes(total: int) -> list[int]:
    """From 256 bytes to 512 MiB, about as many in each octave."""
    generator = random.Random(1)
    sizes: list[int] = []
    while (left := total - sum(sizes)) > 0:
        sizes.append(min(left, int(2 ** generator.uniform(0, 21)) * 256))
    return sizes


def pinned_seconds(torch: Any, total: int) -> tuple[float, float]:
    """For that many bytes each way, at the rate of the best of five copies of 1 GiB."""
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    device = torch.ones(GIB, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    out, back = (
        min(seconds_of(functools.partial(target.copy_, source)) for _ in range(5)) * total / GIB
        for target, source in ((host, device), (device, host))
    )
    return out, back


def tensor_cpu_seconds(torch: Any, sizes: list[int]) -> float:
    tensors = [torch.ones(size, dtype=torch.uint8, device="cuda") for size in sizes]
    torch.cuda.synchronize()
    copies: list[object] = []
    return seconds_of(lambda: copies.extend(tensor.cpu() for tensor in tensors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-B", dest="build", type=Path, default=Path("build"), help="build folder")
    parser.add_argument("--gib", type=int, default=16, help="live memory (default: 16)")
    arguments = parser.parse_args()
    if arguments.gib < 1:
        parser.error("--gib must be at least 1")
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        sys.exit("this benchmark needs PyTorch")
    total = arguments.gib * GIB
    sizes = mixed_sizes(total)
    pool = Pool(arguments.build.resolve() / "lib" / "libcistern.so")

    def row(name: str, seconds: float, pinned: float) -> None:
        rate = total / seconds / 1e9
        print(f"| {name} | {seconds:.3f} | {rate:.1f} | {pinned / seconds:.0%} |", flush=True)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.", end=" ")
    print(f"{arguments.gib} GiB in {len(sizes)} blocks.\n")
    print("| | Seconds | GB/s | Of the pinned rate |\n|---|--:|--:|--:|")
    out, back = pinned_seconds(torch, total)
    row("Pinned copy to the host", out, out)
    row("Pinned copy to the device", back, back)

    blocks = [pool.add_block(size, index % 251) for index, size in enumerate(sizes)]
    for name, rounds in (("First", 1), ("Second", 1), ("Later", 5)):
        times = [(seconds_of(pool.suspend), seconds_of(pool.resume)) for _ in range(rounds)]
        row(f"{name} suspend", statistics.median(pair[0] for pair in times), out)
        row(f"{name} resume", statistics.median(pair[1] for pair in times), back)
    for index, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
        if {pool.byte_at(block), pool.byte_at(block + size - 1)} != {index % 251}:
            sys.exit("a block has changed")
    row("`tensor.cpu()`", tensor_cpu_seconds(torch, sizes), out)


if __name__ == "__main__":
    main()
