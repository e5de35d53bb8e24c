"""The peers, each in processes of its own so that their thread pools and crashes stay apart."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import textwrap
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

from case import Case, Footing, machine_to_ourselves
from timing import median_milliseconds


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    # Takes a case, and returns the results of its first step and a way to run more.
    function: str
    suffixes: tuple[str, ...]


XLA = Peer("XLA", "xla_peer", "xla", (".toml",))
# By tjit's backend.
PEERS = {
    "omp": {
        "torch": Peer("PyTorch", "torch_peers", "eager", (".toml",)),
        "inductor": Peer("torch.compile", "torch_peers", "inductor", (".toml",)),
        "xla": XLA,
        "ort": Peer("ONNX Runtime", "ort_peer", "ort", (".toml", ".onnx")),
        "openvino": Peer("OpenVINO", "openvino_peer", "latency", (".onnx",)),
    },
    "cuda": {"inductor": Peer("torch.compile", "torch_gpu", "inductor", (".toml",)), "xla": XLA},
}


class Failure(Exception):
    """A peer was wrong, lacked something, crashed or took too long."""


def set_environment(footing: Footing) -> None:
    # glibc would hand each large result back to the system, and the peers would be timed on page faults.
    os.environ["GLIBC_TUNABLES"] = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**32}"
    os.environ["PYTHONWARNINGS"] = "ignore"
    os.environ["JAX_PLATFORMS"] = footing.device
    if footing.backend == "cuda":  # Many processes share the cores and the card.
        os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def call(module: str, function: str, *arguments: Any) -> Any:
    with contextlib.redirect_stdout(None):  # Exporters chatter, and the table goes there.
        return getattr(importlib.import_module(module), function)(*arguments)


def load(peer: Peer) -> None:
    importlib.import_module(peer.module)


def checked_step(peer: Peer, case: Case) -> Any:
    results, step = call(peer.module, peer.function, case)
    case.check(results)
    return step


def check(peer: Peer, case: Case) -> None:
    checked_step(peer, case)


def check_and_time(peer: Peer, case: Case, prefix: list[str]) -> float:
    step = checked_step(peer, case)
    with machine_to_ourselves(prefix):
        return median_milliseconds(step)


def in_worker(task: Callable[..., Any], *arguments: Any) -> Any:
    """Leaves the GPU's memory to the other workers afterwards."""
    try:
        return task(*arguments)
    except ImportError:
        raise
    except Exception as error:  # Each library has its own ways to say that it lacks an operator or a type.
        complaint = textwrap.shorten(f"{type(error).__name__}: {error}", 400)
    finally:
        gc.collect()
        gc.freeze()  # What survives is mostly the libraries' own, and slow to go through again.
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
    raise Failure(complaint)


class Worker:
    """Its process starts when it is first needed, so a run that reuses saved times imports no peer."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.process: ProcessPoolExecutor | None = None
        self.pid = 0

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        if self.process is None:
            self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self.pid = self.process.submit(os.getpid).result()
        try:
            return self.process.submit(in_worker, task, *arguments).result(self.patience)
        except BrokenProcessPool:
            self.process = None
            raise Failure("it crashed") from None
        except TimeoutError:
            self.stop()
            raise Failure(f"it took over {self.patience:g} s") from None

    def stop(self) -> None:
        if self.process is not None:
            os.kill(self.pid, signal.SIGKILL)
            self.process = None
