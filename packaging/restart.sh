#!/bin/sh
# Has a machine that is in a cluster run the programs that were just installed. No container is touched.
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
# One at a time, so that the node is silent only for the agent's own restart.
for unit in coracle-server coracle-agent; do
  if systemctl --quiet is-enabled $unit || systemctl --quiet is-active $unit; then
    systemctl restart $unit || echo "$unit did not start; journalctl -u $unit says why" >&2
  fi
done
