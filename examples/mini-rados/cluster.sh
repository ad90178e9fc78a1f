#!/bin/bash
# Runs a throwaway Ceph cluster on loopback. Tests source this file for its functions.

# Put before a command, this ends it when the shell that started it ends, even by SIGKILL.
tied=(setpriv --pdeathsig KILL)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# await WHAT COMMAND...: repeats the command until it succeeds, for up to two minutes.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 0.05
  done
}

# bounded COMMAND...: Ceph's tools would wait for ever for a daemon that has died.
bounded() { "${tied[@]}" timeout --foreground 120 "${tied[@]}" "$@"; }

# listens PID NAME
listens() {
  [[ -e /proc/$1 ]] || fail "$2 has ended: $(tail -n 5 "$folder/$2.out")"
  [[ $(ss -Hltnp) == *"pid=$1,"* ]]
}

# Below the ports that the kernel hands out. An OSD finds free ones by itself.
free_port() {
  local port
  while port=$((10000 + RANDOM % 20000)) && [[ -n $(ss -Htan "sport = :$port") ]]; do :; done
  echo "$port"
}

# add_key NAME [--cap SERVICE CAPS]...: only before start_cluster.
add_key() { ceph-authtool "$folder/keyring" --gen-key --name "$@"; }

# prepare_cluster FOLDER: writes ceph.conf and the keyring.
prepare_cluster() {
  local program
  for program in ceph ceph-authtool ceph-mon ceph-osd monmaptool rados setpriv ss; do
    command -v $program >/dev/null ||
      fail "$program is missing; install ceph-mon, ceph-osd, ceph-common and iproute2"
  done
  folder=$(realpath -m -- "$1")
  # Ceph splits some paths at spaces and commas, and that of a Unix socket must be short.
  [[ $folder =~ ^[[:alnum:]/._+-]{1,90}$ ]] ||
    fail "the folder's path may have up to 90 letters, digits and /._+-, unlike $folder"
  mkdir -p "$folder"
  [[ -z $(ls -A "$folder") ]] || fail "$folder is not empty"

  fsid=$(</proc/sys/kernel/random/uuid) monitor=v2:127.0.0.1:$(free_port)
  unset CEPH_ARGS CEPH_KEYRING
  export CEPH_CONF=$folder/ceph.conf
  cat >"$CEPH_CONF" <<END
[global]
fsid = $fsid
mon_host = $monitor
keyring = $folder/keyring
run_dir = $folder
crash_dir = $folder
log_file = $folder/\$name.log
osd_pool_default_size = 1

[mon]
mon_data = $folder/mon
mon_cluster_log_file = $folder/cluster.log
mon_data_avail_crit = 0
paxos_propose_interval = 0.05

[osd.0]
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
osd_data = $folder/osd
osd_objectstore = memstore
# memstore saves its objects only at an orderly exit.
osd_fast_shutdown = false
END
  ceph-authtool --create-keyring "$folder/keyring" >/dev/null
  add_key mon. --cap mon 'allow *'
  add_key client.admin --cap mon 'allow *' --cap osd 'allow *'
  add_key osd.0 --cap mon 'allow profile osd' --cap osd 'allow *'
  add_key osd.9 --cap mon 'allow profile osd'
}

# start_osd [OPTION...]
start_osd() {
  "${tied[@]}" ceph-osd -i 0 -f "$@" &>>"$folder/osd.0.out" &
  osd_pid=$!
  await "osd.0 to listen" listens "$osd_pid" osd.0
}

# start_cluster [OSD_OPTION...]: returns once the pool `data` takes writes.
# shellcheck disable=SC2120 # Only the tests give options.
start_cluster() {
  monmaptool --create --fsid "$fsid" --addv a "[$monitor]" "$folder/monmap" >/dev/null
  bounded ceph-mon -i a --mkfs --monmap "$folder/monmap"
  "${tied[@]}" ceph-mon -i a -f &>"$folder/mon.a.out" &
  mon_pid=$!
  await "the monitor to listen" listens "$mon_pid" mon.a

  local uuid
  uuid=$(</proc/sys/kernel/random/uuid)
  bounded ceph osd new "$uuid" 0 >/dev/null
  mkdir "$folder/osd"
  bounded ceph-osd -i 0 --mkfs --osd-uuid "$uuid" &>"$folder/osd.0.out" ||
    fail "cannot make osd.0: $(<"$folder/osd.0.out")"
  start_osd "$@"
  bounded ceph osd new "$(</proc/sys/kernel/random/uuid)" 9 >/dev/null # For mini-osd.
  bounded ceph osd pool create data 8 2>&1
  bounded rados -p data create ready
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  set -euo pipefail
  [[ $# == 1 && $1 != -* ]] || fail "usage: cluster.sh FOLDER, which must be new or empty"
  prepare_cluster "$1"
  start_cluster
  echo "The cluster is up; use -c $CEPH_CONF. Ctrl-C ends it."
  wait "$mon_pid"
fi
