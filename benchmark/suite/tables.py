"""The results as Markdown."""

from collections.abc import Callable

from results import Results
from targets import judge

Column = tuple[str, Callable[[str], str]]  # a heading, and the cell of a contender

HEADINGS = {
    "calls/pairs_64": "Pairs of 64 B",
    "calls/pairs_4096": "Pairs of 4 KiB",
    "calls/pairs_1048576": "Pairs of 1 MiB",
    "calls/batches": "Batches",
    "calls/remote_frees": "Frees by another thread",
    "churn/log_1": "Log-uniform sizes, 1 thread",
    "churn/log_8": "Each of 8",
    "churn/uniform_1": "Uniform sizes, 1 thread",
    "churn/uniform_8": "Each of 8",
    "large/threads_1": "1 thread",
    "large/threads_8": "8 threads",
    "large/live_1000": "1,000 blocks",
    "large/live_10000": "10,000 blocks",
    "large/streams_50": "50 streams",
    "large/streams_500": "500 streams",
    "small/blocks_1": "1 block",
    "small/blocks_1000": "1,000 blocks",
    "small/blocks_10000000": "Ten million",
    "query": "100,000 live blocks",
    "scaling/live_10000": "10,000 blocks",
    "scaling/live_100000": "100,000 blocks",
    "scaling/threads_1": "1 thread",
    "scaling/threads_10": "10 threads",
    "scaling/streams_1": "1 stream",
    "scaling/streams_10": "10 streams",
    "scaling/streams_100": "100 streams",
}

TRACE_TITLES = {
    "gpt2_train": "GPT-2",
    "llama_decode": "Decode",
    "llama_lora_checkpointed": "LoRA",
    "moe_train": "Experts",
    "prefetch_two_streams": "Two streams",
    "resnet50_train": "ResNet-50",
    "serving_long": "Serving",
    "small_text_train": "Small GPT-2",
    "tables_small": "Tables",
}

# By figure: the counter that says it was taken in another way, its mark, and what that means.
MARKS = {
    "held": ("held_is_own", "†", "By the pool's own count: it is not device memory."),
    "ns": ("fewer_passes", "‡", "Over fewer than ten passes, because they were slow."),
}


def heading_of(row: str) -> str:
    name = row.partition("/")[2]
    return HEADINGS.get(row) or TRACE_TITLES.get(name, name)


def number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def markdown(title: str, headings: list[str], lines: list[list[str]], text_columns: int) -> str:
    if not lines:
        return ""
    rule = "|" + "---|" * text_columns + "--:|" * (len(headings) - text_columns)
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [headings, *lines])
    return "\n".join([f"### {title}", "", head, rule, *body])


