#!/bin/bash
# usage: scripts/rdma-vm [--device siw] guest-networks.sh MSGR
# What the command finds on real verbs under VLANs, bonds, network namespaces and RDMA cgroups.
set -euo pipefail
msgr=$1
device=${MSGR_VM_DEVICE:?this rearranges the network, so run it only through scripts/rdma-vm}0

fail() {
  printf '%s\n' "FAILED: $1" "$output" >&2
  exit 1
}
# run COMMAND...: keeps what it writes, whether or not it succeeds.
run() { output=$("$@" 2>&1) || true; }
says() { [[ $output == *"$1"* ]] || fail "it does not say '$1'"; }
omits() { [[ $output != *"$1"* ]] || fail "it says '$1'"; }

# pings IP: a server on that address answers over RDMA.
pings() {
  local server line
  exec {server}< <(exec "$msgr" serve --ms_type async+rdma --bind "v2:$1:6800" 2>&1)
  local process=$!
  read -r -u "$server" line
  output=$line$'\n'$("$msgr" ping --ms_type async+rdma --count 1 "v2:$1:6800" 2>&1) ||
    fail "no answer from $1"
  kill "$process"
  wait "$process" || true
  exec {server}<&-
}

# The veth gets eth0's index, which a GID names whatever the namespace.
in_container() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --net bash -ec '
    ip link add veth0 index "$0" type veth peer name veth1 index 99
    ip address add 198.51.100.2/24 dev veth0
    for link in lo veth0 veth1; do ip link set "$link" up; done
    exec "$@"' "$(</sys/class/net/eth0/ifindex)" "$@"
}

in_cgroup() (
  echo "$device $1" >/sys/fs/cgroup/limited/rdma.max
  echo $BASHPID >/sys/fs/cgroup/limited/cgroup.procs
  exec "${@:2}"
)

echo "== a container with only a veth"
run in_container "$msgr" devices
says "another network namespace"
omits 192.0.2.1
omits "on veth0"
run in_container "$msgr" ping --ms_type async+rdma --count 1 v2:198.51.100.2:6800
says "another network namespace"
omits 192.0.2.1

if [[ $device == rxe0 ]]; then
  echo "== an exhausted cgroup"
  mount -n -t cgroup2 none /sys/fs/cgroup
  echo +rdma >/sys/fs/cgroup/cgroup.subtree_control
  mkdir /sys/fs/cgroup/limited
  run in_cgroup "hca_handle=0" "$msgr" devices
  says "raise hca_handle"
  run in_cgroup "hca_handle=max hca_object=1" "$msgr" devices
  says "raise hca_object"
  exit
fi

echo "== a VLAN"
ip -batch - <<END
link add link eth0 name eth0.7 up type vlan id 7
address add 198.51.100.7/24 dev eth0.7
link add other up type dummy
address add 203.0.113.1/24 dev other
END
run "$msgr" devices
says "192.0.2.1 on eth0: iWARP"
says "198.51.100.7 on eth0.7: iWARP"
omits 203.0.113.1
pings 198.51.100.7

echo "== a bond, and a VLAN on it"
ip -batch - <<END
link delete eth0.7
address flush dev eth0
link set eth0 down
link add bond0 type bond mode active-backup
link set eth0 master bond0
link set bond0 up
address add 192.0.2.1/24 dev bond0
link add link bond0 name bond0.8 up type vlan id 8
address add 198.51.100.8/24 dev bond0.8
END
run "$msgr" devices
says "192.0.2.1 on bond0: iWARP"
says "198.51.100.8 on bond0.8: iWARP"
pings 192.0.2.1
pings 198.51.100.8
