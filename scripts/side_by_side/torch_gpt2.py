"""GPT-2 under torch.compile, with a static cache. The token and its position stay on the device."""

import functools
import time
from pathlib import Path
from typing import Any

import torch
from case import Footing
from safetensors.torch import load_file
from timing import median_milliseconds
from torch import Tensor
from torch.nn import functional
from torch_gpu import captured, compile_statically, take_footing


class Gpt2:
    def __init__(self, weights: dict[str, Tensor], layers: int, heads: int, context: int) -> None:
        self.weights, self.heads, self.context = weights, heads, context
        self.embedding = weights["wte.weight"]
        shape = (1, heads, context, self.embedding.shape[1] // heads)
        self.caches = [[self.embedding.new_zeros(shape) for _ in ("keys", "values")] for _ in range(layers)]

    def linear(self, x: Tensor, name: str) -> Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def read(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Fills the caches at those positions, and gives the logits of the next token."""
        x = self.embedding[tokens] + self.weights["wpe.weight"][positions]
        visible = torch.arange(self.context, device=x.device) <= positions[:, None]
        for layer, (keys, values) in enumerate(self.caches):
            qkv = self.linear(self.norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            q, k, v = qkv.reshape(1, len(x), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            keys[:, :, positions], values[:, :, positions] = k, v
            mixed = functional.scaled_dot_product_attention(q, keys, values, visible)
            x = x + self.linear(mixed.transpose(1, 2).reshape(x.shape), f"h.{layer}.attn.c_proj")
            hidden = self.linear(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + self.linear(functional.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        return functional.linear(self.norm(x[-1:], "ln_f"), self.embedding)

    def decode(self, logits: Tensor, position: Tensor) -> None:
        logits.copy_(self.read(logits.argmax(1), position))
        position.copy_((position + 1).clamp(max=self.context - 1))


def generate(footing: Footing, file: Path, params: dict[str, int], prompt: list[int], tokens: int) -> dict[str, Any]:
    """The prompt is read eagerly, which spares a second compilation."""
    take_footing(footing)
    device = footing.device
    model = Gpt2(load_file(file, device), **params)
    logits = model.read(torch.tensor(prompt, device=device), torch.arange(len(prompt), device=device))
    position = torch.tensor([len(prompt)], device=device)
    step = captured(functools.partial(compile_statically(model.decode, footing), logits, position), device)
    position.item()
    first_token_at = time.time()
    for _ in range(tokens - 1):
        step()
    checked = logits[0].cpu().numpy().copy()
    return {"first_token_at": first_token_at, "logits": checked, "token_ms": median_milliseconds(step)}
