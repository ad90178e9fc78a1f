#pragma once

// Everything that crosses the wire; docs/rdma-wire.md is the specification.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "msg/Buffer.h"
#include "msg/Error.h"

namespace msgr::rdma {

// On the side channel

inline constexpr std::string_view kRecordMagic = "msgrRDMA";
inline constexpr uint8_t kWireVersion = 1;
inline constexpr size_t kRecordHeadBytes = 12;
inline constexpr size_t kMaxRecordBodyBytes = 1024;

enum class Fabric : uint8_t { infiniband = 0, roce_v1 = 1, roce_v2 = 2, iwarp = 3 };
std::string_view to_string(Fabric fabric);
inline bool is_roce(Fabric fabric) {
  return fabric == Fabric::roce_v1 || fabric == Fabric::roce_v2;
}

using Gid = std::array<uint8_t, 16>;

/// One end's queue pair and abilities. The dialler sends its own, then the listener does.
struct QueuePairHello {
  enum Flags : uint16_t {
    daemon = 1,    ///< The dialler may use the credits that are kept for daemons.
    probe = 2,     ///< The dialler only wants to know that the path works.
    use_cm = 4,    ///< Connect through librdmacm.
    can_pull = 8,  ///< This end accepts offers and one-sided access.
    bulk = 16,     ///< This end can move bulk data over a second queue pair, in place of offers.
  };

  uint16_t flags = 0;
  Fabric fabric = Fabric::roce_v2;
  uint8_t mtu = 0;  ///< An ibv_mtu.
  uint32_t queue_pair = 0;
  uint32_t first_packet = 0;
  uint32_t flow_label = 0;
  uint32_t buffer_bytes = 0;
  Gid gid{};
  uint16_t lid = 0;
  uint16_t partition = 0;
  uint8_t read_depth = 0;
  uint16_t cm_port = 0;
  uint64_t cm_cookie = 0;

  bool has(Flags flag) const { return (flags & flag) != 0; }
};

/// Why the sender turns a hello down, or gives up on a connection.
struct Refusal {
  enum class Reason : uint8_t {
    failed = 0,
    no_device = 1,
    over_limit = 2,
    mismatch = 3,
    path_failed = 4
  };

  static Refusal from(const Error& error);
  /// The error that the receiver of this refusal reports.
  Error to_error(std::string_view peer) const;

  Reason reason = Reason::failed;
  std::string text{};
};

using Record = std::variant<QueuePairHello, Refusal>;

Buffer encode_record(const Record& record);
/// The length of the whole record that begins with `head`, which has kRecordHeadBytes.
Result<size_t> record_bytes(Bytes head);
Result<Record> decode_record(Bytes record);
/// The same for bytes that have not been found to be one record.
Result<Record> decode_whole_record(Bytes bytes);

// On the queue pair

/// The start of every SEND.
struct Header {
  enum class Kind : uint8_t {
    feedback = 0,  ///< Nothing but this header.
    open = 1,      ///< The first message each way, padded to a full packet.
    // The steps of the stream:
    bytes = 2,
    offer = 3,  ///< Any bytes, then a PullOffer for the bytes that follow them.
    end = 4,
    pieces = 5,  ///< A PiecesStep.
    // The notices about bulk queue pairs:
    bulk_request = 6,  ///< A hello record, for a queue pair on which I will send.
    bulk_answer = 7,   ///< A hello or a refusal record.
    bulk_close = 8,    ///< I have closed the one on which I sent.
    bulk_ready = 9,    ///< The u32 sizes of receives that I have posted for your pieces.
  };
  enum Flags : uint8_t {
    starved = 1,          ///< I ran out of credits.
    recall = 2,           ///< Surrender the credits that you have on loan.
    answer = 4,           ///< Send me any message.
    staging_request = 8,  ///< I have bytes that I must copy to pinned memory to offer them.
    staging_permit = 16,  ///< I am reading: copy and offer them.
    crowded = 32,         ///< I have many bulk queue pairs: close yours once it is idle.
    end_received = 128,   ///< Your `end` has reached me. Sent on iWARP alone.
  };

  Kind kind = Kind::feedback;
  uint8_t flags = 0;
  uint8_t granted = 0;      ///< New credits for the receiver of this message.
  uint8_t surrendered = 0;  ///< Credits that the sender gives up.
  uint8_t finished = 0;     ///< Steps that the sender has finished with since it last said so.
  std::array<uint8_t, 3> reserved{};

  bool is_step() const { return kind >= Kind::bytes && kind <= Kind::pieces; }
  bool has(Flags flag) const { return (flags & flag) != 0; }
};

/// Bytes of the stream that the receiver is to fetch by RDMA READ.
struct PullOffer {
  uint64_t address = 0;
  uint32_t key = 0;
  uint32_t size = 0;
};

static_assert(sizeof(Header) == 8 && sizeof(PullOffer) == 16);

/// What a connection always has each way: two for the stream, and one that only returns credit.
inline constexpr unsigned kBaseCredits = 3;
/// The steps that may be sent and not yet reported as finished.
inline constexpr unsigned kMaxOpenSteps = 64;

}  // namespace msgr::rdma
