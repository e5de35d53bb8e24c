#!/usr/bin/env bash
# Trains the digits network in two sittings with a checkpoint between them, scores it, and trains it again on two
# replicas. Arguments go to every `tjit run`, such as --backend=sync.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
checkpoint=$(mktemp -d)
trap 'rm -rf "$checkpoint"' EXIT
digits=("$root/scripts/tjit" run "$root/graphs/digits.toml" "$@")

echo "# The first 100 steps, with the loss every 20"
"${digits[@]}" --routine train:100 --log-every 20 --out "$checkpoint"
echo "# 300 more, from the checkpoint"
"${digits[@]}" --routine train:300 --input "$checkpoint" --out "$checkpoint"
echo "# Accuracy on the held-out images"
"${digits[@]}" --routine eval --input "$checkpoint"
echo "# All of that at once, with half of each batch on each of two replicas"
"${digits[@]}" --replicas 2
