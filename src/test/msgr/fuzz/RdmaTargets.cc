// The RDMA stack's set-up records, the header in front of each SEND, and packed remote keys.

#include <cstring>

#include "msg/Encoding.h"
#include "msg/RemoteKey.h"
#include "msg/async/rdma/wire/FlowControl.h"
#include "msg/async/rdma/wire/PiecesStep.h"
#include "msg/async/rdma/wire/RdmaWire.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

void fuzz_rdma_hello(std::string_view input) {
  if (input.size() < rdma::kRecordHeadBytes) {
    return;
  }
  const Result<size_t> size = rdma::record_bytes(as_bytes(input).first(rdma::kRecordHeadBytes));
  if (!size || *size > input.size()) {
    return;
  }
  const Result<rdma::Record> record =
      rdma::decode_record(Buffer::copy_of(input.substr(0, *size)).bytes());
  check_printable(record.error());
  if (!record) {
    return;
  }
  if (const auto* hello = std::get_if<rdma::QueuePairHello>(&*record)) {
    MSGR_ASSERT(!to_string(hello->fabric).empty());
  } else {
    check_printable(std::get<rdma::Refusal>(*record).to_error("the peer"));
  }
  const Buffer written = rdma::encode_record(*record);
  MSGR_ASSERT(rdma::encode_record(*rdma::decode_record(written.bytes())).text() == written.text());
}

Seeds rdma_hello_seeds() {
  const rdma::QueuePairHello hello{.mtu = 3, .queue_pair = 17, .buffer_bytes = 8192};
  return {std::string(rdma::encode_record(hello).text()),
          std::string(rdma::encode_record(rdma::Refusal{.text = "no device"}).text())};
}

/// Each step is a header from the peer, then a byte that says what this end does. Whatever the
/// peer says, it must never be granted more than the buffers that are posted for it.
void fuzz_rdma_headers(std::string_view input) {
  rdma::FlowControl flow;
  int64_t peer_credits = rdma::kBaseCredits;
  uint64_t steps_held = 0;
  const auto send = [&](rdma::Header::Kind kind) { peer_credits += flow.stamp(kind).granted; };
  while (input.size() >= sizeof(rdma::Header)) {
    rdma::Header header;
    std::memcpy(static_cast<void*>(&header), input.data(), sizeof header);
    input.remove_prefix(sizeof header);
    if (!flow.accept(header)) {
      return;
    }
    flow.reposted();
    peer_credits -= 1 + header.surrendered;
    steps_held += header.is_step() ? 1 : 0;

    const unsigned action = take_byte(input);
    if ((action & 1U) != 0 && steps_held > 0) {
      --steps_held;
      flow.finish_step();
    }
    if ((action & 2U) != 0 && flow.window() < rdma::kMaxWindow) {
      flow.widen(1);
    }
    if ((action & 4U) != 0) {
      flow.narrow_to(rdma::kBaseCredits);
    }
    if ((action & 8U) != 0 && flow.may_send_step()) {
      send(rdma::Header::Kind::bytes);
    }
    if ((action & 16U) != 0 && flow.feedback_due()) {
      send(rdma::Header::Kind::feedback);
    }
    MSGR_ASSERT(peer_credits >= 0 && peer_credits <= flow.window());
    MSGR_ASSERT(flow.window() >= rdma::kBaseCredits && flow.window() <= rdma::kMaxWindow);
    MSGR_ASSERT(steps_held <= rdma::kMaxOpenSteps);
    MSGR_ASSERT(flow.steps_confirmed() <= flow.steps_sent());
  }
}

Seeds rdma_header_seeds() {
  const rdma::Header header{.kind = rdma::Header::Kind::bytes, .granted = 1};
  const std::string step = std::string(as_text(std::as_bytes(std::span(&header, 1)))) + '\x1b';
  return {step + step + step + step};
}

void fuzz_rdma_pieces(std::string_view input) {
  check_printable(rdma::decode_whole_record(as_bytes(input)).error());
  if (const std::optional<rdma::PiecesStep> step = rdma::PiecesStep::decode(as_bytes(input))) {
    std::vector<std::byte> written(input.size());
    MSGR_ASSERT(as_text(step->encode(written)) == input);
    MSGR_ASSERT(step->bulk_bytes() <= rdma::PiecesStep::kMaxEntries * rdma::kMaxPieceBytes);
  }
}

Seeds rdma_pieces_seeds() {
  using Kind = rdma::PiecesStep::Entry::Kind;
  const rdma::PiecesStep step{{{Kind::bytes, 4}, {Kind::section, 5000}, {Kind::piece, 5000}},
                              Buffer::copy_of("head")};
  std::array<std::byte, 64> body{};
  return {std::string(as_text(step.encode(body))), rdma_hello_seeds().front()};
}

void fuzz_packed_key(std::string_view input) {
  const Result<RemoteKey> key = RemoteKey::unpack(as_bytes(input));
  check_printable(key.error());
  MSGR_ASSERT(!key || allows(Access::read_write, key->access()));
  MSGR_ASSERT(!key || !RemoteKey::unpack(as_bytes(input.substr(0, input.size() - 1))));
}

Seeds packed_key_seeds() {
  constexpr uint64_t kField = 4096;
  Encoder out;
  out.versioned(1, 1, [&] { out.put(Access::read, true, kField, kField, kField, kField, 7); });
  const bool valid = static_cast<bool>(RemoteKey::unpack(out.bytes()));
  MSGR_ASSERT(valid);
  return {std::string(as_text(out.bytes()))};
}

}  // namespace

std::vector<Target> rdma_targets() {
  return {{"rdma_hello", fuzz_rdma_hello, rdma_hello_seeds},
          {"rdma_headers", fuzz_rdma_headers, rdma_header_seeds},
          {"rdma_pieces", fuzz_rdma_pieces, rdma_pieces_seeds},
          {"packed_key", fuzz_packed_key, packed_key_seeds}};
}

}  // namespace msgr::fuzz
