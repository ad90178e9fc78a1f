#include "tools/selftest/SelftestText.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace msgr::tool {
namespace {

constexpr std::string_view kStepColumns = "{:<17}{:<8}{:>10}{:>10}{:>13}{:>15}\n";

void print_fact(std::string_view name, const std::string& value) {
  fmt::print("{:<17}{}\n", name, printable(value));
}

const char* yes_or_no(bool value) { return value ? "yes" : "no"; }

std::string share_text(std::optional<uint64_t> copied, uint64_t moved) {
  if (!copied || moved == 0) {
    return "unknown";
  }
  return fmt::format("{:.1f}%", 100 * static_cast<double>(*copied) / static_cast<double>(moved));
}

std::string counters_text(const PortCounters& counters) {
  std::string text;
  for (const auto& [name, value] : counters) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, value);
  }
  return text.empty() ? "unknown" : text;
}

}  // namespace

void print_connection(const SelftestReport& report) {
  const ConnectionInfo& info = report.connection;
  print_fact("server", fmt::format("{} at {}, msgr {}", info.peer_name.to_string(),
                                   to_string(info.peer_addresses), report.server_version));
  print_fact("stack", fmt::format("{} ({}, {} mode)", info.stack, info.lossy ? "lossy" : "lossless",
                                  info.secure ? "secure" : "crc"));
  if (const std::optional<RdmaInfo>& rdma = info.rdma) {
    print_fact("device", fmt::format("{} port {}, {}, GID {}, MTU {}", rdma->device, rdma->port,
                                     rdma->protocol, rdma->gid_index, rdma->mtu_bytes));
    print_fact("granted",
               fmt::format("inline {} bytes, {} SGEs, SENDs of {} bytes, send queue {}, {} READs",
                           rdma->inline_bytes, rdma->send_sges, rdma->send_bytes,
                           rdma->send_queue_depth, rdma->read_depth));
    print_fact("", fmt::format("shared receive queue: {}; memory windows: {}; librdmacm: {}",
                               yes_or_no(rdma->uses_shared_receive_queue),
                               yes_or_no(rdma->has_memory_windows), yes_or_no(rdma->uses_rdma_cm)));
    print_fact("", fmt::format("bulk queue pair: {}", yes_or_no(rdma->uses_bulk_queue_pair)));
  }
  fmt::print("\n");
  fmt::print(kStepColumns, "STEP", "RESULT", "OPS/S", "MB/S", "COPIED HERE", "COPIED THERE");
  std::fflush(stdout);
}

void print_step(const StepReport& step) {
  if (step.error) {
    print_fact(step.name, "FAILED  " + step.error.message());
  } else {
    fmt::print(kStepColumns, step.name, "ok",
               fmt::format("{:.0f}", step.per_second(step.completed)),
               fmt::format("{:.1f}", step.per_second(step.bytes) / 1e6),
               share_text(step.copied_bytes, step.bytes),
               share_text(step.server_copied_bytes, step.bytes));
  }
  std::fflush(stdout);
}

void print_summary(const SelftestReport& report) {
  if (!report.steps.empty()) {
    fmt::print("\n");
    if (const std::optional<RoundTrip>& times = report.round_trip) {
      print_fact("round trip",
                 fmt::format("p50 {:.1f} us, p99 {:.1f} us", times->p50_us, times->p99_us));
    }
    print_fact("retransmissions", "here: " + counters_text(report.retransmissions));
    print_fact("", "there: " + counters_text(report.server_retransmissions));
  }
  for (const std::string& note : report.notes) {
    print_fact("note", note);
  }
  if (!report.error) {
    const bool on_rdma = std::ranges::all_of(
        report.steps, [](const StepReport& step) { return step.stack == "rdma"; });
    print_fact("result", on_rdma ? "passed over RDMA" : "passed, but NOT over RDMA");
  }
}

}  // namespace msgr::tool
