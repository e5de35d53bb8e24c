"""torch.compile on a GPU. A step is one launch of a CUDA graph, so no guard and no copy of an input is timed."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from case import Arrays, Case, Footing, sample
from timing import Queued, Step, median_milliseconds
from torch import Tensor
from torch_peers import as_arrays, attention, functions_on, loaded, trace
from translate import Graph

Compiled = Callable[..., Sequence[Tensor]]


def cudnn_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    return torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, False, 0.0, causal)[0]


def flash_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, 0.0, causal)[0]


def take_footing(footing: Footing) -> None:
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = footing.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit


def compile_statically(function: Callable[..., Any], footing: Footing) -> Compiled:
    options = {"freezing": True, "max_autotune": footing.autotune, "coordinate_descent_tuning": footing.autotune}
    compiled: Compiled = torch.compile(function, dynamic=False, fullgraph=True, options=options)
    return compiled


def captured(work: Step, device: str) -> Queued:
    """Does the work once, and records it. The step returns the same tensors each time."""
    if device != "cuda":
        work()
        return Queued(work, lambda results: results)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = work()
    # The driver's own call spares the few microseconds that `replay` adds.
    handles = ctypes.c_void_p(graph.raw_cuda_graph_exec()), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    launch = functools.partial(ctypes.CDLL("libcuda.so.1").cuGraphLaunch, *handles)

    def wait(status: int, kept_alive: object = (graph, work)) -> Any:
        if status != 0:
            raise RuntimeError(f"cuGraphLaunch gave {status}")
        torch.cuda.synchronize()
        return results

    return Queued(launch, wait)


@functools.cache
def compiled(case: Case, attend: Callable[..., Tensor]) -> Compiled:
    """A function of the inputs and the state, which it updates in place."""
    graph = Graph(case.graph, case.settings)
    step = graph.compiled("step", functions_on(case.footing.device) | {"attention": attend})
    weights = loaded(case, graph.weights)

    def in_place(*arguments: Tensor) -> list[Tensor]:
        inputs, state = arguments[: len(graph.inputs)], arguments[len(graph.inputs) :]
        results = step(*inputs, *weights, *state)
        # One state's next value may be another's present one. The compiler drops the clones that it can.
        for old, new in zip(state, [x.clone() for x in results[len(graph.outputs) :]], strict=True):
            old.copy_(new)
        return results[: len(graph.outputs)]

    return compile_statically(trace(graph, in_place, loaded(case, graph.inputs + graph.state), "fake"), case.footing)


def inductor(case: Case) -> tuple[Arrays, Step]:
    """Half precision has two fast kernels for attention, and the faster one counts."""
    take_footing(case.footing)
    graph, device = Graph(case.graph, case.settings), case.footing.device
    inputs, state = loaded(case, graph.inputs), loaded(case, graph.state)
    first_state = [x.clone() for x in state]
    has_choice = (
        device == "cuda" and "attention(" in graph.source and {"bfloat16", "float16"} & {*case.dtypes().values()}
    )
    kernels = (cudnn_attention, flash_attention) if has_choice else (attention,)
    steps = [captured(functools.partial(compiled(case, attend), *inputs, *state), device) for attend in kernels]
    step = min(steps, key=median_milliseconds) if has_choice else steps[0]
    for x, first in zip(state, first_state, strict=True):
        x.copy_(first)
    return as_arrays(graph.results, (sample(x).clone() for x in (*step(), *state))), step


def describe_machine(device: str) -> dict[str, Any]:
    """With the speed of a large copy, counting the bytes read and those written."""
    source = torch.rand(1 << (28 if device == "cuda" else 20), device=device)
    target = torch.empty_like(source)
    # Not captured: as a graph's node, a copy may go to the copy engines, which are slower.
    copy = Queued(lambda: target.copy_(source), lambda _: target[0].item())
    return {
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "copy_bytes_per_second": 2000 * source.nbytes / median_milliseconds(copy),
    }
