#!/bin/bash
# with-own-network.sh operations.sh OBJECTSTORE MSGR: what an operator does over the years, under
# load. Three daemons have a host each, and know each other only by name. No put may fail unless the
# primary is down, no acknowledged one may be lost, and memory must end where it began.
set -euo pipefail
[[ -n ${IN_OWN_NETWORK:-} ]] || ! echo "run this through with-own-network.sh" >&2
msgr=$(realpath "${2:?give the path of msgr}")
# shellcheck source=examples/objectstore/test/common.sh
source "$(dirname "$0")/common.sh"

readonly names=(osd.0 osd.1 osd.2 client.admin) sizes=(4096 300001 $((5 * MiB)))
readonly most_growth=$((${MEMORY_FACTOR:-1} * 4 * MiB))
declare -a host_ip=(192.0.2.10 192.0.2.11 192.0.2.12) memory_at_start

on_host() { nsenter "--net=/run/netns/node$1" "${@:2}"; }
# In place, since a client that met an empty file would fail. Its length stays the same.
write_hosts() { for n in 0 1 2; do echo "${host_ip[n]} node$n"; done 1<>/etc/hosts; }

make_hosts() {
  local n
  mount -t tmpfs tmpfs /run
  ip link add switch up type bridge
  ip address add 192.0.2.1/24 dev switch
  for n in 0 1 2; do
    ip netns add "node$n"
    ip link add "port$n" up master switch type veth peer name eth0 netns "node$n"
    printf '%s\n' 'link set lo up' 'link set eth0 up' "address add ${host_ip[n]}/24 dev eth0" |
      on_host $n ip -batch -
  done
  write_hosts
}

start() {
  local role=replica peers=(0.0.0.0:6900)
  (($1 > 0)) || role=primary peers=(node1:6900 node2:6900)
  : >"osd.$1.out"
  nsenter "--net=/run/netns/node$1" "$objectstore" $role "osd.$1" "osd.$1" 0.0.0.0:6800 "${peers[@]}" \
    -c ceph.conf >>"osd.$1.out" 2>>"osd.$1.log" &
  pid[$1]=$!
  await "osd.$1 to start" listens_or_died "$1"
  [[ -n $(said "$1" public) ]] || fail "osd.$1 did not start"
}

drain() {
  kill -TERM "${pid[$1]}"
  wait "${pid[$1]}" || fail "osd.$1 did not end in good order"
}

admin() { "$msgr" admin "osd.$1.asok" "${@:2}"; }
has_more_puts() { [[ ! -e writer-failed ]] || fail "a put failed" && at_least "$1" acknowledged; }
await_more_puts() { await "puts to go on" has_more_puts $(($(acknowledged) + 6)); }
client() { "$objectstore" "$@" -c ceph.conf; }

# write_until_stopped SIZE: a few objects are written again and again, each time with new contents.
write_until_stopped() {
  local count=0 name
  trap '[[ -e stop ]] || touch writer-failed' EXIT
  while [[ ! -e stop ]] && ((count < 100000)); do
    name=$1.$((count++ % 8))
    head -c "$1" /dev/urandom >"in/$name"
    until client put node0:6800 "$name" "in/$name" 2>"writer.$1.log"; do
      [[ -e primary-restarts ]]
      sleep 0.02
    done
    on_every_disk "$name" "in/$name"
    echo "$name" >>acknowledged
  done
}

start_load() {
  rm -f stop
  writers=()
  for size in "${sizes[@]}"; do
    write_until_stopped "$size" &
    writers+=($!)
  done
  await_more_puts
}

stop_load() {
  touch stop
  for writer in "${writers[@]}"; do
    wait "$writer" || fail "a put failed, or is not on every disk"
  done
}

