#!/usr/bin/env bash
# The proof on virtual machines: run.sh [STEP...]. With no steps it runs them all, on new machines.
# Named steps use the machines that are up. A failure leaves them up, and the step "down" removes them.
set -Eeuo pipefail
cd "$(dirname "$0")/../.."
PATH=$PWD/test/vm:$PWD/.tools/bin:$PATH

all_steps=(down package boot install init refusals join idle_memory twenty_pods main_job check limits nfs
  power_off suspend shutdown reboot upgrade clock rebuild reset make_install down lab vagrant_up vagrant_chaos vagrant_rebuild down)

# shellcheck source=test/vm/helpers.sh
source test/vm/helpers.sh
for file in test/vm/steps/*.sh; do
  # shellcheck source=/dev/null
  source "$file"
done

(($#)) || set -- "${all_steps[@]}"
for step; do
  [[ " ${all_steps[*]} " == *" $step "* ]] || { echo "there is no step $step; they are: ${all_steps[*]}" >&2 && exit 2; }
done

trap '((BASH_SUBSHELL)) || fail "$BASH_COMMAND, at line $LINENO of ${BASH_SOURCE[0]}, from line ${BASH_LINENO[0]} of ${BASH_SOURCE[1]:-}"' ERR
for step; do
  echo "=== $step"
  began=$SECONDS
  "step_$step"
  echo "--- $step passed in $((SECONDS - began)) s"
done
