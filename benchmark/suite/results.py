"""The figures of one run, and their JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

Counters = dict[str, float]


@dataclass
class Results:
    place: str  # "host" or "gpu"
    hardware: str
    cores: int
    titles: dict[str, str] = field(default_factory=dict)  # by contender, in the tables' order
    rows: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, Counters]] = field(default_factory=dict)  # by contender and row
    absent: dict[str, str] = field(default_factory=dict)  # the reason, by contender
    failed: dict[str, dict[str, str]] = field(default_factory=dict)  # by contender and row
    uncounted: dict[str, str] = field(default_factory=dict)  # why no driver calls, by contender

    def get(self, contender: str, row: str, counter: str = "ns") -> float | None:
        return self.figures.get(contender, {}).get(row, {}).get(counter)

    def group(self, name: str) -> list[str]:
        return [row for row in self.rows if row.split("/")[0] == name]

    def each(self, contender: str, rows: list[str], counter: str = "ns") -> list[float]:
        """A figure for every row, or none at all: a summary of only some would mislead."""
        found = [self.get(contender, row, counter) for row in rows]
        return [] if None in found else [value for value in found if value is not None]

    def geometric_mean(self, contender: str, rows: list[str], counter: str = "ns") -> float | None:
        values = self.each(contender, rows, counter)
        return statistics.geometric_mean(values) if values else None

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            return Results(**json.loads(path.read_text()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold a benchmark's results: {error}") from error
