"""Times GPT-2 at batch 1 on a GPU, on tjit and torch.compile: a token, and the first result from an empty cache.

The weights are random, so no model is needed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peers
from case import Footing
from safetensors.numpy import save_file

GRAPH = Path(__file__).resolve().parents[2] / "graphs/gpt2_generate.toml"
WIDTH, VOCABULARY, POSITIONS = 768, 50257, 1024
CHECKED_TOKENS = 8
TOLERANCE = 1e-4


def write_weights(path: Path, layers: int) -> None:
    random = np.random.default_rng(0)

    def noise(*shape: int) -> Any:
        return (random.random(shape, np.float32) - np.float32(0.5)) * np.float32(0.1)

    weights = {"wte.weight": noise(VOCABULARY, WIDTH), "wpe.weight": noise(POSITIONS, WIDTH)}
    for norm in ["ln_f", *(f"h.{layer}.ln_{number}" for layer in range(layers) for number in (1, 2))]:
        weights |= {f"{norm}.weight": 1 + noise(WIDTH), f"{norm}.bias": noise(WIDTH)}
    widths = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for layer in range(layers):
        for name, (rows, columns) in widths.items():
            weights[f"h.{layer}.{name}.weight"] = noise(rows * WIDTH, columns * WIDTH)
            weights[f"h.{layer}.{name}.bias"] = noise(columns * WIDTH)
    save_file(weights, path)


def on_tjit(tjit: str, folder: Path, params: dict[str, int]) -> dict[str, Any]:
    def run(command: str, *flags: str) -> bytes:
        common = [str(GRAPH), "--backend=cuda", f"--input=gpt={folder / 'gpt2.safetensors'}"]
        common += [f"--set={name}={value}" for name, value in params.items()]
        return subprocess.run([tjit, command, *common, *flags], check=True, stdout=subprocess.PIPE).stdout

    start = time.time()
    run("run", "--routine=prefill", "--routine=decode:1")
    first_seconds = time.time() - start
    run("run", "--routine=prefill", f"--routine=decode:{CHECKED_TOKENS}", f"--out={folder / 'out'}")
    token_ms = json.loads(run("bench", "--routine=decode", "--json"))["median_ms"]
    return {"first_seconds": first_seconds, "token_ms": token_ms, "logits": np.load(folder / "out/logits.npy")}


def on_torch(footing: Footing, folder: Path, params: dict[str, int], prompt: list[int]) -> dict[str, Any]:
    worker, start = peers.Worker(patience=600), time.time()
    try:
        weights = folder / "gpt2.safetensors"
        result = worker.run(peers.call, "torch_gpt2", "generate", footing, weights, params, prompt, CHECKED_TOKENS)
    finally:
        worker.stop()
    return dict(result, first_seconds=result["first_token_at"] - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tjit", default=str(GRAPH.parents[1] / "scripts/tjit"), metavar="PROGRAM")
    parser.add_argument("--alone", action="store_true", help="time tjit alone, with no check")
    parser.add_argument("--layers", default=12, type=int)
    parser.add_argument("--context", default=128, type=int, help="the length of the cache")
    parser.add_argument("--autotune", action="store_true", help="let torch.compile search for its kernels")
    parser.add_argument("--rehearse", action="store_true", help="run PyTorch on the CPU")
    arguments = parser.parse_args()
    graph = tomllib.loads(GRAPH.read_text())
    params = {"layers": arguments.layers, "context": arguments.context, "heads": graph["params"]["heads"]}
    footing = Footing("cuda", "cpu" if arguments.rehearse else "cuda", "f32", arguments.autotune)

    results = {}
    print("| engine | a token, ms | first result, s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {f"{tool}_CACHE_DIR": str(folder / tool) for tool in ("TJIT", "TORCHINDUCTOR", "TRITON")}
        write_weights(folder / "gpt2.safetensors", arguments.layers)
        engines: dict[str, Callable[[], dict[str, Any]]] = {"tjit": lambda: on_tjit(arguments.tjit, folder, params)}
        if not arguments.alone:
            engines["torch.compile"] = lambda: on_torch(footing, folder, params, graph["inputs"]["prompt"]["init"])
        for engine, measure in engines.items():
            result = results[engine] = measure()
            print(f"| {engine} | {result['token_ms']:.4f} | {result['first_seconds']:.2f} |", flush=True)
    if arguments.alone:
        return 0
    own, other = results.values()
    error = np.linalg.norm(own["logits"] - other["logits"]) / np.linalg.norm(other["logits"])
    print(
        f"\ntjit decodes {other['token_ms'] / own['token_ms']:.2f}x as fast, and its first result comes "
        f"{other['first_seconds'] / own['first_seconds']:.1f}x as soon. "
        f"After {CHECKED_TOKENS} tokens the logits differ by {error:.1e} in norm."
    )
    return int(not error <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
