#include "msg/async/rdma/wire/RdmaWire.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Encoding.h"
#include "msg/Log.h"

namespace msgr::rdma {
namespace {

enum class RecordKind : uint8_t { hello = 1, refusal = 2 };

constexpr size_t kMaxRefusalTextBytes = 900;

struct RefusalCode {
  Refusal::Reason reason;
  Errc code;
};

/// The first row that matches counts, in either direction.
constexpr auto kRefusalCodes = std::to_array<RefusalCode>({
    {Refusal::Reason::no_device, Errc::no_device},
    {Refusal::Reason::over_limit, Errc::over_limit},
    {Refusal::Reason::over_limit, Errc::no_resources},
    {Refusal::Reason::mismatch, Errc::stack_mismatch},
    {Refusal::Reason::path_failed, Errc::unreachable},
    {Refusal::Reason::path_failed, Errc::device_failed},
});

Result<Record> decode_hello(Decoder& in) {
  QueuePairHello hello;
  in.get(hello.flags, hello.fabric, hello.mtu, hello.queue_pair, hello.first_packet,
         hello.flow_label, hello.buffer_bytes);
  for (uint8_t& byte : hello.gid) {
    in.get(byte);
  }
  in.get(hello.lid, hello.partition, hello.read_depth, hello.cm_port, hello.cm_cookie);
  // Queue pairs 0 and 1 are the fabric's own.
  const bool in_range = hello.fabric <= Fabric::iwarp && hello.mtu >= 1 && hello.mtu <= 5 &&
                        (hello.queue_pair >= 2 || hello.fabric == Fabric::iwarp) &&
                        hello.queue_pair < (1U << 24U) && hello.first_packet < (1U << 24U) &&
                        hello.flow_label < (1U << 20U) && hello.buffer_bytes >= 1024;
  if (in.error() || !in_range) {
    return Error(Errc::protocol_error, "the RDMA hello is cut short or has a value out of range");
  }
  return Record(hello);
}

}  // namespace

std::string_view to_string(Fabric fabric) {
  constexpr std::array<std::string_view, 4> kNames = {"InfiniBand", "RoCE v1", "RoCE v2", "iWARP"};
  return kNames.at(static_cast<size_t>(fabric));
}

Refusal Refusal::from(const Error& error) {
  const auto* found = std::ranges::find(kRefusalCodes, error.code(), &RefusalCode::code);
  return {found != kRefusalCodes.end() ? found->reason : Reason::failed, error.message()};
}

Error Refusal::to_error(std::string_view peer) const {
  const auto* found = std::ranges::find(kRefusalCodes, reason, &RefusalCode::reason);
  return {found != kRefusalCodes.end() ? found->code : Errc::connection_lost,
          fmt::format("{} gave up on RDMA, and says: {}", peer, printable(text))};
}

Buffer encode_record(const Record& record) {
  Encoder body;
  const auto* hello = std::get_if<QueuePairHello>(&record);
  if (hello != nullptr) {
    body.put(hello->flags, hello->fabric, hello->mtu, hello->queue_pair, hello->first_packet,
             hello->flow_label, hello->buffer_bytes)
        .put_raw(std::as_bytes(std::span(hello->gid)))
        .put(hello->lid, hello->partition, hello->read_depth, hello->cm_port, hello->cm_cookie);
  } else {
    const auto& refusal = std::get<Refusal>(record);
    body.put(refusal.reason, std::string_view(refusal.text).substr(0, kMaxRefusalTextBytes));
  }
  return Encoder()
      .put_raw(as_bytes(kRecordMagic))
      .put(kWireVersion, hello != nullptr ? RecordKind::hello : RecordKind::refusal,
           static_cast<uint16_t>(body.bytes().size()))
      .put_raw(body.bytes())
      .to_buffer();
}

Result<size_t> record_bytes(Bytes head) {
  const size_t body_bytes = Decoder(head.subspan(kRecordHeadBytes - 2)).read<uint16_t>();
  if (body_bytes > kMaxRecordBodyBytes) {
    return Error(Errc::too_large, fmt::format("an RDMA set-up record has {} bytes; the limit is {}",
                                              body_bytes, kMaxRecordBodyBytes));
  }
  return kRecordHeadBytes + body_bytes;
}

Result<Record> decode_whole_record(Bytes bytes) {
  if (bytes.size() >= kRecordHeadBytes && as_text(bytes).starts_with(kRecordMagic)) {
    if (const Result<size_t> size = record_bytes(bytes); size && *size == bytes.size()) {
      return decode_record(bytes);
    }
  }
  return Error(Errc::protocol_error, "an RDMA message does not hold one set-up record");
}

Result<Record> decode_record(Bytes record) {
  Decoder head(record.subspan(kRecordMagic.size()));
  const auto version = head.read<uint8_t>();
  const auto kind = head.read<RecordKind>();
  Decoder in(record.subspan(kRecordHeadBytes));
  // A refusal reads the same in every version, so that it can name a mismatch of versions.
  if (kind == RecordKind::refusal) {
    Refusal refusal;
    if (!in.get(refusal.reason, refusal.text).error()) {
      return Record(std::move(refusal));
    }
  } else if (version != kWireVersion) {
    return Error(Errc::stack_mismatch,
                 fmt::format("version {} of the RDMA wire format meets version {}; run matching "
                             "releases of msgr, or use async+auto",
                             version, kWireVersion));
  } else if (kind == RecordKind::hello) {
    return decode_hello(in);
  }
  return Error(Errc::protocol_error, "an RDMA set-up record does not decode");
}

}  // namespace msgr::rdma
