"""Checks and times every engine on a case. For a GPU, all that needs no quiet is done beforehand, many at a time."""

import json
import math
import queue
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import peers
import timing
from case import Case, WrongAnswer, arrays_in, machine_to_ourselves
from peers import Failure, Peer, Worker
from report import Row

# Of the jobs. torch.compile is the slowest to compile, and its workers also find the right answers.
SHARES = {"inductor": 9 / 16, "xla": 5 / 16, "tjit": 3 / 16}


def complain(case: Case, engine: str, error: object) -> None:
    print(f"{case.name} on {engine}: {error}", file=sys.stderr, flush=True)


class Crew:
    """Workers for one peer, which take tasks in the order given."""

    def __init__(self, size: int, patience: float) -> None:
        self.workers = [Worker(patience) for _ in range(size)]
        self.idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self.workers:
            self.idle.put(worker)
        self.threads = ThreadPoolExecutor(size)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> None:
        def run() -> None:
            worker = self.idle.get()
            try:
                task(worker, *arguments)
            finally:
                self.idle.put(worker)

        self.threads.submit(run)


class Comparison:
    def __init__(
        self, tjit: list[str], chosen: dict[str, Peer], reuse: bool, prefix: list[str], patience: float
    ) -> None:
        """`tjit` is the start of the command that times a graph, or empty for the peers alone."""
        self.tjit, self.chosen, self.reuse, self.prefix, self.patience = tjit, chosen, reuse, prefix, patience
        self.crews: dict[str, Crew] = {}
        # Who has compiled what.
        self.holders: dict[tuple[str, Case], Worker] = {}
        self.tjit_estimates: dict[Case, float] = {}
        self.failed: set[tuple[str, Case]] = set()

    def worker(self, name: str) -> Worker:
        return self.crews.setdefault(name, Crew(1, self.patience)).workers[0]

    def stop(self) -> None:
        for crew in self.crews.values():
            for worker in crew.workers:
                worker.stop()

    def due(self, case: Case) -> list[str]:
        names = [name for name, peer in self.chosen.items() if case.graph.suffix in peer.suffixes]
        return [name for name in names if not (self.reuse and name in case.saved_times())]

    def prepare(self, worker: Worker, case: Case) -> None:
        if not case.is_prepared():
            worker.run(peers.call, "ort_peer" if case.onnx_inputs else "torch_peers", "prepare", case)

    def bench(self, case: Case, *flags: str) -> float:
        command = [*self.tjit, str(case.graph), f"--input={case.folder / 'values'}", "--json", *flags]
        command += [f"--backend={case.footing.backend}", f"--precision={case.footing.precision}"]
        command += [f"--set={setting}" for setting in case.settings]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=self.patience)
        except subprocess.TimeoutExpired:
            raise Failure(f"it took over {self.patience:g} s") from None
        if done.returncode != 0:
            raise Failure(f"exit status {done.returncode}: {done.stderr.strip()[:400]}")
        return float(json.loads(done.stdout)["median_ms"])

    def check_tjit(self, case: Case) -> None:
        """This also fills the kernel cache, so that the timed run spends no time on compiling."""
        if case not in self.tjit_estimates:
            with tempfile.TemporaryDirectory(dir=case.folder) as results:
                milliseconds = self.bench(case, "--runs=1", f"--out={results}")
                case.check(arrays_in(Path(results)))
            self.tjit_estimates[case] = milliseconds

    def time_tjit(self, case: Case) -> float | None:
        try:
            self.check_tjit(case)
            run_seconds = max(timing.BATCH_SECONDS, self.tjit_estimates[case] / 1000)
            runs = max(timing.FEWEST_RUNS, math.ceil(timing.GPU_SECONDS / run_seconds))
            with machine_to_ourselves(self.prefix):
                return self.bench(case, *([f"--runs={runs}"] if case.footing.backend == "cuda" else []))
        except (Failure, WrongAnswer) as error:
            complain(case, "tjit", error)
            return None

    def time_peer(self, name: str, case: Case) -> float | None:
        worker = self.holders.get((name, case)) or self.worker(name)
        try:
            return float(worker.run(peers.check_and_time, self.chosen[name], case, self.prefix))
        except Failure as error:
            complain(case, self.chosen[name].title, error)
            return None

    def compile_ahead(self, cases: list[Case], jobs: int) -> None:
        """What runs out of memory here is left for `compare`, when it has the machine to itself."""
        self.crews = {name: Crew(max(1, round(share * jobs)), self.patience) for name, share in SHARES.items()}
        prepared: dict[Case, Future[bool]] = {case: Future() for case in cases}

        def prepare(worker: Worker, case: Case) -> None:
            try:
                self.prepare(worker, case)
            finally:
                prepared[case].set_result(case.is_prepared())

        def check_peer(worker: Worker, name: str, case: Case) -> None:
            try:
                worker.run(peers.load, self.chosen[name])
                if prepared[case].result():
                    self.holders[name, case] = worker
                    worker.run(peers.check, self.chosen[name], case)
            except Failure as error:
                if "memory" not in str(error).lower():
                    complain(case, self.chosen[name].title, error)
                    self.failed.add((name, case))

        def check_tjit(_: Worker, case: Case) -> None:
            if prepared[case].result():
                self.check_tjit(case)

        for case in prepared:
            self.crews["inductor"].submit(prepare, case)
        for case in prepared:
            for name in self.due(case):
                self.crews[name].submit(check_peer, name, case)
            if self.tjit:
                self.crews["tjit"].submit(check_tjit, case)
        for crew in self.crews.values():
            crew.threads.shutdown()

    def compare(self, case: Case) -> Row:
        try:
            preparer = "ort" if case.onnx_inputs else "inductor" if case.footing.backend == "cuda" else "torch"
            self.prepare(self.worker(preparer), case)
        except Failure as error:  # The graph may use anything that the translation or the peer lacks.
            complain(case, "the reference", error)
            return Row(case.name, {}, None)
        for name in self.due(case):
            case.save_time(name, None if (name, case) in self.failed else self.time_peer(name, case))
        times = {name: time for name, time in case.saved_times().items() if name in self.chosen}
        return Row(case.name, times, self.time_tjit(case) if self.tjit else None, case.least_bytes())
