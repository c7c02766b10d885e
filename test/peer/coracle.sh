#!/usr/bin/env bash
# A Coracle lab behind the verbs of kubernetes.sh, in a network namespace with no route out.
#
#   coracle.sh up [NODES] | run CMD... | kill N | import FILE | stop-server | start-server | down
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
hub=bench-coracle
export PATH=$repository/bin:$repository/.tools/bin:$PATH KUBECONFIG=/run/$hub.kubeconfig

run() { nsenter --net=/run/netns/$hub "$@"; }

case ${1:-} in
  up)
    ip netns add $hub
    ip -n $hub link set lo up
    run coracle lab up --nodes "${2:-3}" --agent-config "$repository/test/e2e/testdata/agent.yaml"
    run coracle image import "$repository/.tools/images.tar" >/dev/null
    ;;
  run) "$@" ;;
  kill) run coracle lab kill "node$2" ;;
  import) run coracle image import "$2" ;;
  stop-server) run coracle lab kill server1 ;;
  start-server) run coracle lab start server1 ;;
  down)
    run coracle lab down
    ip netns del $hub
    ;;
  *) sed -n '2,4s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
