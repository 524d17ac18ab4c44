"""Times Cistern's arrays in each language, beside that language's own.

Each program takes a spec and a number of elements, and prints lines of "title|ns|native ns".
"""

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
COUNTS = (70, 700, 11_000, 110_000)


def rows(command: list[str | Path], environment: dict[str, str]) -> dict[str, list[str]]:
    cells = defaultdict(list)
    for count in COUNTS:
        output = subprocess.check_output([*command, str(count)], text=True, env=environment)
        for title, ours, native in (line.split("|") for line in output.splitlines()):
            cells[title].append(f"{float(ours):,.0f} / {float(native):,.0f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-B", dest="build", type=Path, default=Path("build"))
    parser.add_argument("--spec", default="os")
    parser.add_argument("--julia", default="julia")
    parser.add_argument("--python", default=sys.executable, help="one with the wheel and NumPy")
    parser.add_argument("languages", nargs="*", default=["C++", "Fortran", "Julia", "Python"])
    given = parser.parse_args()
    commands = {
        "C++": [given.build / "bin/cxx_benchmark"],
        "Fortran": [given.build / "bin/fortran_benchmark"],
        "Julia": [given.julia, f"--project={HERE}/../../bindings/julia", HERE / "arrays.jl"],
        "Python": [given.python, HERE / "buffers.py"],
    }
    environment = {**os.environ, "CISTERN_LIBRARY": f"{given.build.resolve()}/lib/libcistern.so"}
    print("| Language | Work |", *(f"{count:,} |" for count in COUNTS))
    print("|---|---|" + "--:|" * len(COUNTS))
    for language in given.languages:
        try:
            for title, cells in rows([*commands[language], given.spec], environment).items():
                print("|", " | ".join([language, title, *cells]), "|", flush=True)
        except KeyError:
            parser.error(f"the languages are {', '.join(commands)}")
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{language}: {error}")


main()
