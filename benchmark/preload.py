"""Times real programs, and takes their peak memory, with libcistern_malloc and without."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Those of threads and forks mostly sleep.
PYTHON_TESTS = "test_dict test_set test_json test_re test_zlib test_pickle"


def programs(scratch: Path, python: str) -> dict[str, list[str]]:
    numbers = random.Random(1)
    lines = scratch / "lines"
    lines.write_text("".join(f"{numbers.getrandbits(96):x}\n" for _ in range(2_000_000)))
    subprocess.run(["git", "clone", "-q", "--no-local", ROOT, scratch / "clone"], check=True)
    source = ROOT / "src/core/provider/provider.cpp"
    return {
        "Python's tests": [python, "-m", "test", *PYTHON_TESTS.split()],
        "`git repack`": ["git", "-C", "clone", "repack", "-adfq", "--window=50"],
        "`git log -p`": ["git", "-C", "clone", "log", "-p", "-M"],
        "`sort`": ["sort", str(lines)],
        "`c++ -O2`": [
            "c++",
            "-std=c++20",
            "-O2",
            f"-I{ROOT}",
            f"-I{ROOT}/include",
            "-S",
            str(source),
        ],
    }


def measure(command: list[str], scratch: Path, settings: dict[str, str]) -> tuple[float, float]:
    """Seconds, and the MiB of the largest process. A direct child would inherit Python's peak."""
    peak = scratch / "peak"
    assignments = [f"{name}={value}" for name, value in settings.items()]
    began = time.perf_counter()
    subprocess.run(
        ["time", "-f", "%M", "-o", peak, "env", *assignments, *command],
        cwd=scratch,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - began, int(peak.read_text()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-B", "--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=5, help="and at least as many seconds")
    parser.add_argument("--python", default=sys.executable, help="one with its own test suite")
    given = parser.parse_args()
    library = given.build.resolve() / "lib/libcistern_malloc.so"
    if not library.exists() or shutil.which("time") is None or given.rounds < 1:
        parser.error(f"it needs {library}, GNU time and at least one round")
    preload = {"LD_PRELOAD": str(library), "CISTERN_MALLOC": os.environ.get("CISTERN_MALLOC", "os")}

    print("| Program | glibc, s | Cistern, s | Ratio | glibc, MiB | Cistern, MiB | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, command in programs(Path(folder), given.python).items():
            rounds: list[list[tuple[float, float]]] = []
            while len(rounds) < given.rounds or sum(one[0][0] for one in rounds) < given.rounds:
                rounds.append([measure(command, Path(folder), one) for one in ({}, preload)])
            cells = [name]
            for figure, digits in (0, 2), (1, 0):
                plain, ours = (
                    statistics.median(one[who][figure] for one in rounds) for who in (0, 1)
                )
                cells += [f"{plain:.{digits}f}", f"{ours:.{digits}f}", f"{ours / plain:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)


main()
