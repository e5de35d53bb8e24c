"""A workload with its saved data: the values to start from, the right answers, and the peers' times."""

import contextlib
import hashlib
import json
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
# Runs one step, and returns its results in the engine's own types.
Step = Callable[[], Any]

# The error allowed in norm, by the narrowest float type in the workload.
TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "float32": 1e-4, "float64": 1e-10}
# A state's change is small beside the state, so rounding counts for more in it.
CHANGE_ALLOWANCE = 10
# An integer that comes from floats, such as an argmax, may fall either way at a near tie.
INTEGER_MISMATCHES = 1e-3


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Case:
    name: str
    graph: Path
    onnx_inputs: Path | None
    folder: Path

    @staticmethod
    def named(argument: str, saved: Path) -> "Case":
        """From GRAPH.toml or MODEL.onnx=INPUTS.npz. A changed file gets a new folder, so nothing saved is stale."""
        graph, *inputs = (Path(part).resolve() for part in argument.split("=", 1))
        if (graph.suffix == ".onnx") != bool(inputs):
            raise ValueError(f"{argument} is neither GRAPH.toml nor MODEL.onnx=INPUTS.npz")
        digest = hashlib.sha256()
        for path in (graph, *inputs):
            digest.update(path.read_bytes())
        name = f"{graph.parent.name if graph.stem == 'model' else graph.stem}" + "".join(f" {p.stem}" for p in inputs)
        return Case(name, graph, inputs[0] if inputs else None, saved / f"{name}-{digest.hexdigest()[:12]}")

    def is_prepared(self) -> bool:
        return (self.folder / "dtypes.json").exists()

    def prepare(self, values: Arrays, expected: Arrays, dtypes: Mapping[str, str]) -> None:
        """`dtypes` are those of `values`, since a .npy file holds bf16 as f32."""
        for kind, arrays in (("values", values), ("expected", expected)):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(self.folder / kind / f"{name}.npy", array)
        (self.folder / "dtypes.json").write_text(json.dumps(dtypes))

    def dtypes(self) -> dict[str, str]:
        return dict(json.loads((self.folder / "dtypes.json").read_text()))

    def values(self) -> Arrays:
        return arrays_in(self.folder / "values")

    def check(self, results: Arrays) -> None:
        dtypes = self.dtypes()
        tolerance = max((TOLERANCES[d] for d in dtypes.values() if d in TOLERANCES), default=TOLERANCES["float32"])
        for name, expected in arrays_in(self.folder / "expected").items():
            if name not in results or results[name].shape != expected.shape:
                raise WrongAnswer(f"{name} is missing or has the wrong shape")
            if expected.dtype.kind != "f":
                error, allowed = float(np.mean(results[name] != expected)), INTEGER_MISMATCHES
            else:
                is_state = name in dtypes
                start = np.load(self.folder / "values" / f"{name}.npy") if is_state else 0
                error = float(np.linalg.norm(results[name] - expected) / np.linalg.norm(expected - start))
                allowed = tolerance * (CHANGE_ALLOWANCE if is_state else 1)
            if not error <= allowed:
                raise WrongAnswer(f"{name} is off by {error:.2g}, and {allowed:.2g} is allowed")

    def saved_times(self) -> dict[str, float | None]:
        """Milliseconds by peer; None for one that failed."""
        return {path.stem: json.loads(path.read_text()) for path in self.folder.glob("*.time")}

    def save_time(self, peer: str, milliseconds: float | None) -> None:
        (self.folder / f"{peer}.time").write_text(json.dumps(milliseconds))


def arrays_in(folder: Path) -> Arrays:
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


@contextlib.contextmanager
def machine_to_ourselves(prefix: list[str]) -> Iterator[None]:
    """Keeps `PREFIX cat` running meanwhile. Its echo shows that the prefix has got its lock, or whatever it needs."""
    with subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
        assert holder.stdin and holder.stdout
        holder.stdin.write(b"\n")
        holder.stdout.readline()
        yield
