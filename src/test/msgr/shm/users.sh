#!/bin/bash
# users.sh MSGR: a server and a client of different users talk through shared memory, both ways.
set -euo pipefail
msgr=$1

# Only root can be two users, and in a guest we are root.
if ((EUID != 0)); then
  exec "$(dirname "$0")/../../../../scripts/rdma-vm" --timeout 300 "$0" "$msgr"
fi

server=''
trap '[[ -z $server ]] || kill -KILL "$server"' EXIT

# as USER ARGUMENT...: the program goes by descriptor, as that user may not enter its folder.
as() {
  exec setpriv --reuid "$1" --regid "$1" --clear-groups /proc/self/fd/9 "${@:2}" \
    --ms_type=async+auto 9<"$msgr"
}

for users in '0 65534' '65534 0' '65533 65534'; do
  exec {output}< <(as "${users% *}" serve --bind 127.0.0.1:0)
  server=$!
  read -r -t 120 -u "$output" _ _ address
  result=$(as "${users#* }" bench "$address" --verify --json --timeout 120 --size 1M --count 4)
  kill "$server"
  wait "$server"
  server=''
  # Each byte is copied into a ring and out of one, since neither may read the other's memory.
  [[ $result =~ \"copied_bytes\":([0-9]+) ]]
  if ((BASH_REMATCH[1] < 8 << 20)) || [[ $result != *'"stack":"shm"'* || $result != *'"errors":0'* ]]; then
    echo "users $users: $result" >&2
    exit 1
  fi
done
