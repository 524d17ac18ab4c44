"""From PyTorch's memory snapshot to a trace that `cistern replay` reads."""

import itertools
import pickle
from pathlib import Path
from typing import Any, NoReturn

LARGEST_BYTES = 4 << 30
Event = tuple[str, int, int, int]  # action, address, size, stream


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


def _numbers(*values: object) -> tuple[int, int, int]:
    found = [one for one in values if type(one) is int and 0 <= one < 1 << 64]
    if len(found) != 3:
        raise TypeError("an address, a size or a stream is no 64-bit number")
    return found[0], found[1], found[2]


def _choose(traces: list[Any], device: int | None) -> int:
    recorded = [at for at, entries in enumerate(traces) if entries]
    if not recorded:
        raise ValueError("it has no history; call torch.cuda.memory._record_memory_history() first")
    if device is None and len(recorded) == 1:
        return recorded[0]
    if device is None or device not in recorded:
        raise ValueError(f"it has the history of devices {recorded}; choose one with --device")
    return device


def _events(snapshot: Any, device: int) -> list[Event]:
    """The history may start late, so the blocks that were live by then come first."""
    earlier: list[Event] = []
    events: list[Event] = []
    live: dict[int, int] = {}
    history = snapshot["device_traces"][device]
    has_requests = any(entry["action"] == "free_requested" for entry in history)
    for entry in history:
        if entry["action"] not in ("alloc", "free_requested" if has_requests else "free_completed"):
            continue
        address, size, stream = _numbers(entry["addr"], entry["size"], entry["stream"])
        if address in live:
            events.append(("free", address, live.pop(address), stream))
        elif entry["action"] != "alloc":
            earlier.append(("allocate", address, size, stream))
            events.append(("free", address, size, stream))
        if entry["action"] == "alloc":
            events.append(("allocate", address, size, stream))
            live[address] = size
    for segment in snapshot["segments"]:
        start = segment["address"]
        for block in segment["blocks"] if segment["device"] == device else ():
            if block["state"] == "active_allocated" and start not in live:
                earlier.append(
                    ("allocate", *_numbers(start, block["requested_size"], segment["stream"]))
                )
            start += block["size"]
    return earlier + events


def _peak_held_bytes(snapshot: Any, device: int) -> int:
    """Works back from the segments that were there at the end."""
    signs = {"segment_alloc": -1, "segment_map": -1, "segment_free": 1, "segment_unmap": 1}
    last = sum(one["total_size"] for one in snapshot["segments"] if one["device"] == device)
    history = reversed(snapshot["device_traces"][device])
    changes = (signs[one["action"]] * one["size"] for one in history if one["action"] in signs)
    peak: int = max(itertools.accumulate(changes, initial=last))
    return peak


def convert(source: Path, target: Path, device: int | None) -> tuple[int, int]:
    """Returns how many events it wrote, and the most bytes that PyTorch held.

    A bad snapshot is a ValueError, and writes nothing.
    """
    if target.exists() and target.samefile(source):
        raise ValueError("the trace would replace it; name another file")
    snapshot = _read(source)
    try:
        device = _choose(snapshot["device_traces"], device)
        events = _events(snapshot, device)
        held_bytes = _peak_held_bytes(snapshot, device)
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"it is not what _dump_snapshot writes: {error!r}") from None
    with target.open("w") as file:
        file.write("Action,Pointer,Size,Stream\n")
        file.writelines(
            f"{action},{at:#x},{size},{stream}\n" for action, at, size, stream in events
        )
    return len(events), held_bytes
