"""A workload with its saved data: the values to start from, the right answers, and the peers' times."""

import contextlib
import hashlib
import json
import math
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

# The error allowed in norm, by the narrowest float type in the workload.
TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "float32": 1e-4, "float64": 1e-10}
TF32_TOLERANCE = 3e-3
# A state's change is small beside the state, so rounding counts for more in it.
CHANGE_ALLOWANCE = 10
# An integer that comes from floats, such as an argmax, may fall either way at a near tie.
INTEGER_MISMATCHES = 1e-3
MOST_COMPARED = 1 << 22


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Footing:
    """What every engine is given."""

    backend: str
    # Where the peers run. To rehearse the cuda backend's comparison without a GPU, it is "cpu".
    device: str
    precision: str
    autotune: bool


@dataclass(frozen=True)
class Case:
    name: str
    graph: Path
    settings: tuple[str, ...]
    onnx_inputs: Path | None
    footing: Footing
    folder: Path

    @staticmethod
    def named(argument: str, footing: Footing, saved: Path) -> "Case":
        """From GRAPH.toml[:SETTINGS] or MODEL.onnx=INPUTS.npz. A change means a new folder, so nothing is stale."""
        stem, has_words, listed = argument.partition(".toml:")
        words = listed.split(",") if has_words else []
        graph, *inputs = (Path(part).resolve() for part in ([f"{stem}.toml"] if has_words else argument.split("=", 1)))
        settings = tuple(word for word in words if word != "tf32")
        if (graph.suffix == ".onnx") != bool(inputs) or not all("=" in setting for setting in settings):
            raise ValueError(f"{argument} is neither GRAPH.toml[:NAME=NUMBER,...] nor MODEL.onnx=INPUTS.npz")
        if "tf32" in words:
            footing = replace(footing, precision="tf32")
        digest = hashlib.sha256(repr((settings, footing)).encode())
        for path in (graph, *inputs):
            digest.update(path.read_bytes())
        details = [*(path.stem for path in inputs), *settings, *(["tf32"] if footing.precision == "tf32" else [])]
        name = " ".join([graph.parent.name if graph.stem == "model" else graph.stem, *details])
        folder = saved / f"{name}-{digest.hexdigest()[:12]}".replace("=", "")
        return Case(name, graph, settings, inputs[0] if inputs else None, footing, folder)

    def is_prepared(self) -> bool:
        return (self.folder / "dtypes.json").exists()

    def prepare(self, values: Arrays, expected: Arrays, dtypes: Mapping[str, str], least_bytes: int = 0) -> None:
        """`dtypes` are those of `values`, since a .npy file holds bf16 as f32. A step must move `least_bytes`."""
        for kind, arrays in (("values", values), ("expected", expected)):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(self.folder / kind / f"{name}.npy", array)
        (self.folder / "bytes.json").write_text(json.dumps(least_bytes))
        (self.folder / "dtypes.json").write_text(json.dumps(dtypes))

    def least_bytes(self) -> int:
        return int((self.folder / "bytes.json").read_text())

    def dtypes(self) -> dict[str, str]:
        return dict(json.loads((self.folder / "dtypes.json").read_text()))

    def values(self) -> Arrays:
        """A CPU's peers compute on these very arrays, so they get memory of their own."""
        mapped = arrays_in(self.folder / "values")
        return mapped if self.footing.backend == "cuda" else {name: np.array(x) for name, x in mapped.items()}

    def check(self, results: Arrays) -> None:
        dtypes = self.dtypes()
        tolerance = max((TOLERANCES[d] for d in dtypes.values() if d in TOLERANCES), default=TOLERANCES["float32"])
        if self.footing.precision == "tf32":
            tolerance = max(tolerance, TF32_TOLERANCE)
        for name, saved in arrays_in(self.folder / "expected").items():
            expected = sample(saved)
            if name not in results or (result := sample(results[name])).shape != expected.shape:
                raise WrongAnswer(f"{name} is missing or has the wrong shape")
            if expected.dtype.kind != "f":
                error, allowed = float(np.mean(result != expected)), INTEGER_MISMATCHES
            else:
                is_state = name in dtypes
                start = sample(arrays_in(self.folder / "values")[name]) if is_state else 0
                error = float(np.linalg.norm(result - expected) / np.linalg.norm(expected - start))
                allowed = tolerance * (CHANGE_ALLOWANCE if is_state else 1)
            if not error <= allowed:
                raise WrongAnswer(f"{name} is off by {error:.2g}, and {allowed:.2g} is allowed")

    def saved_times(self) -> dict[str, float | None]:
        """Milliseconds by peer; None for one that failed."""
        return {path.stem: json.loads(path.read_text()) for path in self.folder.glob("*.time")}

    def save_time(self, peer: str, milliseconds: float | None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{peer}.time").write_text(json.dumps(milliseconds))


def sample(x: Any) -> Any:
    """The entries to compare, of any library's array. The stride shares no factor with any axis's length."""
    size = math.prod(x.shape)
    if size <= MOST_COMPARED:
        return x
    stride = size // MOST_COMPARED + 1
    while math.gcd(stride, size) > 1:
        stride += 1
    return x.reshape(-1)[::stride]


def arrays_in(folder: Path) -> Arrays:
    return {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}


@contextlib.contextmanager
def machine_to_ourselves(prefix: list[str]) -> Iterator[None]:
    """Keeps `PREFIX cat` running meanwhile. Its echo shows that the prefix has got its lock, or whatever it needs."""
    with subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
        assert holder.stdin and holder.stdout
        holder.stdin.write(b"\n")
        holder.stdout.readline()
        yield
