# shellcheck shell=bash
# Finds an RDMA device of this machine that a test can use.

# links_of_port SYSFS_PORT: prints the network links of an RDMA port.
links_of_port() {
  local link
  # RoCE names its links in the GID table, where reading an unused entry fails.
  cat "$1"/gid_attrs/ndevs/* 2>/dev/null || true
  # IPoIB and iWARP links belong to the same PCI device, and count their ports from 0.
  for link in "$1"/../../device/net/*; do
    if [[ -e $link && $(($(<"$link/dev_port") + 1)) == "${1##*/}" ]]; then
      echo "${link##*/}"
    fi
  done
}

# address_of_link -4|-6 LINK
address_of_link() {
  ip -o "$1" address show dev "$2" scope global 2>/dev/null |
    awk 'NR == 1 { sub("/.*", "", $4); print $4 }'
}

# Exports MSGR_TEST_IP and, if there is one, MSGR_TEST_IP6 for the first active port that has an
# IPv4 address. Fails if there is no such port.
find_real_device() {
  local port link ip4 ip6
  # A container sees its host's devices in sysfs even when it cannot open them.
  compgen -G '/dev/infiniband/uverbs*' >/dev/null || return 1
  for port in /sys/class/infiniband/*/ports/*; do
    [[ -e $port && $(<"$port/state") == *ACTIVE ]] || continue
    for link in $(links_of_port "$port" | uniq); do
      ip4=$(address_of_link -4 "$link")
      ip6=$(address_of_link -6 "$link")
      [[ -n $ip4 ]] || continue
      export MSGR_TEST_IP=$ip4
      [[ -z $ip6 ]] || export MSGR_TEST_IP6=$ip6
      return 0
    done
  done
  return 1
}
