"""Measures one group of rows under one allocator, and prints them as JSON."""

import ctypes
import json
import random
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

MIB = 1 << 20
Figures = dict[str, float]


def calls() -> Figures:
    torch.cuda.init()
    churn = ctypes.CDLL(sys.argv[2]).nanoseconds_per_call
    churn.restype = ctypes.c_double
    ways = {"default stream": (1, False), "created stream": (1, True), "8 threads": (8, True)}
    return {
        f"A call, {title}, ns": statistics.median(churn(*way) for _ in range(3))
        for title, way in ways.items()
    }


def arrays() -> Figures:
    import cupy

    small = cupy.ones(100)
    works: dict[str, Callable[[], object]] = {
        "`cupy.empty`": lambda: cupy.empty(100),
        "A small `a + a`": lambda: small + small,
    }
    return {
        f"{title}, ns": min(timeit.repeat(work, number=1000, repeat=30)) * 1e6
        for title, work in works.items()
    }


def step(batch: Any) -> Any:
    """With the temporaries of a transformer's feed-forward layer."""
    wide = batch.repeat(1, 4)
    return (wide * wide.sigmoid()).view(len(batch), 4, -1).sum(1)[:, :16] + 1


def kept_mib() -> float:
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return float(torch.cuda.memory_reserved() / MIB)


def graphs() -> Figures:
    inputs, pool = torch.ones(32 * 256, 2048, device="cuda"), torch.cuda.graph_pool_handle()
    before, kept = kept_mib(), []
    for size in range(1, 33):
        step(inputs[: 256 * size])
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool=pool):
            kept.append((graph, step(inputs[: 256 * size])))
    return {"32 graphs of ascending size, MiB": kept_mib() - before}


def compiled() -> Figures:
    model = torch.compile(step, mode="reduce-overhead", dynamic=True)
    for size in random.Random(1).sample(range(1, 33), 32):
        for _ in range(3):
            torch.compiler.cudagraph_mark_step_begin()
            model(torch.ones(256 * size, 2048, device="cuda"))
    return {"`reduce-overhead` on 32 shuffled sizes, MiB": kept_mib()}


def pinned() -> Figures:
    torch.cuda.init()
    torch.empty(1100 * MIB, dtype=torch.uint8, pin_memory=True)
    held = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    return {"Pinned for 1,100 MiB, MiB": held / MIB}


def receive(connection: Any) -> None:
    torch.empty(1, device="cuda")
    connection.send(None)
    while tensors := connection.recv():
        tensors.clear()
        connection.send(None)


def sending() -> Figures:
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=receive, args=(theirs,))
    child.start()
    tensors = [torch.empty(4096 << at % 12, dtype=torch.uint8, device="cuda") for at in range(300)]
    ours.recv()
    times = []
    for _ in range(6):
        start = time.perf_counter()
        ours.send(tensors)
        ours.recv()
        times.append((time.perf_counter() - start) * 1e3)
    ours.send([])
    child.join()
    return {"Sending 300 tensors, ms": times[0], "Again, ms": statistics.median(times[1:])}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()), flush=True)
