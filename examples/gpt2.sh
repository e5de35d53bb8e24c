#!/usr/bin/env bash
# Fetches GPT-2's weights (548 MB, once) and prints its logits and the five likeliest next tokens for a sentence.
# Arguments go to `tjit run`; for example, --input tokens=ids.npy gives it another sentence.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
weights=$root/graphs/models/gpt2.safetensors

if [[ ! -e $weights ]]; then
  curl --fail --location --create-dirs --continue-at - --output "$weights.part" \
    https://huggingface.co/openai-community/gpt2/resolve/main/model.safetensors
  mv "$weights.part" "$weights"
fi
"$root/scripts/tjit" run "$root/graphs/gpt2.toml" "$@"
