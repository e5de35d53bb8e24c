"""The peers, each in a process of its own so that their thread pools and crashes stay apart."""

import contextlib
import importlib
import itertools
import multiprocessing
import os
import statistics
import sys
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from case import Case, Step, machine_to_ourselves


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    # Takes a case, and returns the results of its first step and a way to run more.
    function: str
    suffixes: tuple[str, ...]


PEERS = {
    "torch": Peer("PyTorch", "torch_peers", "eager", (".toml",)),
    "inductor": Peer("torch.compile", "torch_peers", "inductor", (".toml",)),
    "xla": Peer("XLA", "xla_peer", "xla", (".toml",)),
    "ort": Peer("ONNX Runtime", "ort_peer", "ort", (".toml", ".onnx")),
    "openvino": Peer("OpenVINO", "openvino_peer", "latency", (".onnx",)),
}
WARM_UP_SECONDS = 0.15
TIMED_SECONDS = 0.5
FEWEST_STEPS = 5


def median_milliseconds(step: Step, seconds: float, fewest_steps: int) -> float:
    marks = [time.perf_counter()]
    while len(marks) <= fewest_steps or marks[-1] - marks[0] < seconds:
        step()
        marks.append(time.perf_counter())
    return 1000 * statistics.median(end - start for start, end in itertools.pairwise(marks))


def check_and_time(peer: Peer, case: Case, prefix: list[str]) -> float | None:
    try:
        with contextlib.redirect_stdout(None):  # Exporters chatter, and the table goes there.
            results, step = getattr(importlib.import_module(peer.module), peer.function)(case)
        case.check(results)
    except ImportError:
        raise
    except Exception as error:  # Each library has its own ways to say that it lacks an operator or a type.
        print(f"{case.name} on {peer.title}: {textwrap.shorten(str(error), 300)}", file=sys.stderr)
        return None
    with machine_to_ourselves(prefix):
        median_milliseconds(step, WARM_UP_SECONDS, 1)
        return median_milliseconds(step, TIMED_SECONDS, FEWEST_STEPS)


def prepare(peer: Peer, case: Case) -> None:
    importlib.import_module(peer.module).prepare(case)


class Workers:
    """A process starts when it is first needed, so a run that reuses saved times imports no peer."""

    def __init__(self, prefix: list[str]) -> None:
        self.prefix = prefix
        self.processes: dict[str, ProcessPoolExecutor] = {}
        # glibc would hand each large result back to the system, and the peers would be timed on page faults.
        os.environ["GLIBC_TUNABLES"] = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**32}"
        os.environ["PYTHONWARNINGS"] = "ignore"

    def process(self, name: str) -> ProcessPoolExecutor:
        if name not in self.processes:
            self.processes[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self.processes[name]

    def prepare(self, case: Case) -> None:
        name = "ort" if case.onnx_inputs else "torch"
        self.process(name).submit(prepare, PEERS[name], case).result()

    def time(self, name: str, case: Case) -> float | None:
        try:
            return self.process(name).submit(check_and_time, PEERS[name], case, self.prefix).result()
        except BrokenProcessPool:
            print(f"{case.name} on {PEERS[name].title}: it crashed", file=sys.stderr)
            del self.processes[name]
            return None
