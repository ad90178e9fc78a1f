#include "msg/config/OptionNames.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string canonical_name(std::string_view name) {
  std::string canonical;
  for (const char letter : lower_case(trimmed(name))) {
    if (letter != '-' && letter != ' ' && letter != '\t' && letter != '_') {
      canonical += letter;
    } else if (!canonical.ends_with('_')) {
      canonical += '_';
    }
  }
  return canonical;
}

std::string_view nearest_option(const OptionTable& table, std::string_view name, size_t max_edits) {
  const std::string canonical = canonical_name(name.substr(0, 100));
  std::string_view nearest;
  size_t fewest_edits = SIZE_MAX;
  for (const Option& option : table.options()) {
    const auto [shorter, longer] = std::minmax({canonical.size(), option.name.size()});
    if (longer - shorter > max_edits) {
      continue;
    }
    if (const size_t edits = edit_distance(canonical, option.name); edits < fewest_edits) {
      nearest = option.name;
      fewest_edits = edits;
    }
  }
  return fewest_edits <= max_edits ? nearest : std::string_view();
}

bool is_ceph_option(std::string_view name) {
  // Those of release 16, and of earlier and later ones that linger in files. A last `_` stands
  // for a family. The ones that msgr shares need no entry.
  // clang-format off
  static constexpr auto kNames = std::to_array<std::string_view>({
      "ms_async_max_op_threads", "ms_async_reap_threshold", "ms_async_send_inline",
      "ms_async_set_affinity", "ms_async_transport_type",
      "ms_async_rdma_polling_us", "ms_async_rdma_receive_queue_len", "ms_async_rdma_type",
      "ms_bind_ipv4", "ms_bind_ipv6", "ms_bind_msgr1", "ms_bind_msgr2", "ms_bind_prefer_ipv4",
      "ms_blackhole_", "ms_client_throttle_",
      "ms_compress_secure", "ms_crc_header", "ms_die_on_", "ms_dpdk_", "ms_dump_",
      "ms_inject_delay_msg_type", "ms_inject_network_congestion", "ms_max_accept_failures",
      "ms_nocrc", "ms_osd_", "ms_pq_", "ms_rwthread_stack_bytes", "ms_tcp_prefetch_max_size",
      "ms_tcp_read_timeout", "ms_time_events_min_wait_interval"});
  // clang-format on
  return std::ranges::any_of(kNames, [name](std::string_view known) {
    return known.ends_with('_') ? name.starts_with(known) : name == known;
  });
}

}  // namespace msgr
