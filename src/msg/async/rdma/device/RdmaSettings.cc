#include "msg/async/rdma/device/RdmaSettings.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "msg/Log.h"
#include "msg/async/rdma/device/Verbs.h"

namespace msgr::rdma {
namespace {

RoceChoice read_roce_choice(const Config& config) {
  constexpr std::array kByNumber = {RoceChoice::prefer_v2, RoceChoice::prefer_v1,
                                    RoceChoice::only_v2};
  return config.get("ms_async_rdma_roce_ver") == "v1"
             ? RoceChoice::only_v1
             : kByNumber.at(config.get_uint("ms_async_rdma_roce_ver"));
}

Error read_partition(const Config& config, std::optional<uint16_t>& partition) {
  const std::string text = config.get("ms_async_rdma_pkey");
  if (text.empty()) {
    return {};
  }
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const char* end = text.data() + text.size();
  uint16_t key = 0;
  const auto parsed =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, key, hexadecimal ? 16 : 10);
  if (parsed.ec != std::errc() || parsed.ptr != end || (key & 0x7fffU) == 0) {
    return {Errc::invalid_argument,
            fmt::format("ms_async_rdma_pkey cannot be '{}'; write a partition key from 0x0001 to "
                        "0x7fff or from 0x8001 to 0xffff",
                        printable(text))};
  }
  if (config.get_bool("ms_async_rdma_cm")) {
    return {Errc::invalid_argument,
            "ms_async_rdma_pkey cannot be set with ms_async_rdma_cm, since librdmacm takes the "
            "partition of the IPoIB interface; use an address in that partition instead"};
  }
  partition = key;
  return {};
}

}  // namespace

Result<RdmaSettings> RdmaSettings::read(const Config& config) {
  const auto number = [&](const char* name) { return config.get_uint(name); };
  RdmaSettings settings;
  settings.filter.device = config.get("ms_async_rdma_device_name");
  settings.filter.port = number("ms_async_rdma_port_num");
  settings.filter.roce = read_roce_choice(config);
  if (Error error = read_partition(config, settings.filter.partition)) {
    return error;
  }
  if (config.is_set("ms_async_rdma_gid_idx")) {
    settings.filter.gid_index = number("ms_async_rdma_gid_idx");
  }
  if (const std::string text = config.get("ms_async_rdma_local_gid"); !text.empty()) {
    const Result<SocketAddress> gid = SocketAddress::parse(text);
    if (!gid) {
      return Error(Errc::invalid_argument,
                   fmt::format("ms_async_rdma_local_gid cannot be '{}'; write it as an IPv6 or "
                               "IPv4 address, as `msgr devices` does",
                               printable(text)));
    }
    settings.filter.gid = *gid;
  }
  settings.service_level = number("ms_async_rdma_sl");
  settings.traffic_class = number("ms_async_rdma_dscp");
  settings.ack_timeout = number("ms_async_rdma_ack_timeout");
  settings.use_cm = config.get_bool("ms_async_rdma_cm");
  settings.use_srq = config.get_bool("ms_async_rdma_support_srq");
  settings.huge_pages = config.get_bool("ms_async_rdma_enable_hugepage");
  settings.buffer_bytes = number("ms_async_rdma_buffer_size") / 64 * 64;  // Whole cache lines.
  settings.pools_set_by_hand = config.is_set("ms_async_rdma_receive_buffers") ||
                               config.is_set("ms_async_rdma_send_buffers") ||
                               config.is_set("ms_async_rdma_bulk_bytes");
  settings.send_queue_depth = number("ms_async_rdma_send_queue_len");
  settings.pull_bytes = number("ms_async_rdma_pull_bytes");
  settings.staging_bytes = number("ms_async_rdma_staging_bytes");
  settings.window_bytes = number("ms_async_rdma_window_bytes");
  settings.use_bulk_queue_pair = config.get_bool("ms_async_rdma_bulk_queue_pair");
  settings.path_timeout = config.get_duration("ms_async_rdma_path_timeout");
  settings.probe_interval = config.get_duration("ms_async_rdma_probe_interval");
  return settings;
}

Result<MemoryPlan> MemoryPlan::make(const Config& config, size_t workers,
                                    std::optional<uint64_t> limit_bytes) {
  struct Pool {
    const char* option;
    uint64_t unit_bytes;
    uint64_t least;
    uint64_t eighths;  // Its part of a limit that is too small for everything.
    uint64_t size = 0;
  };
  const uint64_t buffer_on_each_worker = workers * config.get_uint("ms_async_rdma_buffer_size");
  std::array pools = {Pool{"ms_async_rdma_send_buffers", buffer_on_each_worker, 1, 1},
                      Pool{"ms_async_rdma_receive_buffers", buffer_on_each_worker, 4, 5},
                      Pool{"ms_async_rdma_bulk_bytes", 1, 0, 1}};
  uint64_t needed_bytes = 0;
  uint64_t eighths = 1;  // The last is for the queues, which a card pins too.
  std::string culprits;
  for (Pool& pool : pools) {
    pool.size = config.get_uint(pool.option);
    if (config.is_set(pool.option)) {
      pool.least = std::min(pool.size, UINT64_MAX / 4 / pool.unit_bytes);
      pool.eighths = 0;
      culprits += fmt::format("{} or ", pool.option);
    }
    needed_bytes += pool.least * pool.unit_bytes;
    eighths += pool.eighths;
  }
  if (limit_bytes) {
    if (needed_bytes > *limit_bytes) {
      return Error(Errc::no_resources,
                   fmt::format("the RDMA pools of {} workers need {} bytes of locked memory, but "
                               "the limit is {} bytes; lower {}ms_async_rdma_buffer_size, or {}",
                               workers, needed_bytes, *limit_bytes, culprits, kRaiseLockedMemory));
    }
    // What one pool does not need goes to the next.
    uint64_t spare_bytes = *limit_bytes - needed_bytes;
    for (Pool& pool : pools) {
      const uint64_t more = spare_bytes / eighths * pool.eighths / pool.unit_bytes;
      pool.size = std::min(pool.size, pool.least + more);
      spare_bytes -= (pool.size - pool.least) * pool.unit_bytes;
      eighths -= pool.eighths;
    }
  }
  return MemoryPlan{
      .receive_buffers = pools[1].size, .send_buffers = pools[0].size, .bulk_bytes = pools[2].size};
}

uint64_t MemoryPlan::total_bytes(const Config& config, size_t workers) const {
  return (receive_buffers + send_buffers) * workers * config.get_uint("ms_async_rdma_buffer_size") +
         bulk_bytes;
}

std::optional<uint64_t> locked_memory_limit_bytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

}  // namespace msgr::rdma
