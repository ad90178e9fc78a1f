#!/bin/bash
# faults.sh OBJECTSTORE: freezes, kills and restarts replicas under load. Memory must stay bounded,
# every put must succeed, and what it wrote must be on every disk.
set -euo pipefail
# shellcheck source=examples/objectstore/test/common.sh
source "$(dirname "$0")/common.sh"

# The primary's throttle is 32 MiB, and the flood offers it 16 MiB from each client.
readonly flood_clients=12 most_growth=$((${MEMORY_FACTOR:-1} * 112 * MiB))
readonly sizes=(4096 70001 $((MiB)) $((4 * MiB)))

peak_memory() { echo $(($(awk '/^VmHWM/ { print $2 }' "/proc/${pid[0]}/status") * 1024)); }
await_more_puts() { await "puts to go on" at_least $(($(acknowledged) + 8)) acknowledged; }

# write_until_stopped SIZE: each object has contents of its own, and is checked when acknowledged.
write_until_stopped() {
  local count
  for ((count = 0; count < 1000; ++count)); do
    [[ ! -e stop ]] || return 0
    head -c "$1" /dev/urandom >"in/$1.$count"
    put "$1.$count" "in/$1.$count" --ms_async_op_threads=1 2>"writer.$1.log"
    on_every_disk "$1.$count" "in/$1.$count"
    echo "$1.$count" >>acknowledged
  done
}

# AddressSanitizer would hold on to 256 MiB of freed memory.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:quarantine_size_mb=16
start_cluster --ms_async_op_threads=2 --ms_max_backoff=0.2 --ms_standby_timeout=0.5
memory_at_start=$(peak_memory)
mkdir in
touch acknowledged
writers=()
for size in "${sizes[@]}"; do
  write_until_stopped "$size" &
  writers+=($!)
done
await_more_puts

echo "== a replica freezes, and more clients come"
freeze 2
before=$(acknowledged)
truncate -s $((64 * MiB)) flood
flood=()
for ((client = 0; client < flood_clients; ++client)); do
  "$objectstore" put "${public[0]}" "flood.$client" flood --ms_async_op_threads=1 2>flood.log &
  flood+=($!)
done
# The throttle has room for the pieces of two clients.
await "the throttle to stop the clients" at_least $((flood_clients - 2)) status 0 throttled_clients
growth=$(($(peak_memory) - memory_at_start))
echo "the primary grew by $((growth / MiB)) MiB"
((growth < most_growth)) || fail "that is too much"
(($(acknowledged) <= before + ${#writers[@]})) || fail "puts were acknowledged without the replica"
crash "${flood[@]}"

echo "== it is killed and restarted"
crash "${pid[2]}"
start_daemon 2
await_more_puts

echo "== a short freeze, and kills in the middle of work"
kill -STOP "${pid[1]}"
sleep 0.2
kill -CONT "${pid[1]}"
for n in 1 2 1; do
  await_more_puts
  crash "${pid[n]}"
  start_daemon $n
done
await_more_puts
touch stop
for writer in "${writers[@]}"; do
  wait "$writer" || fail "a put failed"
done
(($(status 0 replica_restarts) == 4)) || fail "the primary did not see each restart"
await "the killed clients' uploads to go" no_uploads
[[ -z $(find osd.?/objects -name 'flood.*') ]] || fail "an unfinished put became an object"

echo "== all $(acknowledged) acknowledged objects are on every disk"
stop_cluster
for n in 0 1 2; do
  diff -r in "osd.$n/objects" || fail "osd.$n differs"
done
