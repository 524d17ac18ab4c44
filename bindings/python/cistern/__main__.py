"""The command cistern: `run` and `trace` are Python's, and the native command has the rest."""

import argparse
import os
import sys
from pathlib import Path

from cistern import _library as c
from cistern import _shared
from cistern._run import run
from cistern._snapshot import convert


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cistern",
        epilog="Also: info, check, inspect, replay and report, each with its own --help.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser(
        "run", help="run a script with PyTorch, CuPy and Numba on Cistern", allow_abbrev=False
    ).add_argument
    add("--options", metavar="KEYS", help="of the shared pools, as limit=40GiB")
    add("script")
    add("arguments", nargs=argparse.REMAINDER)
    add = commands.add_parser(
        "trace", help="turn PyTorch's memory snapshot into a trace", allow_abbrev=False
    ).add_argument
    add("--device", type=int)
    add("snapshot", type=Path)
    add("trace", type=Path)
    return parser


def main() -> None:
    if sys.argv[1:2] not in ([], ["run"], ["trace"], ["-h"], ["--help"]):
        os.execv(c.FOLDER / "bin/cistern", ["cistern", *sys.argv[1:]])
    given = _parser().parse_args()
    subject = given.script if given.command == "run" else given.snapshot
    try:
        if given.command == "trace":
            events, held = convert(given.snapshot, given.trace, given.device)
            print(f"{events} events, in which PyTorch held at most {held / 2**20:,.1f} MiB")
            return
        Path(given.script).stat()
        if given.options is not None:
            os.environ[_shared.INHERITED_OPTIONS] = _shared.configure(given.options)
    except OSError as error:
        sys.exit(f"cistern: {error}")
    except ValueError as error:
        sys.exit(f"cistern: {subject}: {error}")
    first = len(sys.argv) - len(given.arguments)
    while sys.argv[first - 1] == "--":  # the script's, which the parser has dropped
        first -= 1
    run(given.script, sys.argv[first:])


if __name__ == "__main__":
    main()
