"""XLA, through JAX."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from case import Arrays, Case, Step
from jax import Array, lax, nn
from jax import numpy as jnp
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


def value_and_gradients(forward: Callable[..., Array], values: list[Array]) -> Any:
    return jax.value_and_grad(forward, argnums=range(len(values)))(*values)


IN_NUMPY = """abs arange argmax array astype clip concatenate cos cumsum diagonal einsum exp isnan log max maximum mean
    min minimum ones pad repeat roll round sin split sqrt square stack std sum take_along_axis tanh transpose var where
    zeros"""
IN_NN = "log_softmax relu sigmoid silu softmax"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(jnp, name) for name in IN_NUMPY.split()},
    **{name: getattr(nn, name) for name in IN_NN.split()},
    "u8": jnp.uint8,
    "i32": jnp.int32,
    "i64": int,
    "bf16": jnp.bfloat16,
    "f32": jnp.float32,
    "f64": jnp.float64,
    "conv": conv,
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "max_pool": max_pool,
    "resize": lambda x, size, mode="nearest": jax.image.resize(x, (*x.shape[:2], *size), mode, antialias=False),
    "rms_norm": rms_norm,
    "rsqrt": lax.rsqrt,
    "scatter_add": lambda x, indices, updates: x.at[indices].add(updates),
    "sort": lambda x, axis=-1: jnp.sort(x, axis, stable=False),
    "topk": lax.top_k,
    "value_and_gradients": value_and_gradients,
}


def xla(case: Case) -> tuple[Arrays, Step]:
    """The state is donated, so XLA may update it in place. Without f64 in the graph, indices are only 32 bits wide."""
    graph, dtypes = Graph(case.graph), case.dtypes()
    jax.config.update("jax_enable_x64", "float64" in dtypes.values())
    arrays = {name: jnp.array(x.astype(jnp.dtype(dtypes[name]))) for name, x in case.values().items()}
    fixed = [arrays[name] for name in graph.inputs + graph.weights]
    state = [arrays[name] for name in graph.state]
    donated = range(len(fixed), len(graph.variables))
    call = jax.jit(graph.compiled("step", FUNCTIONS), donate_argnums=donated).lower(*fixed, *state).compile()

    def step() -> Any:
        results = jax.block_until_ready(call(*fixed, *state))
        state[:] = results[len(graph.outputs) :]
        return results

    results = zip(graph.results, step(), strict=True)
    return {name: np.array(x, np.float32 if x.dtype == jnp.bfloat16 else None) for name, x in results}, step
