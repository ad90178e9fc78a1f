# shellcheck shell=bash
# What the tests share. Each takes the program as its argument, and works in a temporary folder.

objectstore=$(realpath "${1:?give the path of objectstore}")
# shellcheck source=examples/objectstore/cluster.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cluster.sh"
work=$(mktemp -d)
# A loopback host of the test's own, so that no other test can take a killed daemon's ports.
ip=127.$((1 + ($$ >> 16))).$(($$ >> 8 & 255)).$(($$ & 255))
cd "$work" || exit
# shellcheck disable=SC2034 # For the tests.
readonly MiB=$((1 << 20))

clean_up() {
  local status=$? job
  for job in $(jobs -p); do
    kill -KILL "$job" || true
  done
  wait 2>/dev/null
  ((status == 0)) || tail -n 20 ./*.log >&2
  rm -rf "$work"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# crash PID...
crash() {
  kill -KILL "$@"
  wait "$@" 2>/dev/null || true
}

# freeze N
freeze() {
  kill -STOP "${pid[$1]}"
  await "the freeze" grep -q '^State:.T' "/proc/${pid[$1]}/status"
}

# put OBJECT FILE [OPTION...], and get N OBJECT FILE [OPTION...]
put() { "$objectstore" put "${public[0]}" "$@"; }
get() { "$objectstore" get "${public[$1]}" "${@:2}"; }

# on_every_disk OBJECT FILE
on_every_disk() {
  local n
  for n in 0 1 2; do
    cmp "$2" "osd.$n/objects/$1" || fail "osd.$n lacks what was put as $1"
  done
}

no_uploads() { [[ -z $(find osd.?/uploads -type f 2>/dev/null) ]]; }

# The number of puts that the writers have listed in the file of that name.
acknowledged() { wc -l <acknowledged; }

# at_least NUMBER COMMAND...
at_least() { (($("${@:2}") >= $1)); }
