#!/usr/bin/env bash
# Times one step of the wave equation at several sizes, on one core and on all, as a Markdown table.
# Arguments go to `tjit bench`, such as --backend=cuda to add a GPU, or --format=csv. $TJIT names another tjit.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..

"${TJIT:-$root/scripts/tjit}" bench "$root/graphs/wave.toml" --routine advance \
  --backend sync,omp --sweep n=64,256,1024 --format markdown "$@"
