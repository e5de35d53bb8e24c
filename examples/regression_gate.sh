#!/usr/bin/env bash
# Fails if a graph has become slower than its record, which the first run writes:
#   examples/regression_gate.sh RECORD.csv GRAPH [FLAG OF tjit bench]...
# Exits with 1 if a median has grown by more than $TOLERANCE percent (10), or with 3 if it has but the machine was too
# noisy to judge. $TJIT names another tjit.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
if (($# < 2)); then
  echo "usage: $0 RECORD.csv GRAPH [FLAG]..." >&2
  exit 2
fi
record=$1
shift

now=$("${TJIT:-$root/scripts/tjit}" bench "$@" --format csv)
if [[ ! -s $record ]]; then
  echo "$now" >"$record"
  echo "recorded in $record"
  exit
fi

# The columns before the median say which case a row is.
awk -F, -v tolerance="${TOLERANCE:-10}" '
  FNR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
  { name = $1; for (i = 2; i < column["median_ms"]; i++) name = name " " $i; median = $column["median_ms"] }
  NR == FNR { before[name] = median; next }
  !(name in before) { print "there is no record for " name >"/dev/stderr"; unknown = 1; next }
  {
    change = 100 * (median / before[name] - 1)
    printf "%-6s %s: %s ms, was %s ms (%+.1f%%)\n", (change > tolerance ? "SLOWER" : "ok"), name, median, before[name], change
    if (change > tolerance) { if ($column["noisy"] == "true") doubtful = 1; else slower = 1 }
  }
  END { exit slower ? 1 : unknown ? 2 : doubtful ? 3 : 0 }
' "$record" - <<<"$now"
