# shellcheck shell=sh
# A lab host's PID 1. It runs its arguments, and runs them again when they end.
# A shell reaps orphans while it waits, and takes next to no memory.
mkdir /run/lab
while :; do
  # Not in the background, where the program would start with SIGINT ignored.
  sh -c 'echo $$ >/run/lab/pid; exec "$@"' sh "$@" </dev/null
  status=$?
  echo $status >>/run/lab/exits
  echo "init: $1 ended with status $status" >&2
  sleep 0.25
  while [ -e /run/lab/hold ]; do sleep 0.1; done
done
