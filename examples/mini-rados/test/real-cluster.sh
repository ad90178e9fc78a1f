#!/bin/bash
# real-cluster.sh MINI_RADOS MINI_OSD MSGR: these programs against Ceph's own daemons and tools. The
# steps share one cluster, which takes longer to start than most of them take to run.
set -euo pipefail
mini_rados=$(realpath "${1:?give the path of mini-rados}")
mini_osd=$(realpath "${2:?give the path of mini-osd}")
msgr=$(realpath "${3:?give the path of msgr}")
# shellcheck source=examples/mini-rados/cluster.sh
source "$(dirname "$0")/../cluster.sh"
readonly MiB=$((1 << 20))

clean_up() {
  local status=$? job
  for job in $(jobs -p); do
    kill -KILL "$job" || true
  done
  wait
  ((status == 0)) || tail -n 8 "$work"/*.out "$work"/*.err >&3
  rm -rf "$work"
}
work=$(mktemp -d)
trap 'clean_up 3>&2 2>/dev/null' EXIT

# The last --timeout wins.
mini() { bounded "$mini_rados" -c "$CEPH_CONF" --timeout 100 "$@"; }
# spawn OUTPUT ARGUMENT...: mini-rados in the background. `mini &` would tie it to a subshell.
spawn() {
  : >"$1"
  "${tied[@]}" "$mini_rados" -c "$CEPH_CONF" --timeout 100 --verbose "${@:2}" &>"$1" &
}
osd_option() { bounded ceph daemon "$folder/ceph-osd.0.asok" config set "$@" >/dev/null; }

# random_file FILE SIZE
random_file() { head -c "$2" /dev/urandom >"$1"; }

# rados_has OBJECT FILE
rados_has() {
  bounded rados -p data get "$1" by-rados
  cmp by-rados "$2" || fail "rados does not find $2 in the object $1"
}

# refused PATTERN COMMAND...
refused() {
  local status=0
  "${@:2}" &>refused.err || status=$?
  ((status > 0 && status < 124)) || fail "status $status from: ${*:2}"
  grep -qE -- "$1" refused.err || fail "no '$1' from ${*:2}, but: $(<refused.err)"
  tail -n 1 refused.err
}

# in_mode MODE ARGUMENT...: runs mini-rados, and finds the mode of its request in the OSD's own log.
in_mode() {
  local client
  mini "${@:2}" --ms_client_mode="$1" --verbose 2>mode.err
  client=$(grep -om 1 'client\.[0-9]*' mode.err)
  await "the OSD's log" grep -aq "<== $client .* osd_op(" osd.0.log
  grep -aq "<== $client .* osd_op(.* ($1 " osd.0.log || fail "$client did not use $1 mode"
}

both_ways_in_both_modes() {
  local size mode
  for size in "${sizes[@]}"; do
    bounded rados -p data put "theirs-$size" "$size" -b $((64 * MiB))
    for mode in crc secure; do
      in_mode $mode put data "ours-$mode" "$size"
      rados_has "ours-$mode" "$size"
      in_mode $mode get data "theirs-$size" got
      cmp got "$size"
    done
    [[ $(mini stat data "theirs-$size") == "size $size, modified 2"* ]] || fail "stat of $size"
  done
  bounded rados -p data rm "theirs-$((64 * MiB))" ours-crc ours-secure
}

names_and_files() {
  local name
  for name in 'a "quoted" \ name' "it's größer 物 🐙" $'a/b\tc\n' '-dash'; do
    mini put -- data "$name" <./4097
    bounded rados -p data get -- "$name" by-rados
    cmp by-rados 4097
    mini get -- data "$name" - | cmp - 4097
  done
  refused UTF-8 mini put data $'\xff' 1
  refused 'cannot be empty' mini put data '' 1
  refused 'cannot open absent: No such file' mini put data x absent
  refused 'cannot read .*Is a directory' mini put data x .
  refused 'cannot write /dev/full' mini get data theirs-1 /dev/full

  echo precious >kept
  chmod 600 kept
  ln -s kept link
  refused "no object 'absent' in pool 'data'" mini get data absent kept
  refused 'cannot write kept' bounded prlimit --fsize=4096 "$mini_rados" -c "$CEPH_CONF" \
    get data theirs-4097 kept
  [[ $(<kept) == precious && -z $(find . -name '.mini-rados*') ]] || fail "a failed get did harm"
  mini get data theirs-4097 link
  cmp kept 4097
  [[ -L link && $(stat -c %a kept) == 600 ]] || fail "get changed a link or a mode"
}

# Every client's first tid is 1, and two of nine objects must share one of the eight groups. If the
# clients shared a gid too, the OSD would take one write for a repeat of the other, and drop it.
clients_at_once() {
  local n clients=()
  for n in {1..9}; do
    echo "from client $n" >"note-$n"
    spawn "client-$n.err" put data "note-$n" "note-$n"
    clients+=($!)
  done
  for n in {1..9}; do
    wait "${clients[n - 1]}"
    rados_has "note-$n" "note-$n"
  done
}

refusals() {
  ceph-authtool --create-keyring wrong --gen-key --name client.admin >/dev/null
  refused 'client\.admin.*key|key.*client\.admin' mini stat data ready --keyring=wrong
  refused 'mon caps' mini stat data ready --name client.blind
  refused 'osd caps of client.capless .* read' mini stat data ready --name client.capless
  refused 'osd caps of client.reader .* write' mini put data x 1 --name client.reader
  mini get data theirs-1 --name=client.reader | cmp - 1
  refused "no pool 'absent'" mini put absent x 1
  refused "no object 'absent'" mini stat data absent
  bounded ceph osd pool create coded 1 1 erasure
  refused 'erasure-coded' mini put coded x 1
  refused 'too large for osd.0.*osd_max_write_size' mini put data x <(head -c 66M /dev/zero)
  refused 'too large.*ms_max_message_bytes' mini put data x /dev/zero --ms_max_message_bytes=1M
}

ceph_tell() {
  local mode daemon
  : >osd.9.out
  "${tied[@]}" "$mini_osd" -c "$CEPH_CONF" osd.9 127.0.0.1 --ms_service_mode='crc secure' \
    &>osd.9.out &
  daemon=$!
  await "osd.9 to listen" listens $daemon osd.9
  await "osd.9 to be up" grep -q 'is up' osd.9.out
  for mode in crc secure; do
    [[ $(bounded ceph tell osd.9 version --ms_client_mode=$mode) == *'mini-osd on msgr'* ]] ||
      fail "no version in $mode mode"
    grep -qx "client.admin asked for 'version' in $mode mode: 0" osd.9.out || fail "not $mode mode"
  done
  refused EACCES bounded ceph tell osd.9 version --name client.capless
  refused EACCES bounded ceph tell osd.9 version --name client.reader
  grep -q '^client.reader asked .*: -13$' osd.9.out || fail "the refusal was not osd.9's"
  if ss -Hltnp | grep -E "pid=($mon_pid|$osd_pid|$daemon)," | grep -v ' 127\.0\.0\.1:'; then
    fail "a daemon listens beyond loopback"
  fi
  kill $daemon
  wait $daemon || true
}

the_command() {
  local osd mode server address
  osd=$(bounded ceph osd dump | grep '^osd\.0 ' | grep -o 'v2:[^],]*' | head -n 1)
  local ping=(bounded "$msgr" ping -c "$CEPH_CONF" --name client.admin --timeout 100 --count 2)
  for mode in crc secure; do
    [[ $("${ping[@]}" "$osd" --ms_client_mode=$mode) == *"osd.0 at"*"$mode mode"*'reply 2'* ]] ||
      fail "no ping in $mode mode"
  done
  refused '/NONCE' "${ping[@]}" "${osd%/*}"
  refused 'set mon_host' bounded "$msgr" ping "$osd" --keyring "$folder/keyring"
  ! grep -a 'unrecognized auth mode' ./*.log || fail "Ceph was offered psk"

  : >serve.out
  "${tied[@]}" "$msgr" serve -c "$CEPH_CONF" --entity osd.9 --auth_service_required=cephx \
    --bind 127.0.0.1:0 &>serve.out &
  server=$!
  await "msgr serve" grep -q 'listening on' serve.out
  address=$(sed -n 's/listening on //p' serve.out)
  [[ $("${ping[@]}" "$address") == *'osd.9 says'* ]] || fail "msgr serve took no ticket"
  kill $server
  wait $server
}

retried() { grep -q 'trying again' "$1"; }

socket_failures() {
  local mode round
  local -x MSGR_MS_INITIAL_BACKOFF=0.01 MSGR_MS_MAX_BACKOFF=0.05 # Handshakes are hit too.
  osd_option ms_inject_socket_failures 60
  for mode in crc secure; do
    : >put.err 2>get.err
    # Chance decides, so go on until both directions have been hit.
    round=0
    until retried put.err && retried get.err; do
      ((++round < 500)) || fail "no failure was injected"
      random_file "shaken-$mode" $((100000 + round))
      mini put data "shaken-$mode" "shaken-$mode" --ms_client_mode=$mode --verbose 2>>put.err
      mini get data "shaken-$mode" --ms_client_mode=$mode --verbose 2>>get.err | cmp - "shaken-$mode"
    done
  done
  # The rate is for each read and write of a socket, and a large object needs many.
  osd_option ms_inject_socket_failures 1000
  mini put data shaken $((64 * MiB))
  mini get data shaken | cmp - $((64 * MiB))
  osd_option ms_inject_socket_failures 0
  grep -aq 'injecting socket failure' osd.0.log || fail "Ceph injected nothing"
  rados_has shaken-crc shaken-crc
  rados_has shaken-secure shaken-secure
  rados_has shaken $((64 * MiB))
  bounded rados -p data rm shaken
}

silent_osd() {
  local writer
  osd_option ms_blackhole_client true
  spawn silent.err put data unheard 4097
  writer=$!
  refused 'timed out: osd.0 .* does not answer' short_of_time stat data ready
  await "the same request again" awk '/sending tid 1 / { n++ } END { exit n < 2 }' silent.err
  osd_option ms_blackhole_client false
  wait $writer
  rados_has unheard 4097
}

# short_of_time ARGUMENT...: on a loaded machine even the monitor may need longer, so start over then.
short_of_time() {
  local seconds status
  for seconds in 1 4 16; do
    status=0
    mini --timeout $seconds "$@" 2>short.err || status=$?
    ! grep -q 'timed out: .*\(osd\.0\|OSD\)' short.err || break
  done
  cat short.err
  return $status
}

osd_restart() {
  local writer reader
  kill "$osd_pid"
  wait "$osd_pid"
  spawn writer.err put data restarted $((4 * MiB + 1))
  writer=$!
  spawn reader.err get data theirs-4097 survivor
  reader=$!
  refused 'timed out: every OSD .* is down' short_of_time stat data ready
  await "the writer to miss the OSD" retried writer.err
  await "the reader to miss the OSD" retried reader.err
  start_osd
  wait $writer
  wait $reader
  cmp survivor 4097
  rados_has restarted $((4 * MiB + 1))
}

dead_daemons() {
  kill -KILL "$osd_pid"
  wait "$osd_pid" 2>/dev/null || true
  refused 'timed out: osd.0 .*refused' short_of_time stat data ready
  kill -KILL "$mon_pid"
  wait "$mon_pid" 2>/dev/null || true
  refused "monitor.*${monitor#v2:}" mini stat data ready --timeout 1
}

prepare_cluster "$work"
cd "$work"
add_key client.reader --cap mon 'allow r' --cap osd 'allow r'
add_key client.capless --cap mon 'allow r'
add_key client.blind --cap mon 'allow service mds r' --cap osd 'allow *'
start_cluster --debug_ms=1 --osd_max_write_size=65
sizes=(0 1 4097 $((4 * MiB + 1)) $((64 * MiB)))
for size in "${sizes[@]}"; do
  random_file "$size" "$size"
done

for step in both_ways_in_both_modes names_and_files clients_at_once refusals ceph_tell \
  the_command socket_failures silent_osd osd_restart dead_daemons; do
  echo "== $step, at $SECONDS s"
  $step
done
echo "passed in $SECONDS s"
