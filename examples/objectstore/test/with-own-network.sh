#!/bin/bash
# with-own-network.sh COMMAND...: runs it in namespaces that any user may make. Only loopback is up
# there, and names come only from an empty /etc/hosts, which the command may write.
set -euo pipefail

if [[ -z ${IN_OWN_NETWORK:-} ]]; then
  IN_OWN_NETWORK=1 exec unshare --map-root-user --net --mount "$0" "$@"
fi
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
echo 'hosts: files' >"$files/nsswitch.conf"
echo 'multi on' >"$files/host.conf"
: >"$files/hosts"
for name in nsswitch.conf host.conf hosts; do
  mount --bind "$files/$name" "/etc/$name"
done
ip link set lo up
"$@"
