"""Times whole commands, from the start of the process to the last byte written, beside Python scripts that do the same.

After scripts/benchmark has installed the peers: build/python/benchmark/bin/python scripts/side_by_side/commands.py
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SHAPE = (16384, 2048)
REPEATS = 3

# A title, the file that x is read from, the file to write, and one expression as tjit and NumPy spell it.
JOBS = [
    ("scale a `.npy` file", "x.npy", "y.npy", "x * 2 + 1", "x * 2 + 1"),
    ("sum its columns", "x.npy", "y.npy", "sum(x, axis=0)", "x.sum(0)"),
    ("transpose it", "x.npy", "y.npy", "x.T", "np.ascontiguousarray(x.T)"),
    ("sort its rows", "x.npy", "y.npy", "sort(x)", "np.sort(x)"),
    ("read f64 as f32", "double.npy", "y.npy", "sum(x, axis=0)", "x.astype('f4').sum(0)"),
    ("scale a file in Fortran order", "fortran.npy", "y.npy", "x * 2 + 1", "np.ascontiguousarray(x * 2 + 1)"),
    ("scale an `.npz` file", "x.npz", "y.npz", "x * 2 + 1", "x * 2 + 1"),
    ("sum a compressed one", "compressed.npz", "y.npy", "sum(x, axis=0)", "x.sum(0)"),
]
WITH_ORT = """import sys, numpy as np, onnxruntime as ort
np.savez('peer.npz', *ort.InferenceSession(sys.argv[1]).run(None, dict(np.load(sys.argv[2]))))"""


def seconds(command: list[str], folder: Path) -> float:
    """No result is left to replace, since freeing a large file takes time too."""
    for old in [*folder.glob("peer.*"), *folder.glob("out/*")]:
        old.unlink()
    environment = os.environ | {"TJIT_CACHE_DIR": str(folder / "cache")}
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=folder, env=environment)
    return time.perf_counter() - start


def compare(title: str, own: list[str], script: list[str], folder: Path) -> None:
    peer = min(seconds([sys.executable, "-c", *script], folder) for _ in range(REPEATS))
    shutil.rmtree(folder / "cache", ignore_errors=True)
    first, *warm = (seconds([*own, "--backend=omp"], folder) for _ in range(1 + REPEATS))
    print(f"| {title} | {peer:.3f} | {first:.3f} | {min(warm):.3f} |", flush=True)


def write_inputs(folder: Path) -> None:
    x = np.random.default_rng(0).integers(0, 16, SHAPE, np.uint8).astype(np.float32)
    np.save(folder / "x.npy", x)
    np.save(folder / "double.npy", x.astype(np.float64))
    np.save(folder / "fortran.npy", np.asfortranarray(x))
    np.savez(folder / "x.npz", x=x)
    np.savez_compressed(folder / "compressed.npz", x=x)
    os.sync()


def compare_files(tjit: str, folder: Path) -> None:
    write_inputs(folder)
    for title, source, result, own, in_numpy in JOBS:
        (folder / "g.toml").write_text(f'[inputs]\nx = "f32[rows, columns]"\n[outputs]\ny = "{own}"\n')
        is_archive = source.endswith(".npz")
        load = f"np.load('{source}')['x']" if is_archive else f"np.load('{source}', mmap_mode='r')"
        save = "savez" if result.endswith(".npz") else "save"
        script = f"import numpy as np; x = {load}; np.{save}('peer', {in_numpy})"
        destination = "out/y.npz" if result.endswith(".npz") else "out"
        command = [tjit, "run", "g.toml", "-i", source if is_archive else f"x={source}", "-o", destination]
        compare(title, command, [script], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="MODEL.onnx=INPUTS.npz; without any, large files beside NumPy")
    parser.add_argument("--tjit", default=str(Path(__file__).resolve().parents[1] / "tjit"))
    arguments = parser.parse_args()
    tjit = str(Path(arguments.tjit).resolve())

    print("| seconds | Python | tjit, first run | tjit, warm |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "out").mkdir()
        if not arguments.models:
            compare_files(tjit, folder)
        for pair in arguments.models:
            model, inputs = (Path(part).resolve() for part in pair.split("=", 1))
            command = [tjit, "run", str(model), "-i", str(inputs), "-o", "out/y.npz"]
            compare(model.parent.name, command, [WITH_ORT, str(model), str(inputs)], folder)


if __name__ == "__main__":
    main()
