#include <algorithm>
#include <array>

#include "msg/config/Options.h"

namespace msgr {

namespace {

/// Reconfigurer::apply() carries out a change of each of these.
constexpr auto kReconfigurable = std::to_array<std::string_view>({"ms_log_level",
                                                                  "ms_log_messages",
                                                                  "ms_initial_backoff",
                                                                  "ms_max_backoff",
                                                                  "ms_connection_ready_timeout",
                                                                  "ms_connection_idle_timeout",
                                                                  "ms_heartbeat_timeout",
                                                                  "ms_heartbeat_with_ceph",
                                                                  "ms_standby_timeout",
                                                                  "ms_receive_stall_timeout",
                                                                  "ms_send_stall_timeout",
                                                                  "ms_dispatch_throttle_bytes",
                                                                  "ms_send_queue_bytes",
                                                                  "ms_total_send_queue_bytes",
                                                                  "ms_receive_budget_bytes",
                                                                  "ms_max_message_bytes",
                                                                  "ms_max_handshake_frame_bytes",
                                                                  "ms_max_handshakes",
                                                                  "ms_max_connections",
                                                                  "ms_max_standby_sessions"});

template <size_t Count>
constexpr std::array<Option, Count> marked(std::array<Option, Count> options) {
  for (const std::string_view name : kReconfigurable) {
    std::ranges::find(options, name, &Option::name)->reconfigurable = true;
  }
  return options;
}

}  // namespace

std::span<const Option> builtin_options() {
  using enum Option::Type;
  constexpr double kYear = 365.0 * 24 * 3600;
  // clang-format off
  static constexpr auto kTable = marked(std::to_array<Option>({
      {"ms_type", text, "async+posix",
       "The network stack: async+posix, async+uring, async+shm, async+rdma, async+auto, or one that the "
       "application adds."},
      {"ms_public_type", text, "", "The stack of a public messenger; empty means ms_type."},
      {"ms_cluster_type", text, "", "The stack of a cluster messenger; empty means ms_type."},
      {"ms_async_auto_stacks", text, "shm rdma posix",
       "The stacks that async+auto tries, the best first. The list ends with plain TCP."},
      {"ms_async_op_threads", integer, "3", "The number of worker threads.", 1, 256},
      {"ms_async_affinity_cores", text, "",
       "The cores that workers are pinned to in turn, such as 0,2,4-7; empty leaves them free."},
      {"ms_async_polling_us", integer, "0",
       "Microseconds that a worker spins after its last work before it sleeps. The dispatch "
       "thread does so too after a message, if the process has two more cores than workers.", 0, 1e7},
      {.name = "ms_log_level", .default_value = "warning",
       .help = "The least severe level that is logged.", .choices = "debug info warning error"},
      {"ms_log_messages", boolean, "false",
       "While ms_log_level is debug, also log the header and the sizes of each message."},
      {"mon_host", text, "",
       "The addresses or host names of a Ceph cluster's monitors, with spaces or commas between them. "
       "With cephx, tickets come from there."},
      {"ms_mon_login_timeout", duration, "3",
       "How long a monitor may take to log us in before the next is tried. While all of them time out, it "
       "doubles, up to eight times this.", 0.01, 3600},
      {"ms_mon_heartbeat_timeout", duration, "20",
       "The monitor client leaves a monitor that is silent for this long.", 0.1, 500},
      {"ms_admin_socket", text, "",
       "The path of a Unix socket to make for msgr stats and msgr admin. $pid stands for the process id. "
       "Empty means none."},

      {"ms_metrics_address", text, "",
       "An IP address and port, such as 127.0.0.1:9283, on which to serve /metrics over HTTP for "
       "Prometheus. Empty means none."},

      // These are text and are read at bind(), where a bad value is only a warning.
      {"public_addr", text, "",
       "The address that peers dial. It applies to a public messenger that binds a wildcard address."},
      {"public_addrv", text, "",
       "Several such addresses, as a list in brackets. It is used in place of public_addr."},
      {"public_bind_addr", text, "",
       "The address to listen on, if public_addr is forwarded to this host, as behind NAT."},
      {"public_network", text, "",
       "Networks such as 192.0.2.0/24. If no public address is set, a public messenger listens on this "
       "host's address in one of them."},
      {"cluster_addr", text, "", "As public_addr, for a cluster messenger."},
      {"cluster_network", text, "",
       "As public_network, for a cluster messenger; empty means public_network."},
      {"ms_bind_retry_count", text, "3",
       "How many times bind() tries an IPv6 address that is still tentative. If this option or "
       "ms_bind_retry_delay is set, it also retries a missing address or a busy port."},
      {"ms_bind_retry_delay", text, "5",
       "The longest wait, in seconds, for each retry of bind()."},

      {"ms_bind_port_min", integer, "0",
       "The first port tried for an address with port 0. If 0, the kernel chooses.", 0, 65535},
      {"ms_bind_port_max", integer, "65535",
       "The last port tried, if ms_bind_port_min is not 0.", 1, 65535},
      {"ms_bind_before_connect", boolean, "false", "Dial from the IP address that is bound."},
      {"ms_learn_addr_from_peer", boolean, "true",
       "A messenger with no IP address of its own identifies itself to a peer that it dials by the "
       "address that the peer sees. If false, it uses its socket's address."},
      {"ms_tcp_nodelay", boolean, "true", "Turn off Nagle's algorithm."},
      {"ms_tcp_rcvbuf", size, "0", "The socket's receive buffer; 0 lets the kernel tune it.", 0, kGiB},
      {"ms_tcp_notsent_lowat", size, "128K",
       "How many unsent bytes the kernel may hold for a socket. On a fast link it is raised, up to what "
       "the link sends in 2 ms. 0 leaves it to the kernel.",
       0, kGiB},
      {"ms_tcp_dscp", integer, "0", "The DSCP of TCP packets, such as 46 for expedited forwarding.", 0, 63},
      {"ms_tcp_listen_backlog", integer, "4096", "Connections that may wait to be accepted.", 1, 1e6},

      {.name = "ms_async_shm_single_copy", .default_value = "auto",
       .help = "Whether large sections are read straight from the memory of a peer of the same user, where "
               "the kernel allows that. With auto, a long stream goes through the ring if that is faster.",
       .choices = "auto always never"},
      {"ms_async_shm_crc", boolean, "false",
       "Checksum messages in shared memory too. It is enough that one end turns this on."},

      {"ms_initial_backoff", duration, "0.2", "The wait after the first failed dial.", 0.001, kYear},
      {"ms_max_backoff", duration, "15", "The longest wait between failed dials.", 0.001, kYear},
      {"ms_connection_ready_timeout", duration, "10",
       "The time allowed for a handshake, dialled or accepted.", 0.001, kYear},
      {"ms_connection_idle_timeout", duration, "900",
       "If a connection carries nothing but heartbeats for this long, its socket is closed as if it had "
       "failed; 0 means never.", 0, kYear},
      {"ms_heartbeat_timeout", duration, "60",
       "A peer that is silent for this long is taken for dead; 0 turns the check off.", 0, 86400},
      {"ms_heartbeat_with_ceph", boolean, "false",
       "Also apply ms_heartbeat_timeout to peers that send no heartbeats, such as Ceph's daemons. Their "
       "answers to our heartbeats show that they are alive."},

      {"ms_crc_data", boolean, "true",
       "Checksum data sections. They go unchecked only if both ends turn this off."},
      {"ms_aligned_data_bytes", size, "4K",
       "Data sections of at least this size arrive page-aligned.", 1, 4 * kGiB},
      {"ms_dispatch_throttle_bytes", size, "100M",
       "Connections stop reading while this many bytes wait in the dispatch queue; 0 means no limit."},
      {"ms_send_queue_bytes", size, "256M",
       "The most bytes that one connection may hold unsent or unacknowledged.", 1},
      {"ms_total_send_queue_bytes", size, "1G",
       "The most bytes that all connections together may hold unsent or unacknowledged.", 1},

      {"ms_max_message_bytes", size, "256M", "The largest message that is sent or received.",
       kKiB, 4 * kGiB - 1},
      {"ms_max_handshake_frame_bytes", size, "64K", "The largest frame that is not a message.",
       kKiB, 16 * kMiB},
      {"ms_max_handshakes", integer, "4096",
       "How many accepted sockets may be in their handshake at once. Further ones wait their turn.", 1},
      {"ms_max_connections", integer, "65536", "Beyond this many connections, new peers are refused.", 1},
      {"ms_max_standby_sessions", integer, "16384",
       "How many lossless sessions may wait for their peer to return. Beyond that, the oldest is reset.", 1},
      {"ms_standby_timeout", duration, "1d",
       "A session is reset after this long in standby; 0 means never.", 0, kYear},
      {"ms_receive_budget_bytes", size, "1G",
       "Memory that may be set aside for large messages that are still arriving.", kMiB},
      {"ms_receive_stall_timeout", duration, "10",
       "A peer that stops in the middle of a message for this long is cut off. While other connections "
       "wait for receive memory, so is a peer that only sends slowly.",
       0.001, kYear},
      {"ms_send_stall_timeout", duration, "20",
       "A peer that takes none of our bytes for this long is dropped, but only if other connections wait "
       "for its share of ms_total_send_queue_bytes; 0 means never.",
       0, kYear},

      {"ms_inject_socket_failures", integer, "0",
       "For tests: break a socket about once in this many reads and writes; 0 means never."},
      {"ms_inject_delay_probability", real, "0", "For tests: the share of reads that are delayed.", 0, 1},
      {"ms_inject_delay_max", duration, "1", "For tests: the longest delay of a read.", 0, 3600},
      {"ms_inject_delay_type", text, "",
       "For tests: delay only peers of these types, such as \"osd mon\"; empty means all."},
      {"ms_inject_internal_delays", duration, "0",
       "For tests: hold back each socket's opening and closing for this long.", 0, 3600},

      {"keyring", text, "",
       "A file of named keys in Ceph's format. It is read again when it changes. If several paths are "
       "given with commas, the first that exists is used."},
      {"auth_keyring_search", text, "",
       "Paths to try, with commas between them, if keyring is empty and a method needs keys. Reading a "
       "ceph.conf sets it to the places where Ceph looks."},

      {"auth_supported", text, "",
       "Sets auth_client_required, auth_service_required and auth_cluster_required at once. Naming cephx "
       "here also allows psk."},
      {"auth_client_required", text, "",
       "The authentication methods that a client allows, best first: psk, cephx or none. Empty means "
       "\"psk cephx\" if there is a keyring, and none otherwise."},
      {"auth_service_required", text, "",
       "The methods that a daemon allows its clients, written as for auth_client_required."},
      {"auth_cluster_required", text, "",
       "The methods allowed between daemons, written as for auth_client_required."},

      {"ms_client_mode", text, "",
       "The modes that a client allows, best first: secure (encrypted) or crc. Empty means secure, and "
       "also crc if an allowed method, such as none, cannot encrypt."},
      {"ms_service_mode", text, "",
       "The modes that a daemon allows its clients, written as for ms_client_mode."},
      {"ms_cluster_mode", text, "",
       "The modes allowed between daemons, written as for ms_client_mode."},
      {"ms_mon_client_mode", text, "", "Replaces ms_client_mode if either end is a mon or mgr."},
      {"ms_mon_service_mode", text, "", "Replaces ms_service_mode if either end is a mon or mgr."},
      {"ms_mon_cluster_mode", text, "", "Replaces ms_cluster_mode if either end is a mon or mgr."},

      {"ms_async_rdma_device_name", text, "",
       "Use only this device; empty means the one that has the connection's IP address."},
      {"ms_async_rdma_port_num", integer, "0", "Use only this port of a device; 0 means any.", 0, 255},
      {"ms_async_rdma_gid_idx", integer, "0",
       "If set, use the GID with this index, whatever the connection's IP address. Both ends must then "
       "choose their GID by an option.", 0, 255},
      {"ms_async_rdma_local_gid", text, "",
       "If set, use the GID with this value, whatever the connection's IP address. Write it as an IP "
       "address."},
      {"ms_async_rdma_roce_ver", integer, "0",
       "The version of RoCE. 0 prefers v2; v1 allows only v1; v2 or 2 allows only v2. 1 prefers v1 and "
       "warns if it finds it, since 1 means v2 in Ceph.", 0, 2},
      {"ms_async_rdma_pkey", text, "",
       "The InfiniBand partition, such as 0x8042. Empty takes that of the IPoIB interface with the "
       "connection's address, or else the port's first. It cannot be set with ms_async_rdma_cm."},
      {"ms_async_rdma_sl", integer, "0", "The service level, which RoCE v1 maps to a priority.", 0, 15},
      {"ms_async_rdma_dscp", integer, "0",
       "The traffic class byte, as in Ceph: four times the DSCP code point.", 0, 255},
      {"ms_async_rdma_cm", boolean, "false",
       "Connect queue pairs through librdmacm. iWARP ports always do."},
      {"ms_async_rdma_support_srq", boolean, "true",
       "Share one receive queue among a worker's connections, if the device can."},
      {"ms_async_rdma_ack_timeout", integer, "17",
       "The device waits 4.096 us times 2 to this power for a packet's acknowledgement, and retries 6 "
       "times. With 17 it gives up after 3.8 s. For devices that do not, msgr gives up after twice "
       "that time.", 1, 31},
      {"ms_async_rdma_path_timeout", duration, "3",
       "Under async+auto, a dial whose RDMA path has not worked by then uses TCP. It also bounds "
       "the wait for librdmacm to connect a bulk queue pair.", 0.001, 3600},
      {"ms_async_rdma_probe_interval", duration, "1",
       "Under async+auto, the wait before a failed RDMA path is tried again. The wait grows if the path "
       "keeps failing.",
       0.001, 3600},

      {"ms_async_rdma_buffer_size", size, "8K", "The size of each send and receive buffer.", kKiB, 256 * kKiB},
      {"ms_async_rdma_receive_buffers", integer, "8192",
       "The most receive buffers for each worker and device. A connection needs three.", 4, 1e6},
      {"ms_async_rdma_send_buffers", integer, "1024",
       "The most send buffers for each worker and device.", 1, 1e6},
      {"ms_async_rdma_send_queue_len", integer, "16",
       "The work requests that one connection may have outstanding.", 8, 1024},
      {"ms_async_rdma_enable_hugepage", boolean, "false",
       "Grow the buffer pools by 2 MiB huge pages, as long as the system has some."},
      {"ms_async_rdma_bulk_bytes", size, "1G",
       "The most memory that is pinned on demand for large transfers. Once it is used up, their data is "
       "copied instead. It also bounds the bulk queue pairs, and what receivers read ahead."},
      {"ms_async_rdma_pull_bytes", size, "64K",
       "Once this much waits to be sent, it travels as bulk data, which saves copies "
       "and costs a round trip.", kKiB},
      {"ms_async_rdma_staging_bytes", size, "1M",
       "Bulk data in unregistered memory is copied to registered memory on its way. This is the "
       "most that one connection holds there.",
       64 * kKiB, 4 * kMiB},
      {"ms_async_rdma_window_bytes", size, "16M",
       "The most bulk data that one connection keeps in flight each way. Below this, the window "
       "follows the rate and the delay of the path.",
       256 * kKiB, 256 * kMiB},
      {"ms_async_rdma_bulk_queue_pair", boolean, "true",
       "Send bulk data over a second queue pair. If either end turns it off, bulk data needs memory "
       "windows, or is copied."},
  }));
  // clang-format on
  return kTable;
}

}  // namespace msgr
