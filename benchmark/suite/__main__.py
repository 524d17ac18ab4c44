"""Measures Cistern beside its peers, and prints Markdown tables."""

import argparse
import lzma
import re
import sys
from pathlib import Path

from contenders import CONTENDERS
from results import Results
from runner import AbsentError, Plan, run
from tables import Tables


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from error


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("needs a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for place, rounds, milliseconds in ("host", 3, 30), ("gpu", 1, 40):
        keys = ", ".join(one.key for one in CONTENDERS[place])
        add = commands.add_parser(place, help=f"measure {place} memory").add_argument
        add("traces", nargs="*", type=Path, metavar="TRACE", help="on a GPU, by default the nine")
        add("--rows", type=pattern, default="", metavar="REGEX", help="only rows that match")
        add("--contenders", type=pattern, default="", metavar="REGEX", help=f"only some of {keys}")
        add("--spec", action="append", default=[], help="also measure Cistern with this spec")
        add("--rounds", type=count, default=rounds, help=f"default: {rounds}")
        add("--milliseconds", type=count, default=milliseconds, help="of each row of calls")
        add("--results", type=Path, metavar="FILE", help=f"default: BUILD/{place}.json")
        add("-B", "--build", type=Path, required=True, help="default: build-benchmark")
    commands.add_parser("tables", help="print a run again").add_argument("results", type=Path)
    commands.add_parser("plot", help="print a GPU run as SVG").add_argument("results", type=Path)
    return parser.parse_args()


def unpack_traces(folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    traces = []
    for packed in sorted((Path(__file__).parents[1] / "traces").glob("*.csv.xz")):
        traces.append(folder / packed.stem)
        traces[-1].write_bytes(lzma.decompress(packed.read_bytes()))
    return traces


def measure(given: argparse.Namespace) -> int:
    if given.command == "gpu" and not given.traces:
        given.traces = unpack_traces(given.build / "traces")
    for trace in given.traces:
        trace.open().close()
    if len({trace.stem for trace in given.traces}) < len(given.traces):
        raise ValueError("each trace needs a file name of its own")
    plan = Plan(
        given.command,
        given.build,
        [trace.absolute() for trace in given.traces],
        given.rows,
        given.contenders,
        given.spec,
        given.rounds,
        given.milliseconds,
    )
    results = run(plan)
    if not results.rows and not results.absent:
        raise ValueError("no row and contender match; docs/performance/method.md lists them")
    print(Tables(results).all())
    results.save(given.results or given.build / f"{plan.place}.json")
    return 1 if results.failed else 0


def plot(results: Results) -> str:
    try:
        from plot import draw  # only this command needs matplotlib
    except ModuleNotFoundError as error:
        raise AbsentError(f"plot needs matplotlib: {error}") from error
    return draw(results)


def main() -> int:
    given = parse_arguments()
    try:
        if given.command in CONTENDERS:
            return measure(given)
        results = Results.load(given.results)
        print(plot(results) if given.command == "plot" else Tables(results).all())
    except (AbsentError, OSError, ValueError) as error:
        print(f"benchmark: {error}", file=sys.stderr)
        return 1 if isinstance(error, AbsentError) else 2
    return 0


sys.exit(main())
