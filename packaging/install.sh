#!/bin/sh
# install.sh [PROGRAMS] installs Coracle in $PREFIX, by default /usr/local. Run it again to upgrade.
set -eu
here=$(dirname "$0")
programs=${1:-$here/bin}
to=${DESTDIR:-}${PREFIX:-/usr/local}
mkdir -p "$to/bin" "$to/lib/systemd/system" || { echo "run this with sudo, or set PREFIX" >&2; exit 1; }
for program in coracle coracle-server coracle-agent; do
  # By a rename, so that a program that starts meanwhile is whole.
  install -m 755 "$programs/$program" "$to/bin/$program.new"
  mv -f "$to/bin/$program.new" "$to/bin/$program"
done
install -m 644 "$here"/systemd/*.service "$to/lib/systemd/system"
echo "Coracle is installed in $to."
case ${to%/} in
  /usr | /usr/local) sh "$here/restart.sh" ;;
  *) [ -n "${DESTDIR:-}" ] || echo "systemd does not look there, so coracle init and join will not work; a lab will." ;;
esac
