"""The results, as a Markdown table and a chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from peers import PEERS


@dataclass(frozen=True)
class Row:
    """Milliseconds; None where an engine failed or gave a wrong answer."""

    name: str
    peers: dict[str, float | None]
    tjit: float | None

    def speedup(self) -> float | None:
        """Over the fastest peer."""
        times = [time for time in self.peers.values() if time]
        return min(times) / self.tjit if times and self.tjit else None


def table_line(name: str, cells: list[str]) -> str:
    return f"| {name:26} | " + " | ".join(f"{cell:>13}" for cell in cells) + " |"


def heading(peers: list[str]) -> str:
    titles = [*(PEERS[peer].title for peer in peers), "tjit", "speed-up"]
    return table_line("median, ms", titles) + "\n" + table_line("-" * 26, ["-" * 12 + ":"] * len(titles))


def line(row: Row, peers: list[str]) -> str:
    times = [f"{time:.3f}" if time else "-" for time in (*map(row.peers.get, peers), row.tjit)]
    speedup = row.speedup()
    return table_line(row.name, [*times, f"{speedup:.2f}x" if speedup else "-"])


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
