#include <array>

#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> rdma_options() {
  using enum Option::Type;
  // clang-format off
  static constexpr auto kTable = std::to_array<Option>({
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
       "Use only this version of RoCE; 0 means 2 where the port has it, else 1.", 0, 2},
      {"ms_async_rdma_sl", integer, "0", "The service level, which RoCE v1 maps to a priority.", 0, 15},
      {"ms_async_rdma_dscp", integer, "0",
       "The traffic class byte, as in Ceph: four times the DSCP code point.", 0, 255},
      {"ms_async_rdma_cm", boolean, "false",
       "Connect queue pairs through librdmacm. iWARP ports always do."},
      {"ms_async_rdma_support_srq", boolean, "true",
       "Share one receive queue among a worker's connections, if the device can."},
      {"ms_async_rdma_ack_timeout", integer, "17",
       "The device waits 4.096 us times 2 to this power for a packet's acknowledgement, and retries 6 "
       "times. With 17 it gives up after 3.8 s.", 1, 31},
      {"ms_async_rdma_path_timeout", duration, "3",
       "Under async+auto, a dial whose RDMA path has not worked by then uses TCP.", 0.001, 3600},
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
       "copied instead."},
      {"ms_async_rdma_pull_bytes", size, "64K",
       "The receiver pulls buffers of at least this size by RDMA READ; smaller ones are sent.", kKiB},
      {"ms_async_rdma_staging_bytes", size, "1M",
       "Data in unregistered memory is copied to registered memory for the peer to pull. This is the "
       "most that one connection copies ahead.",
       64 * kKiB, 4 * kMiB},
  });
  // clang-format on
  return kTable;
}

}  // namespace msgr
