"""Prints what a language model writes after a prompt. Other options go to `tjit run`, such as --backend=sync."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Model:
    repository: str
    graph: str
    weights_name: str
    longest_context: int
    template: str = "{}"


CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)
MODELS = {
    "gpt2": Model("openai-community/gpt2", "gpt2_generate.toml", "gpt", 1024),
    "smollm2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "llama_generate.toml", "llama", 8192, CHAT),
}


def print_tokens(command: list[str], tokenizer: Tokenizer) -> int:
    """Prints the text as it comes, from the log's lines of STEP,TOKEN. Returns tjit's exit status."""
    decoder = DecodeStream(skip_special_tokens=True)
    with subprocess.Popen([*command, "--log-every=1"], stdout=subprocess.PIPE, text=True) as tjit:
        for line in tjit.stdout or ():
            step, _, token = line.strip().partition(",")
            if step.isdigit() and token.isdigit():
                print(decoder.step(tokenizer, int(token)) or "", end="", flush=True)
    print()
    return tjit.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="examples/generate.sh", description=__doc__, allow_abbrev=False)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=64, help="the most to write; by default %(default)s")
    parser.add_argument("--top-k", type=int, default=1, help="draw from this many likeliest tokens; 1 is greedy")
    parser.add_argument("--temperature", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    arguments, others = parser.parse_known_args()

    model = MODELS[arguments.model]
    tokenizer = Tokenizer.from_file(hf_hub_download(model.repository, "tokenizer.json"))
    prompt = tokenizer.encode(model.template.format(arguments.prompt)).ids
    if not 0 < len(prompt) < model.longest_context:
        parser.error(f"the prompt has {len(prompt)} tokens, and may have 1 to {model.longest_context - 1}")
    # Rounded up, so that prompts of about the same length share their decoding kernels.
    context = min(-(-(len(prompt) + arguments.tokens) // 128) * 128, model.longest_context)
    weights = hf_hub_download(model.repository, "model.safetensors")

    with tempfile.NamedTemporaryFile(suffix=".npy") as prompt_file:
        np.save(prompt_file.name, prompt)
        command = [str(ROOT / "scripts/tjit"), "run", str(ROOT / "graphs" / model.graph)]
        command += [f"--input={model.weights_name}={weights}", f"--input=prompt={prompt_file.name}"]
        command += [f"--input=temperature={arguments.temperature}", f"--input=seed={arguments.seed}"]
        command += [
            f"--set=context={context}",
            f"--set=new_tokens={arguments.tokens}",
            f"--set=top_k={arguments.top_k}",
        ]
        return print_tokens(command + others, tokenizer)


if __name__ == "__main__":
    sys.exit(main())
