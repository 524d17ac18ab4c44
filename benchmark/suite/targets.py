"""The project's targets, each judged from the figures of one run."""

from collections.abc import Iterator
from dataclasses import dataclass

from results import Results

Figure = float | None
FLAT = 1.5  # the most that ten times the load may multiply a call's time by
HOST_CALLS = 5  # rows in the host's geometric mean
# Each backing's contender, and the most held / requested: on the worst trace, and in the mean.
FOOTPRINTS = [("moving pages", "cistern", 1.08, 1.035), ("plain allocations", "native", 1.25, 1.12)]


@dataclass(frozen=True)
class Target:
    work: str
    target: str
    measured: str
    verdict: str


def verdict(work: str, target: str, value: Figure, digits: int, *, met: bool) -> Target:
    if value is None:
        return Target(work, target, "-", "not measured")
    return Target(work, target, f"{value:,.{digits}f}", "met" if met else "**missed**")


def at_most(work: str, what: str, value: Figure, bound: float, digits: int = 2) -> Target:
    target = f"{what}: at most {bound:g}" if bound else f"{what}: none"
    return verdict(work, target, value, digits, met=value is not None and value <= bound)


def at_least(work: str, what: str, value: Figure, bound: float) -> Target:
    target = f"{what}: at least {bound:g}"
    return verdict(work, target, value, 2, met=value is not None and value >= bound)


def ratio(numerator: Figure, denominator: Figure) -> Figure:
    return None if numerator is None or not denominator else numerator / denominator


def worst(figures: list[Figure]) -> Figure:
    return None if None in figures else max((one or 0 for one in figures), default=None)


def fastest(results: Results, keys: list[str], rows: list[str]) -> tuple[str, Figure]:
    """The title and the geometric mean of the best of these contenders that was measured."""
    means = [(mean, key) for key in keys if (mean := results.geometric_mean(key, rows))]
    if not means:
        return "", None
    return f" ({results.titles[min(means)[1]]})" if len(keys) > 1 else "", min(means)[0]


def faster(
    results: Results, key: str, peers: list[str], rows: list[str], peer_name: str
) -> tuple[str, Figure]:
    title, peer = fastest(results, peers, rows)
    what = f"times faster than {peer_name}{'' if title == f' ({peer_name})' else title}"
    return what, ratio(peer, results.geometric_mean(key, rows))


def growth(results: Results, key: str, group: str, low: int, high: int) -> Figure:
    return ratio(results.get(key, f"{group}_{high}"), results.get(key, f"{group}_{low}"))


def footprint(results: Results, work: str, rows: list[str]) -> Iterator[Target]:
    for backing, key, worst_bound, mean_bound in FOOTPRINTS:
        name, what = f"{work}, {backing}", "peak held / peak requested"
        each = max(results.each(key, rows, "held"), default=None)
        yield at_most(name, f"{what}, worst trace", each, worst_bound, 3)
        mean = results.geometric_mean(key, rows, "held")
        yield at_most(name, f"{what}, geometric mean", mean, mean_bound, 3)


def driver_allocations(results: Results, rows: list[str]) -> Iterator[Target]:
    for which, bound in ("first", 400), ("fourth", 0):
        most = max(results.each("native", rows, f"{which}_driver_allocations"), default=None)
        what = f"driver allocations in the {which} pass, worst trace"
        yield at_most("Traces, plain allocations", what, most, bound, 0)


def traces(results: Results) -> Iterator[Target]:
    rows = results.group("trace")
    yield from footprint(results, "Traces", rows)
    yield from driver_allocations(results, rows)
    for key, peers, name, bound in [
        ("cistern", ["driver"], "`cuMemAllocAsync`", 8),
        ("cistern", ["rmm", "rmm-half"], "RMM", 2),
        ("declared", ["pytorch", "expandable"], "PyTorch", 4),
        ("declared", ["umf"], "UMF", 1),
    ]:
        work = "Traces, warm" + (" *" if key == "declared" else "")
        yield at_least(work, *faster(results, key, peers, rows, name), bound)
    first = worst_ratio(results, ("cistern", "trace"), ("expandable", "trace"), "first_ms")
    what = "time / PyTorch's with expandable segments, worst trace"
    yield at_most("Traces, first pass", what, first, 1)
    peers = ["driver", "pytorch", "expandable", "rmm"]
    means = [mean for key in peers if (mean := results.geometric_mean(key, rows, "first_ms"))]
    own = ratio(results.geometric_mean("cistern", rows, "first_ms"), min(means, default=None))
    yield at_most("Traces, first pass", "time / the best stream-ordered peer's", own, 1)


def worst_ratio(
    results: Results, own: tuple[str, str], peer: tuple[str, str], counter: str = "ns"
) -> Figure:
    """Over the traces. Each pair is a contender and a group of rows."""

    def figure(who: tuple[str, str], name: str) -> Figure:
        return results.get(who[0], f"{who[1]}/{name}", counter)

    names = [row.partition("/")[2] for row in results.group(own[1])]
    return worst([ratio(figure(own, name), figure(peer, name)) for name in names])


def created(results: Results) -> Iterator[Target]:
    slowest = worst_ratio(results, ("cistern", "created"), ("pytorch", "trace"))
    yield at_most("Traces on a created stream", "time / PyTorch's, worst trace", slowest, 0.25)