memory() { echo $(($(awk '/^RssAnon/ { print $2 }' "/proc/${pid[$1]}/status") * 1024)); }
memory_is_back() { (($(memory "$1") < memory_at_start[$1] + most_growth)); }
check_memory() {
  local n
  for n in 0 1 2; do
    await "osd.$n to give its memory back" memory_is_back $n
    echo "osd.$n began with $((memory_at_start[n] / 1024)) KiB, and has $(($(memory $n) / 1024))"
  done
}

# on_every_keyring FLAG: one step of a rotation, with puts between one host and the next.
on_every_keyring() {
  local host name
  for host in "${names[@]}"; do
    for name in "${names[@]}"; do
      if [[ $1 == --import ]]; then
        "$msgr" keygen "$name" --keyring "$host.keyring" --import "$name.key"
      else
        "$msgr" keygen "$name" --keyring "$host.keyring" "$1"
      fi >/dev/null
    done
    await_more_puts
  done
}

export ASAN_OPTIONS=${ASAN_OPTIONS:-}:quarantine_size_mb=16
make_hosts
cat >ceph.conf <<END
[global]
keyring = $work/\$name.keyring
ms async op threads = 2
ms max backoff = 0.2
[osd]
ms admin socket = $work/\$name.asok
END
for name in "${names[@]}"; do "$msgr" keygen "$name" --keyring old.keyring >/dev/null; done
for name in "${names[@]}"; do cp -p old.keyring "$name.keyring"; done
for n in 1 2 0; do start $n; done
client put node0:6800 first ceph.conf 2>first.log
for n in 0 1 2; do memory_at_start[n]=$(memory $n); done
mkdir in
cp ceph.conf in/first
touch acknowledged
start_load

echo "== limits change, by command and from the file"
admin 0 set objectstore_request_bytes 1M >/dev/null
for n in 0 1 2; do admin $n set ms_heartbeat_timeout 20 >/dev/null; done
await_more_puts
printf '%s\n' 'objectstore request bytes = 16M' 'ms send queue bytes = 12M' >>ceph.conf
for n in 0 1 2; do
  kill -HUP "${pid[n]}"
  await "osd.$n to reload" grep -q reloaded "osd.$n.out"
  [[ $(admin $n get ms_send_queue_bytes) == *12M* ]] || fail "osd.$n has the old limit"
done
! admin 0 set ms_type async+rdma 2>refusal || fail "the stack changed without a restart"
grep -q restart refusal
await_more_puts

echo "== every key is rotated"
for name in "${names[@]}"; do
  "$msgr" keygen "$name" --keyring osd.0.keyring --rotate >/dev/null
  (umask 077 && "$msgr" keygen "$name" --keyring osd.0.keyring --export >"$name.key")
done
on_every_keyring --import
on_every_keyring --switch
on_every_keyring --retire
! client get node1:6800 first out --keyring old.keyring 2>refusal || fail "a retired key still works"
[[ $(admin 0 status) == *' reconnects=0 replica_restarts=0 '* ]] || fail "a session was disturbed"

echo "== osd.2 moves to another IP address"
drain 2
printf '%s\n' "address del ${host_ip[2]}/24 dev eth0" 'address add 192.0.2.22/24 dev eth0' |
  on_host 2 ip -batch -
host_ip[2]=192.0.2.22
write_hosts
start 2
await_more_puts
[[ $(admin 0 connections --json) == *192.0.2.22:6900* ]] || fail "the primary is not at the new address"

echo "== each daemon is drained and restarted"
for n in 1 2; do
  drain $n
  start $n
  await_more_puts
done
[[ $(admin 0 status) == *' replica_restarts=3 '* ]] || fail "the primary did not see each restart"
stop_load
check_memory # Now, since the primary has lived through everything.
start_load
touch primary-restarts
drain 0
start 0
await_more_puts
stop_load
check_memory
! grep 'run out of time' osd.?.log || fail "a drain cut something off"

echo "== after $(acknowledged) puts, every daemon has the last of each object"
for n in 0 1 2; do
  for file in in/*; do
    client get "node$n:6800" "${file#in/}" out 2>get.log
    cmp "$file" out
  done
done
stop_cluster
