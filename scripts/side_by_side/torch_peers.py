"""PyTorch, eager and compiled. It also works out the right answers, in double precision."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from case import Arrays, Case, sample
from timing import Step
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


def seeded(draw: Callable[..., Tensor], device: str) -> Callable[..., Tensor]:
    return lambda shape, seed: draw(shape, generator=torch.Generator(device).manual_seed(seed), device=device)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[-3] != k.shape[-3])


def attention_by_head(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """In f64 PyTorch stores the scores, and those of all the heads may not fit."""
    heads = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3).flatten(0, -3).split(1) for x in (q, k, v))
    return torch.cat([attention(a, b, c, causal) for a, b, c in zip(*heads, strict=True)]).reshape(*q.shape[:-1], -1)


def conv(x: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return (functional.conv1d, functional.conv2d, functional.conv3d)[x.ndim - 3](x, *arguments, **options)


def pad(x: Tensor, widths: int | Sequence[tuple[int, int]], mode: str = "constant") -> Tensor:
    """PyTorch lists the last axis first, and can reflect only if the leading axes are left out."""
    if isinstance(widths, int):
        widths = [(widths, widths)] * x.ndim
    first = next(axis for axis, pair in enumerate(widths) if any(pair))
    return functional.pad(x, [width for pair in reversed(widths[first:]) for width in pair], mode)


def scatter_add(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return x.scatter_add(0, indices, updates) if x.ndim == 1 else x.index_add(0, indices, updates)


def value_and_gradients(forward: Callable[..., Tensor], values: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
    varied = [value.detach().requires_grad_() for value in values]
    with torch.enable_grad():
        loss = forward(*varied)
    return loss.detach(), torch.autograd.grad(loss, varied)


IN_TORCH = """abs argmax argmin clip concatenate cos diagonal einsum erf exp isnan log reshape round rsqrt sigmoid sin
    sqrt square stack tanh topk where"""
IN_FUNCTIONAL = "gelu relu silu"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(torch, name) for name in IN_TORCH.split()},
    **{name: getattr(functional, name) for name in IN_FUNCTIONAL.split()},
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "astype": lambda x, dtype: x.to(dtype),
    "attention": attention,
    "conv": conv,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "layer_norm": lambda x, weight=None, bias=None: functional.layer_norm(x, x.shape[-1:], weight, bias),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "max": reduction(torch.amax),
    "max_pool": functional.max_pool2d,
    "maximum": lambda x, y: x.clamp(min=y),
    "mean": reduction(torch.mean),
    "min": reduction(torch.amin),
    "minimum": lambda x, y: x.clamp(max=y),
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
    "value_and_gradients": value_and_gradients,
    "var": reduction(torch.var, correction=0),
}
IN_DOUBLE = dict.fromkeys(("f16", "bf16", "f32"), torch.float64) | {"attention": attention_by_head}
# Of a GPU's memory, for one answer worked out step by step. Others are being worked out beside it.
EAGER_SHARE = 0.2


def functions_on(device: str) -> dict[str, Any]:
    makers = {"arange": torch.arange, "array": torch.tensor, "ones": torch.ones, "zeros": torch.zeros}
    draws = {"normal": seeded(torch.randn, device), "uniform": seeded(torch.rand, device)}
    return FUNCTIONS | draws | {name: functools.partial(make, device=device) for name, make in makers.items()}


def as_arrays(names: list[str], tensors: Iterable[Tensor]) -> Arrays:
    widened = (x.float() if x.dtype == torch.bfloat16 else x for x in tensors)
    return {name: x.contiguous().cpu().numpy() for name, x in zip(names, widened, strict=True)}


def trace(graph: Graph, call: Callable[..., Any], arguments: Sequence[Tensor], mode: str = "real") -> torch.nn.Module:
    """Fused operators stay whole, unless the trace has to go below autograd to see the backward pass."""
    options = {"tracing_mode": mode, "pre_dispatch": not graph.gradients.variables, "_allow_non_fake_inputs": True}
    return make_fx(lambda *tensors: call(*tensors), **options)(*arguments)


def answers_in_double(graph: Graph, values: Sequence[Tensor], device: str) -> Sequence[Tensor]:
    """Compiled only if the intermediates would not fit otherwise."""
    step = graph.compiled("step", functions_on(device) | IN_DOUBLE)
    arguments = [x.double() if x.is_floating_point() else x for x in values]
    with contextlib.ExitStack() as undo, contextlib.suppress(torch.OutOfMemoryError):
        if device == "cuda":
            torch.cuda.set_per_process_memory_fraction(EAGER_SHARE)
            undo.callback(torch.cuda.set_per_process_memory_fraction, 1.0)
        return step(*arguments)
    torch.cuda.empty_cache()
    return list(torch.compile(trace(graph, step, arguments, "fake"), dynamic=False)(*arguments))


def prepare(case: Case) -> None:
    graph, functions = Graph(case.graph, case.settings), functions_on(case.footing.device)
    values = graph.compiled("first_values", functions)()
    shapes_only = graph.compiled("step", functions_on("meta"))(*(x.to("meta") for x in values))
    torch.set_default_dtype(torch.float64)
    try:
        expected = as_arrays(graph.results, map(sample, answers_in_double(graph, values, case.footing.device)))
    finally:
        torch.set_default_dtype(torch.float32)
    dtypes = {name: str(x.dtype).removeprefix("torch.") for name, x in zip(graph.variables, values, strict=True)}
    case.prepare(as_arrays(graph.variables, values), expected, dtypes, sum(x.nbytes for x in (*values, *shapes_only)))


def loaded(case: Case, names: list[str]) -> list[Tensor]:
    values, dtypes = case.values(), case.dtypes()
    return [torch.tensor(values[name], device=case.footing.device).to(getattr(torch, dtypes[name])) for name in names]


class Model:
    """A graph as a function of its inputs and state. The weights are constants, which a compiler may fold and pack."""

    def __init__(self, case: Case) -> None:
        torch.set_grad_enabled(False)
        self.graph = Graph(case.graph, case.settings)
        self.inputs = loaded(case, self.graph.inputs)
        self.weights = loaded(case, self.graph.weights)
        self.state = loaded(case, self.graph.state)
        self.step = self.graph.compiled("step", functions_on(case.footing.device))

    def call(self, *arguments: Tensor) -> list[Tensor]:
        return self.step(*arguments[: len(self.inputs)], *self.weights, *arguments[len(self.inputs) :])

    def traced(self) -> torch.nn.Module:
        return trace(self.graph, self.call, [*self.inputs, *self.state])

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
