#!/bin/bash
# Checks what rdma-vm, whose path is the argument, passes into and out of a guest.
# shellcheck disable=SC2016 # The quoted commands are for the guest to expand.
set -euo pipefail
rdma_vm=$1
folder=$(mktemp -d -t 'a b,c.XXXXXX')
trap 'rm -rf "$folder"' EXIT
cd "$folder"
mkdir writable

# check DESCRIPTION STATUS STDOUT STDERR_PATTERN ARGUMENT...
check() {
  local status=0
  "$rdma_vm" "${@:5}" >out 2>err || status=$?
  # A first run also says what it installs and prepares.
  sed -i '/^rdma-vm: \(installing\|preparing\)/d' err
  # shellcheck disable=SC2053 # It is meant as a pattern.
  if [[ $status != "$2" || $(<out) != "$3" || $(<err) != $4 ]]; then
    echo "FAILED: $1: status $status, with this output:"
    cat out err
    exit 1
  fi
  echo "ok: $1"
}

VARIABLE='two words' check "folder, environment, arguments, output and status are passed" \
  7 "$PWD|two words|192.0.2.1|a  b||\$c|" complaint \
  --share writable sh -ec '
    sleep 1000 &
    touch "$TMPDIR/file" writable/file
    if touch read-only 2>/dev/null; then exit 1; fi
    printf "%s|" "$PWD" "$VARIABLE" "$(env -u MSGR_TEST_IP "$0" --auto printenv MSGR_TEST_IP)" "$@"
    echo complaint >/dev/stderr
    exit 7' "$rdma_vm" 'a  b' '' '$c'
test -e writable/file

check "a guest that dies is reported" 125 '' '*stopped before the command ended*' busybox reboot -nf
check "a timeout ends the guest" 124 '' '*timed out*' --timeout 0.5 sleep 1000
check "a wrong option is named" 125 '' "*not '5.4'*" --kernel 5.4 true
check "a wrong device is named" 125 '' "*not 'mlx5'*" --device mlx5 true
