#!/usr/bin/env bash
# Runs the wave equation 500 steps at a time. The peak changes as the bump spreads and reflects, and the energy does not.
# Arguments go to every `tjit run`, such as --set n=1024.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
frames=$(mktemp -d)
trap 'rm -rf "$frames"' EXIT
wave=("$root/scripts/tjit" run "$root/graphs/wave.toml" "$@")

echo "# At the start"
"${wave[@]}" --routine measure --out "$frames/0"
for frame in 1 2 3; do
  echo "# After $((500 * frame)) steps"
  "${wave[@]}" --routine advance:500 --routine measure --input "$frames/$((frame - 1))" --out "$frames/$frame"
done
