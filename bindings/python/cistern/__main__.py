"""The command cistern: `run` and `trace` are Python's, and the native command has the rest."""

import argparse
import sys
from pathlib import Path

from cistern._run import become_native, run
from cistern._snapshot import convert


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cistern",
        epilog="Also: ps, suspend, resume, info, check, inspect, replay and report, each with its own --help.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser(
        "run", help="run an unchanged program with its GPU memory in pools", allow_abbrev=False
    ).add_argument
    add("--options", metavar="KEYS", help="of its pools of device memory, as limit=40GiB")
    add("--trace", metavar="FILE", help="record its allocations, for cistern report and replay")
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    add("program", help="a script, or a command such as torchrun")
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
        become_native(sys.argv[1:])
    given = _parser().parse_args()
    subject = given.program if given.command == "run" else given.snapshot
    try:
        if given.command == "trace":
            events, held = convert(given.snapshot, given.trace, given.device)
            print(f"{events} events, in which PyTorch held at most {held / 2**20:,.1f} MiB")
            return
        first = len(sys.argv) - len(given.arguments)
        while sys.argv[first - 1] == "--":  # the program's, which the parser has dropped
            first -= 1
        run(given.program, given.is_module, sys.argv[first:], given.options, given.trace)
    except OSError as error:
        sys.exit(f"cistern: {error}")
    except ValueError as error:
        sys.exit(f"cistern: {subject}: {error}")


if __name__ == "__main__":
    main()
