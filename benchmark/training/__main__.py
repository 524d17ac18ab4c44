"""Real models under Cistern and under PyTorch's two allocators, which take turns step by step."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

ALLOCATORS = {
    "Cistern": ("cistern", ""),
    "PyTorch": ("native", "expandable_segments:False"),
    "PyTorch, expandable": ("native", "expandable_segments:True"),
}
WORKLOADS = ("GPT-2 training", "Llama decoding", "ResNet-50 training")
CYCLE = 8  # steps, one for each length


class Worker:
    def __init__(self, kind: str, settings: str) -> None:
        environment = {"PYTORCH_CUDA_ALLOC_CONF": settings, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py"), kind],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: object) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit("a worker has failed"))


def measure(workload: str, workers: dict[str, Worker], cycles: int, cap_bytes: int) -> None:
    steps: dict[str, list[list[float]]] = {name: [] for name in workers}
    for worker in workers.values():
        worker.ask("start", workload)
    names = list(workers)
    for number in range((1 + cycles) * CYCLE):
        for name in names[number % 3 :] + names[: number % 3]:
            steps[name].append(workers[name].ask("run", number))
    # The first cycle is left out. Each length has its median.
    times = {
        name: statistics.mean(
            statistics.median(seconds for seconds, _ in taken[CYCLE + at :: CYCLE])
            for at in range(CYCLE)
        )
        for name, taken in steps.items()
    }
    results = {name: [result for _, result in taken] for name, taken in steps.items()}
    for name, worker in workers.items():
        requested, held = worker.ask("peaks")
        cells = [
            workload,
            name,
            "same" if results[name] == results["PyTorch"] else "**differ**",
            f"{1000 * times[name]:.2f}",
            f"{times[name] / min(times.values()):.3f}",
            f"{held / 2**30:.2f}",
            f"{held / requested:.3f}",
            str(worker.ask("largest_batch", cap_bytes)),
        ]
        worker.ask("stop")
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=7, help="of eight timed steps")
    parser.add_argument("--cap-gib", type=int, default=12, help="for the largest batch")
    given = parser.parse_args()
    workers = {name: Worker(*settings) for name, settings in ALLOCATORS.items()}
    print(
        "| Work | Allocator | Results | Step, ms | Of the best | Peak held, GiB"
        " | Of peak allocated | Largest batch |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for workload in WORKLOADS:
        measure(workload, workers, given.cycles, given.cap_gib << 30)


main()