class Tables:
    def __init__(self, results: Results) -> None:
        self.results = results

    def column(self, heading: str, row: str, counter: str, digits: int) -> Column:
        def cell(key: str) -> str:
            if row in self.results.failed.get(key, {}):
                return "failed"
            figure = number(self.results.get(key, row, counter), digits)
            flag, mark, _ = MARKS.get(counter, ("", "", ""))
            return f"{figure} {mark}" if self.results.get(key, row, flag) else figure

        return heading, cell

    def by_contender(self, title: str, columns: list[Column]) -> str:
        lines = [
            [name, *(cell(key) for _, cell in columns)] for key, name in self.results.titles.items()
        ]
        measured = [line for line in lines if set(line[1:]) - {"-"}]
        table = markdown(title, ["Allocator", *(heading for heading, _ in columns)], measured, 1)
        keys = [f"{mark} {meaning}" for _, mark, meaning in MARKS.values() if mark in table]
        return "\n\n".join([table, *keys])

    def group(
        self, title: str, group: str, counter: str = "ns", digits: int = 1, *, mean: bool = False
    ) -> str:
        rows = self.results.group(group)
        columns = [self.column(heading_of(row), row, counter, digits) for row in rows]
        if mean and len(rows) > 1:
            find = self.results.geometric_mean
            columns.append(("Geometric mean", lambda key: number(find(key, rows, counter), digits)))
        return self.by_contender(title, columns)

    def bookkeeping(self) -> str:
        figures = self.results.figures.values()
        sizes = sorted({int(size) for rows in figures for size in rows.get("bookkeeping", {})})
        return self.by_contender(
            "Resident host bytes for each block, beyond its own",
            [self.column(f"{size:,} B", "bookkeeping", str(size), 1) for size in sizes],
        )

    def pending(self) -> str:
        """Each figure is the sum, or the worst, over the traces."""

        def over_traces(
            heading: str, counter: str, fold: Callable[[list[float]], float], digits: int
        ) -> Column:
            def cell(key: str) -> str:
                values = self.results.each(key, self.results.group("pending"), counter)
                return number(fold(values) if values else None, digits)

            return heading, cell

        columns = [over_traces("Damaged tags", "damaged_tags", sum, 0)]
        for name, prefix in ("First pass", "first_"), ("Warm pass", ""):
            columns += [
                over_traces(f"{name}: GPU ms", prefix + "gpu_ms", sum, 0),
                over_traces("Idle ms", prefix + "idle_ms", sum, 1),
                over_traces("Waits", prefix + "waits", sum, 0),
                over_traces("Last wait at, ms", prefix + "last_wait_ms", max, 1),
                over_traces("Longest call, ms", prefix + "longest_call_ms", max, 2),
            ]
        return self.by_contender("With kernels pending: all traces together", columns)

    def notes(self) -> str:
        titles = self.results.titles
        notes = [f"- {titles[key]} is absent: {why}" for key, why in self.results.absent.items()]
        for key, rows in self.results.failed.items():
            for why in dict.fromkeys(rows.values()):
                names = ", ".join(row for row in rows if rows[row] == why)
                notes.append(f"- {titles[key]} failed on {names}: {why}")
        uncounted = self.results.uncounted
        for why in dict.fromkeys(uncounted.values()):
            names = "; ".join(titles[key] for key in uncounted if uncounted[key] == why)
            notes.append(f"- Driver calls were not counted for {names}: {why}")
        return "\n".join(notes)

    def targets(self) -> str:
        lines = [[one.work, one.target, one.measured, one.verdict] for one in judge(self.results)]
        return markdown("Targets", ["Work", "Target", "Measured", "Result"], lines, 4)

    def all(self) -> str:
        group = self.group
        held = "peak held / peak requested"
        parts = [
            f"Measured on: {self.results.hardware}.",
            self.notes(),
            group("Host calls: ns per call", "calls", mean=True),
            group(f"Traces: {held}", "trace", "held", 3, mean=True),
            group(f"Traces: {held}, by Cistern's own count", "trace", "own_held", 3, mean=True),
            group("Traces: ns per warm event", "trace", mean=True),
            group("Traces: first pass, ms", "trace", "first_ms", mean=True),
            *(
                group(
                    f"Traces: driver {what} in the {which} pass",
                    "trace",
                    f"{which}_driver_{what}",
                    0,
                )
                for what in ("allocations", "calls")
                for which in ("first", "fourth")
            ),
            group("Traces: pages moved per warm pass", "trace", "moves"),
            group(f"Traces on a created stream: {held}", "created", "held", 3, mean=True),
            group("Traces on a created stream: ns per warm event", "created", mean=True),
            group(f"With kernels pending: {held}", "pending", "held", 3, mean=True),
            group("With kernels pending: pages moved in the warm pass", "pending", "moves", 0),
            self.pending(),
            group("Churn of 256 B to 64 KiB: ns per call", "churn"),
            group("Churn of 128 KiB to 4 MiB: ns per call", "large"),
            group("Blocks of 40 to 80 B: ns per call", "small"),
            group("Looking up an interior pointer: ns per call", "query"),
            group("Scaling: ns per call", "scaling"),
            self.bookkeeping(),
            self.targets(),
        ]
        return "\n\n".join(part for part in parts if part)
