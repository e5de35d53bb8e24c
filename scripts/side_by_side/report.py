"""The results, as a Markdown table and a chart."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from peers import Peer


@dataclass(frozen=True)
class Row:
    """Milliseconds; None where an engine failed or gave a wrong answer."""

    name: str
    peers: dict[str, float | None]
    tjit: float | None
    # Each value read once and each result written once.
    least_bytes: int = 0

    def speedup(self) -> float | None:
        """Over the fastest peer."""
        times = [time for time in self.peers.values() if time]
        return min(times) / self.tjit if times and self.tjit else None


@dataclass(frozen=True)
class Table:
    peers: dict[str, Peer]
    names: list[str]
    # In bytes read and written each second. With it, a last column gives the share of it that tjit reaches.
    copy_speed: float | None

    def laid_out(self, name: str, cells: list[str]) -> str:
        return f"| {name:{self.name_width()}} | " + " | ".join(f"{cell:>13}" for cell in cells) + " |"

    def name_width(self) -> int:
        return max(26, *map(len, self.names))

    def heading(self) -> str:
        titles = [*(peer.title for peer in self.peers.values()), "tjit", "speed-up"]
        if self.copy_speed:
            titles.append("of copy speed")
        rule = self.laid_out("-" * self.name_width(), ["-" * 12 + ":"] * len(titles))
        return self.laid_out("median, ms", titles) + "\n" + rule

    def line(self, row: Row) -> str:
        decimals = 4 if self.copy_speed else 3
        cells = [f"{time:.{decimals}f}" if time else "-" for time in (*map(row.peers.get, self.peers), row.tjit)]
        cells.append(f"{speedup:.2f}x" if (speedup := row.speedup()) else "-")
        if self.copy_speed:
            cells.append(f"{1000 * row.least_bytes / row.tjit / self.copy_speed:.0%}" if row.tjit else "-")
        return self.laid_out(row.name, cells)


def write_json(rows: list[Row], machine: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(machine | {"rows": [asdict(row) for row in rows]}, indent=1) + "\n")


def read_json(path: Path) -> list[Row]:
    return [Row(**row) for row in json.loads(path.read_text())["rows"]]


def speedups(rows: list[Row]) -> dict[str, float]:
    """Lowest first."""
    ratios = {row.name: ratio for row in rows if (ratio := row.speedup())}
    return dict(sorted(ratios.items(), key=lambda entry: entry[1]))


def summary(rows: list[Row]) -> str:
    ratios = speedups(rows)
    if not ratios:
        return "No workload has a time for both tjit and a peer."
    mean, lowest = statistics.geometric_mean(ratios.values()), next(iter(ratios))
    return (
        f"Over {len(ratios)} of {len(rows)} workloads, tjit's geometric mean is {mean:.2f}x the fastest peer; "
        f"the lowest is {lowest} at {ratios[lowest]:.2f}x."
    )


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib import figure, rc_context, ticker  # Slow to import, and seldom needed.

    ratios = speedups(rows)
    chart = figure.Figure(figsize=(7.5, 0.9 + 0.22 * len(ratios)), layout="constrained")
    axes = chart.subplots()
    colours = ["#2a6fb0" if ratio >= 1 else "#c4532d" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios.values()], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.set_xlabel("tjit's speed over that of the fastest peer")
    axes.use_sticky_edges = False
    axes.margins(x=0.12, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tjit"}):
        chart.savefig(path, metadata={"Date": None})
