"""The command cistern: `run` and `trace` are Python's, and the native command has the rest."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from cistern._run import NATIVE, become_native, run
from cistern._snapshot import convert, is_snapshot


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cistern",
        epilog="Also: ps, suspend, resume, info, check, inspect, replay and report.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser(
        "run", help="run an unchanged program with its GPU memory in pools", allow_abbrev=False
    ).add_argument
    add("--options", metavar="KEYS", help="of its pools of device memory, as limit=40GiB")
    add("--trace", metavar="FILE", help="record its allocations, for cistern report and replay")
    add("--debug", action="store_true", help="find leaks and overruns")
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


def _play_snapshots(words: list[str]) -> NoReturn:
    """The native command gets a trace in the place of each snapshot, under the snapshot's name."""
    with tempfile.TemporaryDirectory() as folder:
        for at, word in enumerate(words):
            if words[at - 1] == "--output" or not is_snapshot(Path(word)):
                continue
            trace = Path(folder, str(at), Path(word).name)
            trace.parent.mkdir()
            try:
                convert(Path(word), trace, None)
            except (OSError, ValueError) as error:
                print(f"cistern: {word}: {error}", file=sys.stderr)
                sys.exit(2)
            words[at] = str(trace)
        sys.exit(subprocess.run([NATIVE, *words], check=False).returncode)


def main() -> None:
    if sys.argv[1:2] in (["replay"], ["report"]) and any(map(is_snapshot, map(Path, sys.argv[2:]))):
        _play_snapshots(sys.argv[1:])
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
        flags = ["--debug"] * given.debug + [f"--trace={given.trace}"] * (given.trace is not None)
        run(given.program, given.is_module, sys.argv[first:], given.options, flags)
    except OSError as error:
        sys.exit(f"cistern: {error}")
    except ValueError as error:
        sys.exit(f"cistern: {subject}: {error}")


if __name__ == "__main__":
    main()
