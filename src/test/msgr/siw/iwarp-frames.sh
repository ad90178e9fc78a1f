#!/bin/bash
# iwarp-frames.sh watch|sends|overruns LINK: siw keeps no counters, so in a guest this has the kernel
# count iWARP frames as they arrive on LINK over IPv4. Only a frame that begins a packet is seen.
set -euo pipefail
verb=$1 link=$2

# count PRIORITY MATCH...: the IP and TCP headers take 52 bytes. Then come the MPA length, the DDP
# and RDMAP control bytes, a reserved word, the queue number and two more words (RFC 5040, 5041).
count() {
  tc filter add dev "$link" ingress protocol ip prio "$1" u32 match ip protocol 6 0xff "${@:2}" \
    action pass
}

counted() {
  tc -s filter show dev "$link" ingress prio "$1" | awk '$1 == "Sent" { print $4 }'
}

case $verb in
watch)
  tc qdisc add dev "$link" ingress
  count 1 match u16 0x0143 0xbfff at 54 match u32 0 0xffffffff at 56 match u32 0 0xffffffff at 60
  # A TERMINATE that says "no buffer available", which is iWARP's receiver-not-ready.
  count 2 match u16 0x4147 0xffff at 54 match u32 2 0xffffffff at 60 match u16 0x1202 0xffff at 72
  ;;
sends) counted 1 ;;
overruns) counted 2 ;;
*) exit 2 ;;
esac
