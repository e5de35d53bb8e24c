#!/usr/bin/env bash
# Solves Poisson's equation on finer and finer grids. `until` ends each solve, after iterations that grow with the side.
# Arguments go to every `tjit run`, such as --set tolerance=1e-4.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..

for side in 64 128 256; do
  echo "# $side x $side"
  "$root/scripts/tjit" run "$root/graphs/conjugate_gradient.toml" --set n=$side "$@"
done
