"""Runs each contender's program in a process of its own, and gathers what it measured."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contenders import CONTENDERS, DEVICE_PROBE, NEEDS, Contender, further_cistern
from results import Counters, Results

ABSENT_CODES = (3, 127)  # the program's own, and the loader's for a missing library
# Settings of the user's that would change a contender.
SETTINGS = re.compile(r"CISTERN_|PYTORCH_|UMF_|MIMALLOC_|TCMALLOC_|MALLOC_|BENCHMARK_|LD_PRELOAD")
NOT_COUNTERS = re.compile(r".*_index|repetitions|threads|iterations|real_time|cpu_time")
# A program's row "sampled/ROW" holds the untimed passes of ROW. Here the two become one.
SAMPLED = "sampled/"


class AbsentError(Exception):
    """The contender cannot run on this machine."""


@dataclass(frozen=True)
class Plan:
    place: str
    build: Path
    traces: list[Path]
    rows: re.Pattern[str]
    contenders: re.Pattern[str]
    specs: list[str]
    rounds: int
    milliseconds: int


def start(plan: Plan, contender: Contender, option: str) -> subprocess.CompletedProcess[str]:
    program = plan.build / contender.program
    if not program.exists():
        needs = NEEDS.get(contender.program, "Google Benchmark")
        raise AbsentError(f"not built; it needs {needs}")
    environment = {name: value for name, value in os.environ.items() if not SETTINGS.match(name)}
    command = [str(program), contender.configuration, *map(str, plan.traces), option]
    command += [f"--milliseconds={plan.milliseconds}", "--benchmark_format=json"]
    process = subprocess.run(
        command,
        env=environment | contender.environment,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if process.returncode in ABSENT_CODES:
        raise AbsentError(cause(process))
    return process


def cause(process: subprocess.CompletedProcess[str]) -> str:
    lines = [
        line for line in process.stderr.splitlines() if line and not line.startswith("frame #")
    ]
    ending = [signal.strsignal(-process.returncode) or ""] if process.returncode < 0 else []
    return "; ".join(lines[-2:] + ending) or f"exit code {process.returncode}"


def row_name(full_name: str) -> str:
    return full_name.rsplit("/iterations:", 1)[0]


def whole_row(name: str) -> str:
    return name.removeprefix(SAMPLED)


def list_rows(plan: Plan, contender: Contender) -> list[str]:
    process = start(plan, contender, "--benchmark_list_tests")
    if process.returncode != 0:
        raise AbsentError(cause(process))
    names = {name: whole_row(name) for name in map(row_name, process.stdout.splitlines())}
    return [
        name
        for name, row in names.items()
        if re.match(contender.rows, row) and plan.rows.search(row)
    ]


def finished_rows(output: str) -> dict[str, dict[str, Any]]:
    """Reads Google Benchmark's JSON, also when the process died halfway through it."""
    records = re.findall(r"^    \{$.*?^    \}", output.partition('"benchmarks"')[2], re.M | re.S)
    return {row_name(record["name"]): record for record in map(json.loads, records)}


def run_rows(
    plan: Plan, contender: Contender, rows: list[str], results: Results
) -> dict[str, Counters]:
    """A row that fails ends its process, and the rest go on in another."""
    figures = {}
    while rows:
        choices = "|".join(re.sub(r"([][.^$*+?(){}|\\])", r"\\\1", row) for row in rows)
        process = start(plan, contender, f"--benchmark_filter=^({choices})/iterations")
        for row, record in finished_rows(process.stdout).items():
            figures[row] = {
                name: value
                for name, value in record.items()
                if isinstance(value, int | float) and not NOT_COUNTERS.fullmatch(name)
            }
            if row.startswith(SAMPLED) and "label" in record:
                results.uncounted[contender.key] = record["label"]
        rows = [row for row in rows if row not in figures]
        if rows:
            failed = whole_row(rows[0])
            results.failed.setdefault(contender.key, {})[failed] = cause(process)
            rows = [row for row in rows if whole_row(row) != failed]
    return figures


def describe_hardware(plan: Plan, cores: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = f"{model[1] if model else os.uname().machine}, {cores} cores"
    if plan.place == "host":
        return host
    process = start(plan, DEVICE_PROBE, "--benchmark_filter=^device")
    if process.returncode != 0:
        raise AbsentError(cause(process))
    return f"{finished_rows(process.stdout)['device']['label']}; {host}"


def run_contender(plan: Plan, contender: Contender, results: Results) -> dict[str, Counters]:
    rows = list_rows(plan, contender)
    results.rows += [row for row in rows if row not in results.rows and row == whole_row(row)]
    figures = {}
    # On the host each row can have a fresh heap. A GPU's context takes too long to create.
    for together in [[row] for row in rows] if plan.place == "host" else [rows]:
        figures.update(run_rows(plan, contender, together, results))
    return figures


def run(plan: Plan) -> Results:
    """The contenders take turns within each round, so that a busy spell hits them alike."""
    cores = len(os.sched_getaffinity(0))
    results = Results(plan.place, describe_hardware(plan, cores), cores)
    chosen = [one for one in CONTENDERS[plan.place] if plan.contenders.search(one.key)]
    chosen += map(further_cistern, dict.fromkeys(plan.specs))
    results.titles = {one.key: one.title for one in chosen}
    samples: dict[tuple[str, str], list[Counters]] = defaultdict(list)
    for _ in range(plan.rounds):
        for contender in [one for one in chosen if one.key not in results.absent]:
            began = time.monotonic()
            try:
                for row, counters in run_contender(plan, contender, results).items():
                    samples[contender.key, whole_row(row)].append(counters)
            except AbsentError as reason:
                results.absent[contender.key] = str(reason)
            print(f"{contender.key} {time.monotonic() - began:.1f} s", end=", ", file=sys.stderr)
            sys.stderr.flush()
    print("done", file=sys.stderr)
    for (key, row), rounds in samples.items():
        if row not in results.failed.get(key, {}):
            results.figures.setdefault(key, {})[row] = combine(rounds)
    return results


def combine(rounds: list[Counters]) -> Counters:
    """The median of each time, and the worst of what must hold in every round."""
    worst = re.compile(r".*(held|waits|damaged_tags|driver_calls|driver_allocations)")
    combined = {}
    for name in dict.fromkeys(name for counters in rounds for name in counters):
        values = [counters[name] for counters in rounds if name in counters]
        combined[name] = max(values) if worst.fullmatch(name) else statistics.median(values)
    if "held" in combined:
        combined["held"] = max(combined["held"], combined.pop("between_passes_held", 0))
    return combined
