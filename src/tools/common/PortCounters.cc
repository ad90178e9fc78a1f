#include "tools/common/PortCounters.h"

#include <array>
#include <fstream>

namespace msgr::tool {
namespace {

// For each driver: timeouts, gaps in the sequence, and receivers that were not ready.
constexpr std::array kRetransmissionCounters = {
    // mlx5
    "local_ack_timeout_err", "roce_adp_retrans", "packet_seq_err", "implied_nak_seq_err",
    "rnr_nak_retry_err",
    // mlx4
    "sq_num_to", "sq_num_oos", "sq_num_rnr",
    // bnxt_re
    "to_retransmits", "seq_err_naks_rcvd", "rnr_naks_rcvd",
    // irdma
    "tcpRetransSegs", "RetransSegs",
    // cxgb4
    "ip4RetransSegs", "ip6RetransSegs",
    // soft-RoCE
    "completer_retry_err", "rcvd_seq_err", "rcvd_rnr_err"};

}  // namespace

PortCounters read_retransmissions(const std::optional<RdmaInfo>& rdma, const std::string& sysfs) {
  PortCounters counters;
  if (!rdma) {
    return counters;
  }
  const std::string device = sysfs + "/" + rdma->device;
  // Some drivers count only for the whole device.
  for (const std::string& owner : {device + "/ports/" + std::to_string(rdma->port), device}) {
    for (const char* name : kRetransmissionCounters) {
      if (uint64_t value = 0; std::ifstream(owner + "/hw_counters/" + name) >> value) {
        counters.emplace(name, value);
      }
    }
  }
  return counters;
}

PortCounters growth(const PortCounters& before, const PortCounters& after) {
  PortCounters grown;
  for (const auto& [name, value] : after) {
    if (const auto first = before.find(name); first != before.end() && first->second <= value) {
      grown.emplace(name, value - first->second);
    }
  }
  return grown;
}

}  // namespace msgr::tool
