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
# How many processes each allocator gets. Where the host sets the pace, two alike differ by 2%.
WORKLOADS = {"GPT-2 training": 1, "Llama decoding": 2, "ResNet-50 training": 1}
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


def step_seconds(steps: list[list[float]]) -> float:
    """The mean of each length's median. The first cycle is left out."""
    return statistics.mean(
        statistics.median(seconds for seconds, _ in steps[CYCLE + at :: CYCLE])
        for at in range(CYCLE)
    )


def measure(workload: str, teams: dict[str, list[Worker]], cycles: int, cap_bytes: int) -> None:
    teams = {name: team[: WORKLOADS[workload]] for name, team in teams.items()}
    workers = [worker for turn in zip(*teams.values(), strict=True) for worker in turn]
    steps: dict[Worker, list[list[float]]] = {worker: [] for worker in workers}
    for worker in workers:
        worker.ask("start", workload)
    for number in range((1 + cycles) * CYCLE):
        first = number % len(workers)
        for worker in workers[first:] + workers[:first]:
            steps[worker].append(worker.ask("run", number))
    times = {
        name: statistics.mean(step_seconds(steps[worker]) for worker in team)
        for name, team in teams.items()
    }
    results = {name: [result for _, result in steps[team[0]]] for name, team in teams.items()}
    for name, team in teams.items():
        requested, held = team[0].ask("peaks")
        cells = [
            workload,
            name,
            "same" if results[name] == results["PyTorch"] else "**differ**",
            f"{1000 * times[name]:.2f}",
            f"{times[name] / min(times.values()):.3f}",
            f"{held / 2**30:.2f}",
            f"{held / requested:.3f}",
            str(team[0].ask("largest_batch", cap_bytes)),
        ]
        for worker in team:
            worker.ask("stop")
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=7, help="of eight timed steps")
    parser.add_argument("--cap-gib", type=int, default=12, help="for the largest batch")
    given = parser.parse_args()
    teams = {
        name: [Worker(*settings) for _ in range(max(WORKLOADS.values()))]
        for name, settings in ALLOCATORS.items()
    }
    print(
        "| Work | Allocator | Results | Step, ms | Of the best | Peak held, GiB"
        " | Of peak allocated | Largest batch |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for workload in WORKLOADS:
        measure(workload, teams, given.cycles, given.cap_gib << 30)


main()
