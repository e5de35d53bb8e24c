"""PyTorch, eager and compiled. It also works out the right answers, in double precision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from case import Arrays, Case, Step
from torch import Tensor
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from translate import Graph

Axes = int | tuple[int, ...] | None


def reduction(reduce: Callable[..., Tensor], **options: int) -> Callable[..., Tensor]:
    def reduced(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return reduce(x, tuple(range(x.ndim)) if axis is None else axis, keepdim=keepdims, **options)

    return reduced


def seeded(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda shape, seed: draw(shape, generator=torch.Generator().manual_seed(seed))


def conv(x: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return (functional.conv1d, functional.conv2d, functional.conv3d)[x.ndim - 3](x, *arguments, **options)


def pad(x: Tensor, widths: Sequence[tuple[int, int]], mode: str = "constant") -> Tensor:
    """PyTorch lists the last axis first, and can reflect only if the leading axes are left out."""
    first = next(axis for axis, pair in enumerate(widths) if any(pair))
    return functional.pad(x, [width for pair in reversed(widths[first:]) for width in pair], mode)


def scatter_add(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return x.scatter_add(0, indices, updates) if x.ndim == 1 else x.index_add(0, indices, updates)


def value_and_gradients(forward: Callable[..., Tensor], values: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
    varied = [value.detach().requires_grad_() for value in values]
    with torch.enable_grad():
        loss = forward(*varied)
    return loss.detach(), torch.autograd.grad(loss, varied)


IN_TORCH = """abs arange argmax clip concatenate cos diagonal einsum exp isnan log ones round rsqrt sigmoid sin sqrt
    square stack tanh topk where zeros"""
IN_FUNCTIONAL = "gelu relu silu"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(torch, name) for name in IN_TORCH.split()},
    **{name: getattr(functional, name) for name in IN_FUNCTIONAL.split()},
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "array": torch.tensor,
    "astype": lambda x, dtype: x.to(dtype),
    "conv": conv,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "max": reduction(torch.amax),
    "max_pool": functional.max_pool2d,
    "maximum": lambda x, y: x.clamp(min=y),
    "mean": reduction(torch.mean),
    "min": reduction(torch.amin),
    "minimum": lambda x, y: x.clamp(max=y),
    "normal": seeded(torch.randn),
    "pad": pad,
    "repeat": lambda x, count, axis: x.repeat_interleave(count, axis),
    "resize": lambda x, size, mode="nearest": functional.interpolate(x, size, mode=mode),
    "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, eps=1e-6),
    "roll": lambda x, shift, axis: x.roll(shift, axis),
    "scatter_add": scatter_add,
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "sort": lambda x, axis=-1: x.sort(axis).values,
    "split": lambda x, parts, axis=0: x.chunk(parts, axis),
    "std": reduction(torch.std, correction=0),
    "sum": reduction(torch.sum),
    "take_along_axis": lambda x, indices, axis: x.gather(axis, indices),
    "transpose": torch.permute,
    "uniform": seeded(torch.rand),
    "value_and_gradients": value_and_gradients,
    "var": reduction(torch.var, correction=0),
}


def as_arrays(names: list[str], tensors: Sequence[Tensor]) -> Arrays:
    return {
        name: (x.float() if x.dtype == torch.bfloat16 else x).numpy() for name, x in zip(names, tensors, strict=True)
    }


def prepare(case: Case) -> None:
    graph = Graph(case.graph)
    values = graph.compiled("first_values", FUNCTIONS)()
    step = graph.compiled("step", FUNCTIONS | {"f32": torch.float64, "bf16": torch.float64})
    torch.set_default_dtype(torch.float64)
    try:
        expected = step(*(x.double() if x.is_floating_point() else x for x in values))
    finally:
        torch.set_default_dtype(torch.float32)
    dtypes = {name: str(x.dtype).removeprefix("torch.") for name, x in zip(graph.variables, values, strict=True)}
    case.prepare(as_arrays(graph.variables, values), as_arrays(graph.results, expected), dtypes)


class Model:
    """A graph as a function of its inputs and state. The weights are constants, which a compiler may fold and pack."""

    def __init__(self, case: Case) -> None:
        torch.set_grad_enabled(False)
        self.graph = Graph(case.graph)
        dtypes = case.dtypes()
        tensors = {name: torch.tensor(x, dtype=getattr(torch, dtypes[name])) for name, x in case.values().items()}
        self.inputs = [tensors[name] for name in self.graph.inputs]
        self.weights = [tensors[name] for name in self.graph.weights]
        self.state = [tensors[name] for name in self.graph.state]
        self.step = self.graph.compiled("step", FUNCTIONS)

    def call(self, *arguments: Tensor) -> list[Tensor]:
        return self.step(*arguments[: len(self.inputs)], *self.weights, *arguments[len(self.inputs) :])

    def traced(self) -> torch.nn.Module:
        """Fused operators stay whole, unless the trace has to go below autograd to see the backward pass."""
        trace = make_fx(lambda *arguments: self.call(*arguments), pre_dispatch=not self.graph.gradients.variables)
        return trace(*self.inputs, *self.state)

    def started(self, call: Callable[..., Sequence[Tensor]]) -> tuple[Arrays, Step]:
        def step() -> Sequence[Tensor]:
            results = call(*self.inputs, *self.state)
            self.state = list(results[len(self.graph.outputs) :])
            return results

        return as_arrays(self.graph.results, step()), step


def eager(case: Case) -> tuple[Arrays, Step]:
    model = Model(case)
    return model.started(model.call)


def inductor(case: Case) -> tuple[Arrays, Step]:
    if not pick_vec_isa():
        raise RuntimeError("torch.compile cannot build vector code here, so its time would mean nothing")
    torch.compiler.reset()
    model = Model(case)
    options = dict.fromkeys(("cpp_wrapper", "freezing", "max_autotune"), True)
    return model.started(torch.compile(model.traced(), dynamic=False, fullgraph=True, options=options))
