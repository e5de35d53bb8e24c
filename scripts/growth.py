"""Measures how time and memory grow with a graph, with a tensor and with a crowd, and prints Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SQUARE = '[inputs]\nx = { init = "normal([64, 64], seed=1)" }\n'


def lines(count: int, line: str) -> str:
    return "".join(line.format(i=i, next=i + 1) + "\n" for i in range(count))


def chain(n: int) -> str:
    nodes = lines(n, 'a{next} = "tanh(a{i}) * {next} + x"')
    return f'{SQUARE}[nodes]\na0 = "x"\n{nodes}[outputs]\ny = "a{n}"'


def wide(n: int) -> str:
    nodes = lines(n, 'a{i} = "sum(sin(x * {next}), axis=0)"')
    return f'{SQUARE}[nodes]\n{nodes}[outputs]\ny = "{" + ".join(f"a{i}" for i in range(n))}"'


def layers(n: int, result: str) -> str:
    deep = f"fold(layer, x, range({n}))"
    return f'{SQUARE}[functions]\n"layer(h, i)" = "layer_norm(h + gelu(h @ x))"\n[outputs]\ny = "{result.format(deep)}"'


# What is counted, a usual count, and the graph that has so many.
GRAPHS: list[tuple[str, int, Callable[[int], str]]] = [
    ("nodes in a chain", 1000, chain),
    ("sums side by side", 1000, wide),
    ("outputs", 200, lambda n: f"{SQUARE}[outputs]\n" + lines(n, 'y{i} = "x * {next} + 1"')),
    ("states", 200, lambda n: f"{SQUARE}[state]\n" + lines(n, 's{i} = {{ init = "x", next = "s{i} * {next} + x" }}')),
    ("layers in a `fold`", 100, lambda n: layers(n, "{}")),
    ("layers under `grad`", 100, lambda n: layers(n, "grad(sum({} ** 3), x)")),
    ("distinct kernels", 10, lambda n: "[outputs]\n" + lines(n, 'y{i} = "softmax(uniform([8, 20 + {i}], seed=1))"')),
]

# The large tensor is a square of bytes that count up to a prime again and again, so any wrong offset shows.
PRIME = 251
SIDES = (14_657, 46_349)
TENSOR_GRAPH = f"""
[params]
side = 1
[inputs]
x = {{ type = "u8[side, side]", file = "x.npy" }}
backwards = {{ init = "arange(side)[::-1]" }}
[nodes]
made = "astype(arange(side * side) % {PRIME}, u8).reshape(side, side)"
mapped = "x ^ 90"
summed = "stack([astype(sum(x, axis=0), u8), astype(sum(x, axis=1), u8), full([side], astype(sum(x), u8))])"
scanned = "cumsum(ravel(x), dtype=u8).reshape(side, side)"
transposed = "x.T"
gathered = "ravel(x)[backwards[:, None] * side + arange(side)]"
"""


def counting(start: int, step: int, length: int) -> bytes:
    period = bytes((start + step * i) % PRIME for i in range(PRIME))
    return (period * (length // PRIME + 1))[:length]


def right_answers(side: int) -> dict[str, Iterator[bytes]]:
    """The rows of each node of TENSOR_GRAPH."""
    rows = [counting(i * side, 1, side) for i in range(PRIME)]
    columns = [counting(j, side, side) for j in range(PRIME)]
    column_sums, row_sums = ([sum(each) for each in part] for part in (columns, rows))
    total = sum(row_sums[i % PRIME] for i in range(side))
    sums = [[part[i % PRIME] for i in range(side)] for part in (column_sums, row_sums)] + [[total] * side]
    flipped = bytes(value ^ 90 for value in range(256))
    period = PRIME * 256
    running = bytes((i // PRIME * sum(range(PRIME)) + sum(range(i % PRIME + 1))) % 256 for i in range(period)) * 2
    return {
        "made": (rows[i % PRIME] for i in range(side)),
        "mapped": (rows[i % PRIME].translate(flipped) for i in range(side)),
        "summed": (bytes(value % 256 for value in part) for part in sums),
        "scanned": (running[i * side % period :][:side] for i in range(side)),
        "transposed": (columns[j % PRIME] for j in range(side)),
        "gathered": (rows[i % PRIME] for i in reversed(range(side))),
    }


def holds(path: Path, rows: Iterator[bytes]) -> bool:
    with path.open("rb") as file:
        file.seek(8)
        file.seek(int.from_bytes(file.read(2), "little"), os.SEEK_CUR)
        return all(file.read(len(row)) == row for row in rows) and not file.read(1)


def cost_of(command: list[str | Path]) -> str:
    """Processor time, the C compiler's included, and the most memory that any one process held, from an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "TJIT_CACHE_DIR": cache})
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss >> 10} MiB"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure_graphs(run: list[str | Path], folder: Path) -> None:
    print("| what grows | n | at n | at 10 n | at 100 n |\n|---|---|---|---|---|")
    for name, usual, graph in GRAPHS:
        costs = []
        for count in (usual, 10 * usual, 100 * usual):
            (folder / "g.toml").write_text(graph(count))
            costs.append(cost_of([*run, folder / "g.toml", "--out", folder / "out.safetensors"]))
        print_row(name, f"{usual:,}", *costs)


def measure_tensor(run: list[str | Path], folder: Path) -> None:
    (folder / "g.toml").write_text(TENSOR_GRAPH)
    costs: dict[str, list[str]] = {}
    for side in SIDES:
        (folder / "x.npy").unlink(missing_ok=True)
        for node, rows in right_answers(side).items():
            result = folder / ("x.npy" if node == "made" else "y.npy")
            cost = cost_of([*run, folder / "g.toml", f"--set=side={side}", "--output", node, "--out", result])
            if not holds(result, rows):
                sys.exit(f"'{node}' is wrong for a side of {side}")
            costs.setdefault(node, []).append(cost)
    print_row("the result is", *(f"{side * side:,} elements" for side in SIDES))
    print("|---|---|---|")
    for node, both in costs.items():
        print_row(node, *both)


def measure_crowd(run: list[str | Path], _: Path) -> None:
    def seconds(arguments: list[str], copies: int) -> float:
        start = time.perf_counter()
        crowd = [subprocess.Popen([*run, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL) for _ in range(copies)]
        if any(process.wait() for process in crowd):
            sys.exit(f"tjit run {' '.join(arguments)} failed")
        return time.perf_counter() - start

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print("| `tjit run` | alone | four at once | ratio |\n|---|---|---|---|")
    for job in (
        "graphs/digits.toml --routine train:2000",
        "graphs/wave.toml --routine advance:20000",
        "graphs/benchmarks/gru_batch.toml --steps 1000",
    ):
        seconds(job.split(), 1)
        alone, together = (statistics.median(seconds(job.split(), copies) for _ in range(3)) for copies in (1, 4))
        print_row(f"`{job}`", f"{alone:.2f} s", f"{together:.2f} s", f"{together / alone:.1f}x")


def main() -> None:
    parts = {"graphs": measure_graphs, "tensor": measure_tensor, "crowd": measure_crowd}
    parser = argparse.ArgumentParser(prog="scripts/growth", description=__doc__)
    parser.add_argument("part", choices=parts, help="tensor needs 7 GiB in $TMPDIR, and 13 GiB of memory")
    parser.add_argument("--tjit", type=Path, required=True, help="the binary to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part]([options.tjit.resolve(), "run", "--backend=omp"], Path(folder))


if __name__ == "__main__":
    main()