def moves(results: Results) -> Iterator[Target]:
    slowest = worst_ratio(results, ("cistern", "trace"), ("stable", "trace"))
    yield at_most("Traces, warm", "time / that of `backing=stable`, worst trace", slowest, 2)


def large(results: Results) -> Iterator[Target]:
    steps = [("live blocks", "live", 1000, 10_000)]
    if results.place == "gpu":
        steps += [("streams", "streams", 50, 500), ("threads", "threads", 1, 8)]
    for name, group, low, high in steps:
        more = growth(results, "cistern", f"large/{group}", low, high)
        what = f"time per call with {high:,} {name} / with {low:,}"
        has_cores = group != "threads" or results.cores >= high
        yield at_most("Large blocks", what, more if has_cores else None, 2)


def small(results: Results) -> Iterator[Target]:
    for work, key, counts in [
        ("Blocks of 40 to 80 B", "cistern", [1, 1000]),
        ("Ten million of them, as malloc", "preload", [10_000_000]),
    ]:
        rows = [f"small/blocks_{count}" for count in counts]
        ratios = [ratio(results.get(key, row), results.get("mimalloc", row)) for row in rows]
        yield at_most(work, "time / mimalloc's, worst row", worst(ratios), 1.25)


def pending(results: Results) -> Iterator[Target]:
    work = "Kernels pending"
    rows = results.group("pending")

    def total(counter: str, key: str = "cistern") -> Figure:
        values = results.each(key, rows, counter)
        return sum(values) if values else None

    for backing, key, *_ in FOOTPRINTS:
        yield at_most(f"{work}, {backing}", "damaged tags", total("damaged_tags", key), 0, 0)
    yield from footprint(results, work, rows)
    for name, prefix in ("first pass", "first_"), ("warm pass", ""):
        what = "calls that leave the GPU with no work"
        yield at_most(f"{work}, {name}", what, total(prefix + "waits"), 0, 0)
        slowdown = ratio(total(prefix + "gpu_ms"), total("gpu_ms", "none"))
        yield at_most(f"{work}, {name}", "GPU time / that with no allocator", slowdown, 1.01, 3)


def churn(results: Results) -> Iterator[Target]:
    groups = ["churn/log", "churn/uniform"]
    one = worst([results.get("declared", f"{group}_1") for group in groups])
    yield at_most("Churn *", "ns per call", one, 20, 1)
    eight = worst([growth(results, "declared", group, 1, 8) for group in groups])
    what = "time per call on 8 threads / on one"
    yield at_most("Churn *", what, eight if results.cores >= 8 else None, 1.5)


def host_calls(results: Results) -> Iterator[Target]:
    work = "Host calls"
    rows = results.group("calls") if len(results.group("calls")) == HOST_CALLS else []
    own = results.geometric_mean("cistern", rows)
    umf = [key for key in results.titles if key.startswith("umf")]
    yield at_most(work, "time / mimalloc's", ratio(own, fastest(results, ["mimalloc"], rows)[1]), 1)
    peers = [key for key, title in results.titles.items() if not title.startswith("Cistern")]
    title, best = fastest(results, peers, rows)
    yield at_most(work, f"time / the best peer's{title}", ratio(own, best), 1.5)
    yield at_least(work, *faster(results, "cistern", umf, rows, "UMF's best pool"), 2)
    work = "The jemalloc pool"
    own = results.geometric_mean("pool-jemalloc", rows)
    for key, what in ("jemalloc-arena", "`mallocx` on an arena"), ("jemalloc", "its `malloc`"):
        direct = results.geometric_mean(key, rows)
        yield at_most(work, f"time / that of {what}", ratio(own, direct), 2)
    name = "UMF's jemalloc pool"
    yield at_least(work, *faster(results, "pool-jemalloc", ["umf-jemalloc"], rows, name), 3)


def query(results: Results) -> Iterator[Target]:
    peers = [([key for key in results.titles if key.startswith("umf")], "`umfPoolByPtr`", 2)]
    if results.place == "gpu":
        peers.insert(0, (["driver"], "`cuPointerGetAttributes`", 5))
    for keys, name, bound in peers:
        yield at_least("`cistern_query`", *faster(results, "cistern", keys, ["query"], name), bound)


def scaling(results: Results) -> Iterator[Target]:
    def step(group: str, low: int) -> Figure:
        return growth(results, "cistern", f"scaling/{group}", low, 10 * low)

    what = "growth of the time per call"
    yield at_most("Ten times the live blocks", what, step("live", 10_000), FLAT)
    threads = step("threads", 1) if results.cores >= 10 else None
    yield at_most("Ten times the threads", what, threads, FLAT)
    if results.place == "gpu":
        streams = worst([step("streams", 1), step("streams", 10)])
        yield at_most("Ten times the streams", what, streams, FLAT)
    sizes = results.figures.get("cistern", {}).get("bookkeeping", {})
    yield at_most("Bookkeeping", "bytes per small block", max(sizes.values(), default=None), 32, 1)


def judge(results: Results) -> list[Target]:
    """Rows marked * are with streams=declared."""
    own = [host_calls, small] if results.place == "host" else [traces, created, pending, churn]
    return [target for part in [*own, moves, large, query, scaling] for target in part(results)]
