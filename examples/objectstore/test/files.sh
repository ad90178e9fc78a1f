#!/bin/bash
# files.sh OBJECTSTORE: put and get as a user meets them, mistakes and failing disks included.
set -euo pipefail
# shellcheck source=examples/objectstore/test/common.sh
source "$(dirname "$0")/common.sh"

# refused TEXT COMMAND...: the command fails, and says why.
refused() {
  local status=0
  "${@:2}" 2>client.log || status=$?
  if ((status != 1)) || ! grep -qF -- "$1" client.log; then
    fail "'${*:2}' ended with status $status, and should have failed with '$1'"
  fi
}

start_cluster --ms_standby_timeout=1h

echo "== any size comes back exactly, also in place of a longer object and file"
for size in $((17 * MiB + 5)) $((4 * MiB)) 4097 4096 1 0; do
  head -c $size /dev/urandom >"in.$size"
  put 'an object' "in.$size" 2>"put.$size.log"
  on_every_disk 'an object' "in.$size"
  get $((size % 3)) 'an object' out 2>"get.$size.log"
  cmp "in.$size" out
done
large=in.$((17 * MiB + 5))
for command in put get; do
  grep -q "^$command an object: $((8 * MiB)) bytes, 47%" "$command.${large#in.}.log" ||
    fail "$command shows no progress"
done

echo "== the primary forwards without a copy, and writes with O_DIRECT"
sent=$(status 0 cluster_sent_bytes)
((sent > 2 * 21 * MiB)) || fail "the replicas were sent only $sent bytes"
for network in public cluster; do
  copied=$(status 0 ${network}_copied_bytes)
  echo "the $network messenger copied $copied bytes, and $sent were forwarded"
  ((copied < MiB)) || fail "that is too many"
done
if dd if=in.4096 of=probe bs=4096 oflag=direct 2>/dev/null; then
  (($(status 0 direct_bytes) == 21 * MiB + 2 * 4096)) || fail "some pages missed O_DIRECT"
fi

echo "== cut sockets"
put_meets_a_cut() {
  put cut "$large" --ms_inject_socket_failures=50 --ms_initial_backoff=1ms 2>client.log ||
    fail "a cut ended the put"
  (($(status 0 reconnects) > 0))
}
await "a cut" put_meets_a_cut
on_every_disk cut "$large"

echo "== pipes, links, and a send queue that takes one piece at a time"
put --ms_send_queue_bytes 1 -- --piped <(cat "$large") 2>client.log
get 1 -- --piped /dev/stdout 2>client.log | cmp - "$large"
chmod 600 out
ln -s out link
get 2 -- --piped link 2>client.log
cmp out "$large"
[[ -L link && $(stat -c %a out) == 600 ]] || fail "get changed the link or the file's mode"

echo "== names stay inside the folder"
echo secret >secret
for name in ../../escaped "$work/escaped" a/b .. . '' "$(printf '%0256d' 0)"; do
  refused "an object's name" put "$name" in.1
done
refused "an object's name" get 1 ../../secret out
[[ ! -e escaped ]] || fail "a name escaped"
ln -s ../../secret osd.1/objects/planted
refused 'symbolic links' get 1 planted out

echo "== mistakes"
refused 'No such file' get 0 missing out
refused 'No such file' put object missing
refused 'Is a directory' put object .
refused 'put to the primary' "$objectstore" put "${public[1]}" object in.1
refused 'cluster address' "$objectstore" put "${cluster[1]}" object in.1
refused 'another process' "$objectstore" primary osd.3 osd.0 127.0.0.1:0
refused 'no option --size' put object in.1 --size=1
printf '[client]\nms public type = pigeon\n' >ceph.conf
refused 'ceph.conf:2' put object in.1 -c ceph.conf

echo "== a failed get or put leaves the old contents"
put small in.4097 2>client.log
put large "$large" 2>client.log
cp in.1 out
refused 'File too large' prlimit --fsize=$((5 * MiB)) "$objectstore" get "${public[0]}" large out
cmp in.1 out
[[ -z $(find . -name '.partial-*') ]] || fail "get left a partial file"
for n in 2 0; do
  prlimit --pid "${pid[n]}" --fsize=$((5 * MiB)):
  refused "osd.$n: cannot write" put small "$large"
  on_every_disk small in.4097
  prlimit --pid "${pid[n]}" --fsize=unlimited:
done

echo "== a get never mixes two versions"
mkfifo pipe
head -c $((21 * MiB)) /dev/zero >zeros
put changing zeros 2>put.log
refused 'was replaced' get 1 changing pipe &
reader=$!
exec {pipe}<pipe
head -c 1 <&"$pipe" >/dev/null # The get has its first piece, and cannot go on until we read it.
put changing zeros 2>put.log
cat <&"$pipe" >/dev/null
exec {pipe}<&-
wait $reader

echo "== a primary that crashed removes the uploads that it left"
! no_uploads || fail "the failed puts should have left some"
crash "${pid[0]}"
start_daemon 0 --ms_async_op_threads=1 # One worker writes to the replicas in their order.
await "the uploads to go" no_uploads

echo "== a replica that crashed between a commit and its reply"
put twice pipe 2>client.log &
writer=$!
exec {pipe}>pipe
cat "in.$((4 * MiB))" >&"$pipe"
await "the upload" compgen -G 'osd.1/uploads/*' >upload
put twice in.1 2>put.log # One object's updates keep their order, so that piece has been answered.
freeze 1
mv "$(<upload)" osd.1/objects/twice
exec {pipe}>&-
await "the commit" cmp -s "in.$((4 * MiB))" osd.2/objects/twice # So it was sent to osd.1 too.
crash "${pid[1]}"
start_daemon 1
wait $writer || fail "the repeated commit failed"
on_every_disk twice "in.$((4 * MiB))"

echo "== a commit that is no repeat needs its upload"
refused 'osd.1: the upload is gone' put twice pipe &
writer=$!
exec {pipe}>pipe
cat "in.$((4 * MiB))" >&"$pipe"
await "the upload" compgen -G 'osd.1/uploads/*' >upload
rm "$(<upload)"
exec {pipe}>&-
wait $writer
stop_cluster

echo "== a daemon that is down"
refused 'refused' get 0 twice out
