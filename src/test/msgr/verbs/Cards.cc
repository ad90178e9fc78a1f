// Profiles of real cards, read from their drivers' source. Where a driver passes on a number from
// firmware, the profile has a usual one.
#include <algorithm>
#include <stdexcept>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::standin {
namespace {

DeviceSpec without_windows(DeviceSpec card = {}) {
  card.has_windows = false;
  return card;
}

DeviceSpec on_iwarp(DeviceSpec card) {
  card.transport = IBV_TRANSPORT_IWARP;
  // The one GID is a MAC address.
  card.ports = {{.gids = {{0, "200:0:1::", IBV_GID_TYPE_IB}}, .pkeys = {}, .gid_table_length = 1}};
  card.has_immediate_data = false;
  card.ignores_ack_timeout = true;
  return card;
}

DeviceSpec mlx5() {
  DeviceSpec card;
  card.vendor_id = 0x02c9;
  card.max_inline_bytes = 828;
  card.max_sge = card.max_read_sge = 30;
  card.max_qp_wr = 32768;
  card.rounds_inline_up = true;
  card.request_header_bytes = 192;  // Room for a bind.
  card.max_window_bytes = 1ULL << 31;
  card.purges_on_destroy = true;
  return card;
}

DeviceSpec mlx4() {
  DeviceSpec card;
  card.vendor_id = 0x02c9;
  card.max_inline_bytes = 912;
  card.max_sge = 32;
  card.max_read_sge = 30;
  card.max_qp_wr = 16351;
  card.rounds_inline_up = true;
  card.window_claims = {IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B, 0};
  card.purges_on_destroy = true;
  return card;
}

// An E810.
DeviceSpec irdma_roce() {
  DeviceSpec card;
  card.vendor_id = 0x8086;
  card.ports[0].gid_table_length = 32;
  card.ports[0].lid = 1;
  card.has_srq = false;
  card.max_inline_bytes = 101;
  card.max_sge = card.max_read_sge = 13;
  card.max_qp_wr = 4063;
  card.max_cqe = (1 << 20) - 1;
  card.max_rd_atomic = 127;
  card.max_initiated_reads = 255;
  card.max_message_bytes = (1U << 31) - 1;
  card.window_claims = {IBV_DEVICE_MEM_WINDOW, 1 << 20};
  card.bind_overwrites_key = true;
  card.ignores_ack_timeout = true;
  return card;
}

DeviceSpec irdma_iwarp() {
  DeviceSpec card = on_iwarp(irdma_roce());
  card.ports[0].lid = 1;
  card.listener_owns_requests = true;
  card.cm_id_holds_qp = true;
  return card;
}

DeviceSpec irdma_x722() {
  DeviceSpec card = irdma_iwarp();
  card.max_inline_bytes = 48;
  card.max_sge = 3;
  card.max_read_sge = 1;
  card.max_rd_atomic = 63;
  card.max_initiated_reads = 127;
  return card;
}

DeviceSpec bnxt_re() {
  DeviceSpec card = without_windows();
  card.vendor_id = 0x14e4;
  card.max_inline_bytes = 96;
  card.excess_inline = ExcessInline::fails_without_errno;
  card.max_sge = card.max_read_sge = 6;
  card.max_rd_atomic = 126;
  card.window_claims = {IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B, 1 << 18};
  card.unknown_opcode_error = -EINVAL;
  card.long_inline_error = ENOMEM;
  return card;
}

// A HIP08.
DeviceSpec hns() {
  DeviceSpec card = without_windows();
  card.vendor_id = 0x19e5;
  card.max_inline_bytes = 32;
  card.excess_inline = ExcessInline::is_reduced;
  card.max_sge = 64;
  card.max_read_sge = 1;
  card.max_rd_atomic = 128;
  card.can_resize_cq = false;
  return card;
}

// With rdma-core before 46.
DeviceSpec hns_hip09() {
  DeviceSpec card = hns();
  card.max_inline_bytes = 1024;
  card.inline_lies_in_gather_list = true;
  return card;
}

DeviceSpec erdma() {
  DeviceSpec card = on_iwarp(without_windows());
  card.vendor_id = 0x1ded;
  card.has_srq = false;
  card.max_inline_bytes = 96;
  card.max_sge = 6;
  card.max_receive_sge = card.max_read_sge = 1;
  card.max_qp_wr = 8192;
  card.max_message_bytes = UINT32_MAX;
  card.can_resize_cq = false;
  card.needs_both_queues = true;
  return card;
}

DeviceSpec qedr() {
  DeviceSpec card = without_windows();
  card.vendor_id = 0x1077;
  card.max_inline_bytes = 256;
  card.excess_inline = ExcessInline::fails_when_posted;
  card.max_sge = card.max_read_sge = 4;
  card.max_rd_atomic = 32;
  card.window_claims = {0, 1 << 17};
  card.can_resize_cq = false;
  return card;
}

DeviceSpec cxgb4() {
  DeviceSpec card = on_iwarp(without_windows());
  card.vendor_id = 0x1425;
  card.max_inline_bytes = 280;
  card.max_sge = 17;
  card.max_receive_sge = 4;
  card.max_read_sge = 1;
  card.max_qp_wr = card.max_srq_wr = 8192;
  card.max_rd_atomic = 21;
  card.max_message_bytes = UINT32_MAX;
  card.can_resize_cq = false;
  // The second port has no cable.
  card.ports.push_back({.gids = {{0, "200:0:2::", IBV_GID_TYPE_IB, 0}},
                        .state = IBV_PORT_DOWN,
                        .pkeys = {},
                        .gid_table_length = 1});
  return card;
}

DeviceSpec efa() {
  DeviceSpec card = without_windows();
  card.vendor_id = 0x1d0f;
  card.transport = IBV_TRANSPORT_UNSPECIFIED;
  card.ports = {{.gids = {{0, "fe80::1", IBV_GID_TYPE_IB}},
                 .link_layer = IBV_LINK_LAYER_UNSPECIFIED,
                 .gid_table_length = 1}};
  card.has_srq = false;
  card.can_resize_cq = false;
  return card;
}

struct Profile {
  std::string_view name;
  DeviceSpec (*make)();
};

constexpr Profile kProfiles[] = {
    {"mlx5", mlx5},
    {"mlx4", mlx4},
    {"irdma_roce", irdma_roce},
    {"irdma_iwarp", irdma_iwarp},
    {"irdma_x722", irdma_x722},
    {"bnxt_re", bnxt_re},
    {"hns", hns},
    {"hns_hip09", hns_hip09},
    {"erdma", erdma},
    {"qedr", qedr},
    {"cxgb4", cxgb4},
    {"efa", efa},
};

}  // namespace

DeviceSpec card_profile(std::string_view name) {
  const auto* found = std::ranges::find(kProfiles, name, &Profile::name);
  if (found == std::end(kProfiles)) {
    throw std::invalid_argument("the verbs stand-in has no card profile " + std::string(name));
  }
  return found->make();
}

}  // namespace msgr::standin
