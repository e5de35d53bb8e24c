"""XLA, through JAX."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from case import Arrays, Case, sample
from jax import Array, lax, nn
from jax import numpy as jnp
from timing import Queued, Step
from translate import Graph


def conv(
    x: Array, weight: Array, bias: Array | None = None, stride: int = 1, padding: int = 0, groups: int = 1
) -> Array:
    rank = x.ndim - 2
    y = lax.conv_general_dilated(x, weight, [stride] * rank, [(padding, padding)] * rank, feature_group_count=groups)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def max_pool(x: Array, size: int) -> Array:
    window = (1, 1, size, size)
    return lax.reduce_window(x, -np.inf, lax.max, window, window, "VALID")


def rms_norm(x: Array, weight: Array) -> Array:
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return (wide * lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-6) * weight).astype(x.dtype)


def layer_norm(x: Array, weight: Array | int = 1, bias: Array | int = 0) -> Array:
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return (nn.standardize(wide, epsilon=1e-5) * weight + bias).astype(x.dtype)


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    """JAX has tokens before heads. Its fused attention is cuDNN's, which takes only half precision."""
    kind = "cudnn" if q.dtype.itemsize == 2 and jax.default_backend() == "gpu" else "xla"
    swapped = (x.swapaxes(-2, -3) for x in (q, k, v))
    return nn.dot_product_attention(*swapped, is_causal=causal, implementation=kind).swapaxes(-2, -3)


def value_and_gradients(forward: Callable[..., Array], values: list[Array]) -> Any:
    return jax.value_and_grad(forward, argnums=range(len(values)))(*values)


IN_NUMPY = """abs arange argmax argmin array astype clip concatenate cos cumsum diagonal einsum exp isnan log max
    maximum mean min minimum ones pad repeat reshape roll round sin split sqrt square stack std sum take_along_axis tanh
    transpose var where zeros"""
IN_NN = "log_softmax relu sigmoid silu softmax"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(jnp, name) for name in IN_NUMPY.split()},
    **{name: getattr(nn, name) for name in IN_NN.split()},
    "u8": jnp.uint8,
    "i32": jnp.int32,
    "i64": int,
    "f16": jnp.float16,
    "bf16": jnp.bfloat16,
    "f32": jnp.float32,
    "f64": jnp.float64,
    "attention": attention,
    "conv": conv,
    "erf": lax.erf,
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "layer_norm": layer_norm,
    "max_pool": max_pool,
    "resize": lambda x, size, mode="nearest": jax.image.resize(x, (*x.shape[:2], *size), mode, antialias=False),
    "rms_norm": rms_norm,
    "rsqrt": lax.rsqrt,
    "scatter_add": lambda x, indices, updates: x.at[indices].add(updates),
    "sort": lambda x, axis=-1: jnp.sort(x, axis, stable=False),
    "topk": lax.top_k,
    "value_and_gradients": value_and_gradients,
}


@functools.cache
def compiled(case: Case) -> Any:
    """The state is donated, so XLA may update it in place."""
    graph, values, dtypes = Graph(case.graph, case.settings), case.values(), case.dtypes()
    narrowed = jax.dtypes.canonicalize_dtype
    types = [jax.ShapeDtypeStruct(values[name].shape, narrowed(jnp.dtype(dtypes[name]))) for name in graph.variables]
    donated = range(len(graph.inputs + graph.weights), len(graph.variables))
    with jax.default_matmul_precision("default" if case.footing.precision == "tf32" else "highest"):
        return jax.jit(graph.compiled("step", FUNCTIONS), donate_argnums=donated).lower(*types).compile()


def xla(case: Case) -> tuple[Arrays, Step]:
    """Without f64 in the graph, indices are only 32 bits wide."""
    graph, dtypes = Graph(case.graph, case.settings), case.dtypes()
    jax.config.update("jax_enable_x64", "float64" in dtypes.values())
    arrays = {name: jnp.array(np.asarray(x, jnp.dtype(dtypes[name]))) for name, x in case.values().items()}
    fixed = [arrays[name] for name in graph.inputs + graph.weights]
    state = [arrays[name] for name in graph.state]
    call, outputs = compiled(case), len(graph.outputs)

    def queue() -> Any:
        results = call(*fixed, *state)
        state[:] = results[outputs:]
        return results

    step = Queued(queue, jax.block_until_ready)
    results = zip(graph.results, map(sample, step()), strict=True)
    first = {name: np.array(x, np.float32 if x.dtype == jnp.bfloat16 else None) for name, x in results}
    return first, step if case.footing.backend == "cuda" else step.__call__
