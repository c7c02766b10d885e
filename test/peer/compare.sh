#!/usr/bin/env bash
# Runs the portable end-to-end scripts on Kubernetes and then on Coracle, and
# diffs what they record. Fails if a script fails on either, or if they differ.
#
#   compare.sh [SCRIPT_PATTERN]
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
export PEER_TOLERATION=300 # the default, which shows in pods; the benchmark shortens it
results=$PWD/.tools/compare
rm -rf "$results"
mkdir -p "$results"/{kubernetes,coracle}
go test -c -o "$results/e2e.test" ./test/e2e || exit

run_on() (
  driver=$PWD/test/peer/$1.sh
  trap '"$driver" down' EXIT
  echo "Running the scripts on $1"
  "$driver" up && cd test/e2e &&
    "$driver" run "$results/e2e.test" -external -transcripts "$results/$1" -test.run "Scripts/$2"
)

status=0
run_on kubernetes "${1:-}" || status=1
run_on coracle "${1:-}" || status=1
if diff --unified --recursive --show-function-line='^\$ ' "$results/kubernetes" "$results/coracle"; then
  echo "The output of all $(cat "$results"/coracle/* | grep -c '^\$ ') recorded commands is the same."
else
  status=1
fi
exit $status
