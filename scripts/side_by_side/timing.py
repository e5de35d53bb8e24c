"""Times steps in the way that `tjit bench` does."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Runs one step, and returns its results in the engine's own types.
Step = Callable[[], Any]

FEWEST_RUNS = 5
# A wait costs a GPU more than a small step does, so there a run is this long a batch of steps with one wait.
BATCH_SECONDS = 0.004
GPU_SECONDS = 0.1


@dataclass(frozen=True)
class Queued:
    """A step that returns before its work is done. `wait` takes what the last one returned."""

    queue: Step
    wait: Callable[[Any], object]

    def __call__(self) -> Any:
        return self.wait(self.queue())


def seconds_for(step: Step, count: int) -> float:
    start = time.perf_counter()
    if isinstance(step, Queued):
        queue = step.queue
        for _ in range(count - 1):
            queue()
    step()
    return time.perf_counter() - start


def median_milliseconds(step: Step) -> float:
    is_queued = isinstance(step, Queued)
    warm_up_seconds, timed_seconds = (0.05, GPU_SECONDS) if is_queued else (0.15, 0.5)
    batch, end = 1, time.perf_counter() + warm_up_seconds
    is_short = is_queued
    while is_short or time.perf_counter() < end:
        if is_short := seconds_for(step, batch) < BATCH_SECONDS and is_queued:
            batch *= 2
    runs: list[float] = []
    end = time.perf_counter() + timed_seconds
    while len(runs) < FEWEST_RUNS or time.perf_counter() < end:
        runs.append(seconds_for(step, batch))
    return 1000 * statistics.median(runs) / batch
