#!/bin/bash
# one-host.sh PROGRAM FILTER [PROGRAM FILTER]...: runs GoogleTest programs in one guest with siw.
# Each must put SENDs on the wire, and must find every receiver ready.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
frames=$here/iwarp-frames.sh

# A host's packets to its own address pass through lo.
"$frames" watch lo
status=0 sends=0 overruns=0
while (($# > 0)); do
  # The stack contract already sends that much through siw. The others are the same on every stack.
  "$here/../support/without-long-cases.sh" 'Transfer.EachSectionCarries64Megabytes:Standby.*:Restart.*' \
    "$1" --gtest_filter="$2" || status=1
  earlier_sends=$sends
  sends=$("$frames" sends lo) overruns=$("$frames" overruns lo)
  echo "${1##*/}: the kernel counted $((sends - earlier_sends)) iWARP SENDs."
  if ((sends == earlier_sends)); then
    echo "${1##*/} sent nothing through siw" >&2
    status=1
  fi
  shift 2
done
if ((overruns > 0)); then
  echo "$overruns SENDs found no receive buffer" >&2
  status=1
fi
exit $status
