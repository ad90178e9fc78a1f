#!/bin/bash
# talk.sh BUILD VERSION COMMIT posix|rdma: a release's command and today's serve each other.
set -euo pipefail
# shellcheck source=src/test/msgr/releases/earlier-release.sh
source "$(dirname "$0")/earlier-release.sh"
stack=$4 server=''
trap '[[ -z $server ]] || kill -KILL "$server"; rm -rf "$work"' EXIT

# An emulated guest is slow, and pays for each process that it starts.
count=2000
[[ $stack == posix ]] || count=400
quick=false
[[ $stack == posix || -n ${MSGR_TEST_LONG:-} ]] || quick=true count=160

# serve COMMAND OPTION...: sets $address.
serve() {
  rm -f server.out
  mkfifo server.out
  "$1" serve --bind "${MSGR_TEST_IP:-127.0.0.1}:0" "${@:2}" >server.out &
  server=$!
  exec 3<server.out
  read -r -t 120 _ _ address <&3 || fail "$1 did not start to serve"
}

stop_server() {
  kill "$server"
  wait "$server" || fail "the server ended with status $?"
  server=''
}

# bench COMMAND COUNT OPTION...: every byte is compared. Sets $result.
bench() {
  result=$("$1" bench "$address" --verify --json --timeout 120 --ms_log_level=error \
    --count "$2" "${@:3}" | tr -d ' \n') || fail "bench ${*:3}: $result"
  expect "\"completed\":$2," '"errors":0,' "\"stack\":\"$stack\"" "\"secure\":$secure"
}

expect() {
  local pattern
  for pattern in "$@"; do
    [[ $result =~ $pattern ]] || fail "expected $pattern in $result"
  done
}

# A release without calls is sent none, and the failure says why.
refuses_calls() {
  local op
  serve "$1" "--ms_type=async+$stack"
  for op in call stream; do
    ! result=$("$build/bin/msgr" bench "$address" "--ms_type=async+$stack" --op $op 2>&1) ||
      fail "--op $op succeeded against $1"
    expect 'need an Rpc'
  done
  stop_server
}

# A release that knows no drain is told why its connection ends.
hears_of_a_drain() {
  local client
  serve "$build/bin/msgr" "--ms_type=async+$stack" --admin-socket admin
  "$1" bench "$address" "--ms_type=async+$stack" --count 1000000000 --depth 1 &>bench.out &
  client=$!
  until [[ $("$build/bin/msgr" admin admin connections) == *ready* ]]; do
    kill -0 "$client" || fail "$(<bench.out)"
  done
  stop_server
  ! wait "$client" || fail "the bench outlived its server"
  result=$(<bench.out)
  expect 'shut down in good order'
}

# talk SERVER CLIENT SECURE: a quick run tries only that mode, since a stack sees no difference.
talk() {
  local secure options set_up
  local cuts=(--policy lossless_client --ms_initial_backoff=1ms --ms_max_backoff=20ms)
  for secure in false true; do
    ! $quick || [[ $secure == "$3" ]] || continue
    echo "== $1 serves $2, secure: $secure"
    options=("--ms_type=async+$stack")
    ! $secure || options+=(--keyring keyring)

    serve "$1" "${options[@]}" --policy stateful_server
    bench "$2" $count "${options[@]}" "${cuts[@]}" --size 1K --depth 4 \
      --ms_inject_socket_failures=20
    expect '"lossy":false' '"reconnects":[1-9]'
    bench "$2" $((count / 40)) "${options[@]}" "${cuts[@]}" --size 300K --depth 2 \
      --ms_inject_socket_failures=100
    stop_server

    serve "$1" "${options[@]}"
    bench "$2" $count "${options[@]}" --size 100
    expect '"lossy":true'
    bench "$2" 8 "${options[@]}" --op put --size 300K --depth 2
    bench "$2" 8 "${options[@]}" --op get --size 300K --depth 2
    stop_server
  done

  # Today's async+auto tries shared memory first, which an earlier release may not know.
  secure=false
  echo "== $1 serves $2, which has async+auto"
  serve "$1" "--ms_type=async+$stack" --ms_log_level=error
  bench "$2" 20 --ms_type=async+auto --ms_async_rdma_device_name="$([[ $stack == rdma ]] || echo absent0)"
  stop_server

  [[ $stack == rdma ]] || return 0
  for set_up in --ms_type=async+auto --ms_async_rdma_cm=true; do
    echo "== $1 serves $2, $set_up"
    serve "$1" --ms_type=async+rdma "$set_up"
    bench "$2" 20 --ms_type=async+rdma "$set_up" --size 100K --depth 2
    stop_server
  done
}

"$old/prefix/bin/msgr" keygen client.admin --keyring keyring >/dev/null
"$build/bin/msgr" keygen osd.0 --keyring keyring >/dev/null
talk "$old/prefix/bin/msgr" "$build/bin/msgr" false
talk "$build/bin/msgr" "$old/prefix/bin/msgr" true
if [[ $version == 0.1.* && $stack == posix ]]; then
  refuses_calls "$old/prefix/bin/msgr"
  hears_of_a_drain "$old/prefix/bin/msgr"
fi
