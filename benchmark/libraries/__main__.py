"""PyTorch and CuPy under the installed wheel, beside their own allocators."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import torch

from cistern._torch_build import compile_against

HERE = Path(__file__).resolve().parent
GROUPS = ("calls", "arrays", "graphs", "compiled", "pinned", "sending")
ALLOCATORS = {
    "Cistern": (["-m", "cistern", "run"], ""),
    "Native": ([], ""),
    "Expandable": ([], "expandable_segments:True"),
}


def measure(group: str, allocator: str, library: Path) -> dict[str, float]:
    before, setting = ALLOCATORS[allocator]
    outcome = subprocess.run(
        [sys.executable, *before, HERE / "rows.py", group, library],
        env={**os.environ, "PYTORCH_CUDA_ALLOC_CONF": setting},
        capture_output=True,
        text=True,
        check=False,
    )
    if outcome.returncode != 0:
        print(f"{group} has failed under {allocator}:\n{outcome.stderr[-500:]}", file=sys.stderr)
        return {}
    figures: dict[str, float] = json.loads(outcome.stdout.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS))
    given = parser.parse_args()
    print("| Work |", *(f"{allocator} |" for allocator in given.allocators))
    print("|---|" + "--:|" * len(given.allocators))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "calls.so"
        if "calls" in given.groups:
            compile_against(Path(torch.__file__).parent, HERE / "calls.cpp", library)
        for group in given.groups:
            rows: dict[str, dict[str, str]] = defaultdict(dict)
            for allocator in given.allocators:
                for title, figure in measure(group, allocator, library).items():
                    rows[title][allocator] = f"{figure:,.0f}"
            for title, cells in rows.items():
                shown = (cells.get(allocator, "failed") for allocator in given.allocators)
                print("|", " | ".join([title, *shown]), "|", flush=True)


main()
