"""From PyTorch's memory snapshot to a recording, with a pool for each device."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

LARGEST_BYTES = 4 << 30
HEADER = "Seconds,Action,Pointer,Size,Stream,Alignment,Pool,Held,Label,Stack,Partition"
GROWTH = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
NOWHERE = 1 << 62  # the address of a request that failed
DEEPEST = 48
NATIVE_ENDINGS = (".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".S")


class _DataOnly(pickle.Unpickler):
    """Every way in which a pickle can run code starts by naming a class or a function."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and a snapshot holds only data")


def _read(path: Path) -> Any:
    if path.stat().st_size > LARGEST_BYTES:
        raise ValueError("it is over 4 GiB; record with a smaller max_entries")
    with path.open("rb") as file:
        try:
            return _DataOnly(file).load()
        except Exception as error:  # damage may raise nearly anything
            raise ValueError(f"it is no snapshot, or is damaged: {error}") from None


def is_snapshot(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(2) in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    except OSError:
        return False


def _number(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise TypeError("an address, a size or a stream is no 64-bit number")
    return value


def _choose(traces: list[Any], device: int | None) -> list[int]:
    recorded = [at for at, entries in enumerate(traces) if entries]
    if not recorded:
        raise ValueError("it has no history; call torch.cuda.memory._record_memory_history() first")
    if device is not None and device not in recorded:
        raise ValueError(f"it has the history of devices {recorded}; choose one with --device")
    return recorded if device is None else [device]


class _Stacks:
    """A stack's frames are written once, behind its number."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}

    def cell(self, entry: Any) -> str:
        frames = [(one["name"], one["filename"], one["line"]) for one in entry.get("frames", ())]
        # The frames of C among Python's are the interpreter's and PyTorch's.
        of_python = [one for one in frames if not one[1].endswith(NATIVE_ENDINGS) and one[2]]
        key = tuple((of_python or [one for one in frames if one[2]])[:DEEPEST])
        if not key or key in self._numbers:
            return str(self._numbers.get(key, ""))
        self._numbers[key] = len(self._numbers) + 1
        words = (
            f"{quote(name[:200], errors='replace')}@{quote(file[-400:], errors='replace')}:{line:d}"
            for name, file, line in key
        )
        return " ".join([str(len(self._numbers)), *words])


class _Device:
    def __init__(self, snapshot: Any, device: int, stacks: _Stacks) -> None:
        self._device = device
        self._stacks = stacks
        self._history = snapshot["device_traces"][device]
        self._segments = [one for one in snapshot["segments"] if one["device"] == device]
        self._start = self._history[0].get("time_us", 0)
        self._seconds = 0.0
        self._held = sum(one["total_size"] for one in self._segments) - sum(
            GROWTH[one["action"]] * one["size"] for one in self._history if one["action"] in GROWTH
        )
        self.peak_held = self._held
        self.events = 0
        self._partitions: dict[Any, int] = {(0, 0): 0}
        self._private = [one for one in self._segments if any(one.get("segment_pool_id", ()))]
        shrinks = [(at, one) for at, one in enumerate(self._history) if one["action"] in GROWTH]
        shrinks = [(at, one) for at, one in shrinks if GROWTH[one["action"]] < 0]
        # Before it was last given back, a segment's addresses were another's.
        self._since = [
            max((at for at, one in shrinks if self._overlap(segment, one)), default=-1)
            for segment in self._private
        ]
        last = {self._partition(at, one): at for at, one in shrinks if "pool_id" in one}
        kept = {self._numbered(one["segment_pool_id"]) for one in self._private} | {0}
        self._releases = {at: partition for partition, at in last.items() if partition not in kept}

    @staticmethod
    def _overlap(segment: Any, entry: Any) -> bool:
        return bool(-entry["size"] < entry["addr"] - segment["address"] < segment["total_size"])

    def _numbered(self, pool_id: Any) -> int:
        return self._partitions.setdefault(tuple(pool_id), len(self._partitions))

    def _partition(self, at: int, entry: Any) -> int:
        """Of a graph's pool. Only later releases name that in the history."""
        if "pool_id" in entry:
            return self._numbered(entry["pool_id"])
        for segment, since in zip(self._private, self._since, strict=True):
            if at > since and self._overlap(segment, entry):
                return self._numbered(segment["segment_pool_id"])
        return 0

    def _row(self, action: str, entry: Any = None, label: str = "", partition: int = 0) -> str:
        block = ",,"
        if entry is not None:
            address, size, stream = (_number(entry[key]) for key in ("addr", "size", "stream"))
            block = f"{address:#x},{size},{stream}"
        stack = self._stacks.cell(entry) if action.startswith("allocate") else ""
        self.events += action in ("allocate", "free")
        return (
            f"{self._seconds:.6f},{action},{block},,{self._device + 1},{max(self._held, 0)},"
            f"{label},{stack},{partition or ''}\n"
        )

    def _events(self) -> Iterator[tuple[int, str, Any]]:
        """A block that another stream has used is freed only once that has finished with it."""
        has_completions = any(one["action"] == "free_completed" for one in self._history)
        free = "free_completed" if has_completions else "free_requested"
        for at, entry in enumerate(self._history):
            yield at, {"alloc": "allocate", free: "free"}.get(entry["action"], ""), entry

    def _earlier(self) -> Iterator[Any]:
        """The history may start late. These blocks were live by then."""
        seen = set()
        for _, action, entry in self._events():
            if action == "free" and entry["addr"] not in seen:
                yield entry
            if action:
                seen.add(entry["addr"])
        for segment in self._segments:
            start = segment["address"]
            for block in segment["blocks"]:
                if block["state"].startswith("active") and start not in seen:
                    size = block["requested_size"]
                    yield {**block, "addr": start, "size": size, "stream": segment["stream"]}
                start += block["size"]

    def _failure(self, entry: Any) -> Iterator[str]:
        """PyTorch has raised an error here, so a replay must meet the request to succeed."""
        request = {**entry, "addr": NOWHERE}
        yield self._row("allocate failure", {**entry, "addr": 0})
        yield self._row("allocate", request)
        yield self._row("label", request, "the request that ran out of memory")
        yield self._row("free", request)

    def rows(self) -> Iterator[str]:
        yield self._row("open", label=f"PyTorch on cuda:{self._device}")
        live = {}
        for entry in self._earlier():
            live[entry["addr"]] = entry
            yield self._row("allocate", entry, partition=self._partition(0, entry))
        for at, action, entry in self._events():
            self._seconds = max(self._seconds, (entry.get("time_us", 0) - self._start) / 1e6)
            if action and entry["addr"] in live:
                yield self._row("free", live.pop(entry["addr"]))
            if action == "allocate":
                live[entry["addr"]] = entry
                yield self._row(action, entry, partition=self._partition(at, entry))
            elif entry["action"] == "oom":
                yield from self._failure(entry)
            elif entry["action"] in GROWTH:
                self._held += GROWTH[entry["action"]] * entry["size"]
                self.peak_held = max(self.peak_held, self._held)
                yield self._row("hold", partition=self._releases.get(at, 0))


def convert(source: Path, target: Path, device: int | None) -> tuple[int, int]:
    """Returns how many events it wrote, and the most bytes that PyTorch held on a device.

    A bad snapshot is a ValueError, and writes nothing.
    """
    if target.exists() and target.samefile(source):
        raise ValueError("the trace would replace it; name another file")
    snapshot = _read(source)
    stacks = _Stacks()
    try:
        devices = [
            _Device(snapshot, at, stacks) for at in _choose(snapshot["device_traces"], device)
        ]
        rows = [row for one in devices for row in one.rows()]
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ValueError(f"it is not what _dump_snapshot writes: {error!r}") from None
    with target.open("w") as file:
        file.write(f"# cistern trace 1\n{HEADER}\n")
        file.writelines(rows)
    return sum(one.events for one in devices), max(one.peak_held for one in devices)
