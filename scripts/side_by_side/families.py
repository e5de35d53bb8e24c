"""Times functions of every family, small and large, on tjit, NumPy and PyTorch, and checks tjit against NumPy.

After scripts/benchmark has installed the peers: build/python/benchmark/bin/python scripts/side_by_side/families.py
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

SIDES = {"small": 32, "large": 2000}

# The family, then one expression as tjit, NumPy and PyTorch spell it. x and z are square; i holds row numbers.
EXPRESSIONS = [
    ("elementwise", "x * z + 1", "x * z + 1", "x * z + 1"),
    ("elementwise", "sin(x)", "np.sin(x)", "x.sin()"),
    ("casts", "astype(x, f16)", "x.astype('f2')", "x.half()"),
    ("casts", "astype(x, i32)", "x.astype('i4')", "x.int()"),
    ("reductions", "var(x, axis=0)", "x.var(0)", "x.var(0, correction=0)"),
    ("reductions", "argmax(x, axis=1)", "x.argmax(1)", "x.argmax(1)"),
    ("scans", "cumsum(x, axis=1)", "x.cumsum(1)", "x.cumsum(1)"),
    ("scans", "cumsum(x, axis=0)", "x.cumsum(0)", "x.cumsum(0)"),
    ("order", "sort(x)", "np.sort(x)", "x.sort()"),
    ("order", "sort(ravel(x))", "np.sort(x.ravel())", "x.ravel().sort()"),
    ("order", "sort(astype(x, f64))", "np.sort(x.astype('f8'))", "x.double().sort()"),
    ("order", "argsort(x)", "x.argsort(stable=True)", "x.argsort(stable=True)"),
    ("order", "topk(x, 8)[0]", "-np.sort(np.partition(-x, 8)[:, :8])", "x.topk(8)"),
    ("shape", "x.T", "x.T.copy()", "x.T.contiguous()"),
    ("shape", "concatenate([x, z], axis=1)", "np.concatenate([x, z], 1)", "torch.cat([x, z], 1)"),
    ("indexing", "x[:, i]", "x.take(i, 1)", "x.index_select(1, i)"),
    ("indexing", "scatter_add(x, i, z)", "(y := x.copy(), np.add.at(y, i, z))[0]", "x.index_add(0, i, z)"),
    ("random", "normal(x.shape, seed=1)", "random.standard_normal(x.shape, 'f4')", "torch.randn(x.shape)"),
    ("products", "x @ z", "x @ z", "x @ z"),
    ("neural", "softmax(x)", "(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True)", "x.softmax(1)"),
    (
        "windows",
        "max_pool(x[None, None], 2)[0, 0]",
        "np.maximum((m := np.maximum(x[::2], x[1::2]))[:, ::2], m[:, 1::2])",
        "torch.max_pool2d(x[None, None], 2)",
    ),
]


def time_python(expression: str, names: dict[str, Any]) -> float:
    """The median in milliseconds, over a fifth of a second."""
    code = compile(expression, "expression", "eval")
    times: list[float] = []
    end = time.perf_counter() + 0.2
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        eval(code, names)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def time_tjit(tjit: str, folder: Path, expression: str, expected: Any) -> float:
    inputs = "".join(f'{name} = {{ file = "{name}.npy" }}\n' for name in "xzi")
    (folder / "g.toml").write_text(f'[inputs]\n{inputs}[outputs]\ny = "{expression}"\n')
    command = [tjit, "bench", str(folder / "g.toml"), "--backend=omp", "--json", f"--out={folder / 'out'}"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if expected is not None:
        np.testing.assert_allclose(np.load(folder / "out/y.npy"), expected, rtol=1e-4, atol=1e-3)
    return float(report["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="by default all")
    parser.add_argument("--tjit", default=str(Path(__file__).resolve().parents[1] / "tjit"))
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    print("| family | median, ms | " + " | ".join(f"{size}: NumPy | PyTorch | tjit" for size in SIDES) + " |")
    print("|---|---|" + "--:|" * 3 * len(SIDES))
    for family, own, in_numpy, in_torch in EXPRESSIONS:
        if arguments.families and family not in arguments.families:
            continue
        times = []
        for side in SIDES.values():
            x, z = random.standard_normal((2, side, side), np.float32)
            arrays: dict[str, Any] = {"x": x, "z": z, "i": random.integers(0, side, side)}
            numpy_names = arrays | {"np": np, "random": random}
            torch_names = {name: torch.from_numpy(array) for name, array in arrays.items()} | {"torch": torch}
            times += [time_python(in_numpy, numpy_names), time_python(in_torch, torch_names)]
            with tempfile.TemporaryDirectory() as folder:
                for name, array in arrays.items():
                    np.save(Path(folder, f"{name}.npy"), array)
                expected = None if family == "random" else eval(in_numpy, numpy_names)
                times.append(time_tjit(arguments.tjit, Path(folder), own, expected))
        print(f"| {family} | `{own}` | " + " | ".join(f"{each:.3g}" for each in times) + " |", flush=True)


if __name__ == "__main__":
    main()
