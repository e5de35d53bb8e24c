#!/usr/bin/env bash
# Prints what a language model writes after a prompt: examples/generate.sh smollm2 "What is gravity?"
# The first run installs the tokenizers package under build/ and fetches the model. --help lists the options.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/../scripts/common.sh"

use_python generate huggingface_hub numpy tokenizers==0.23.3
exec python "$root/examples/generate.py" "$@"
