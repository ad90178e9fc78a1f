#pragma once

// The few of Ceph's messages that these programs need, under Ceph's names. Each is only written or
// only read, and fields that are not used stay zero.

#include <msg/Policy.h>
#include <msg/TypedMessage.h>

namespace mini {

using Uuid = std::array<uint8_t, 16>;

template <size_t Size>
inline constexpr std::array<uint8_t, Size> kZeros{};

/// Where an object belongs, as of one epoch of the OSD map.
struct Placement {
  uint32_t epoch = 0;
  int64_t pool = 0;
  uint32_t hash = 0;   ///< Of the object's name.
  uint32_t group = 0;  ///< The placement group within the pool.
  int32_t osd = -1;    ///< The group's primary; -1 while none of its OSDs is up.
  msgr::Address address{};
};

/// Ceph's utime_t: the time since 1970.
struct Timestamp {
  uint32_t seconds = 0;
  uint32_t nanoseconds = 0;

  void encode(msgr::Encoder& out) const { out.put(seconds, nanoseconds); }
  void decode(msgr::Decoder& in) { in.get(seconds, nanoseconds); }
};

enum class Operation : uint16_t { read = 0x1201, stat = 0x1202, write_full = 0x2202 };

/// One operation on a whole object. The bytes to write are the message's data.
struct MOSDOp {
  static constexpr uint16_t kType = 42, kVersion = 8, kCompatVersion = 3;
  static constexpr uint32_t kOnDisk = 0x4, kRead = 0x10, kWrite = 0x20;
  /// A full pool then refuses the write, which it would otherwise drop in silence.
  static constexpr uint32_t kFullTry = 0x800000;

  Operation operation{};
  std::string object{};
  uint32_t data_bytes = 0;
  Timestamp modified{};
  Placement placement{};
  int32_t attempt = 0;

  void encode(msgr::Encoder& out) const {
    constexpr int8_t kNoShard = -1;
    constexpr int32_t kNoPreferredOsd = -1;
    constexpr int64_t kHashTheName = -1, kNoSnapshot = -2;

    out.versioned(1, 1, [&] {
      out.put(uint8_t{1}, placement.pool, placement.group, kNoPreferredOsd, kNoShard);
    });
    out.put(placement.hash, placement.epoch);
    out.put(operation == Operation::write_full ? kWrite | kOnDisk | kFullTry : kRead);
    out.versioned(2, 2, [&] { out.put(kZeros<21>); });  // The request's id: our gid and the tid.
    out.put(kZeros<28>, modified);                      // No trace, and no incarnation.
    out.versioned(6, 3, [&] {                           // No locator key, and no namespace.
      out.put(placement.pool, kNoPreferredOsd, std::string(), std::string(), kHashTheName);
    });
    out.put(object, uint16_t{1});
    // No flags and no offset. To read 0 bytes is to read them all.
    out.put(operation, kZeros<12>, uint64_t{data_bytes}, kZeros<12>, data_bytes);
    out.put(kNoSnapshot, kZeros<12>, attempt, msgr::kCephFeatures);
  }
  void decode(msgr::Decoder& in) { in.fail("only an OSD reads this"); }
};

/// What was read is the message's data.
struct MOSDOpReply {
  static constexpr uint16_t kType = 43, kVersion = 8;

  int32_t result = 0;  ///< A negative errno on failure.

  void encode(msgr::Encoder& /*out*/) const {}
  void decode(msgr::Decoder& in) {
    in.read<std::string>();  // The object,
    in.get_raw(17 + 8);      // its group, and flags.
    in.get(result);
  }
};

/// Asks the monitors to mark an OSD up.
struct MOSDBoot {
  static constexpr uint16_t kType = 71, kVersion = 7, kCompatVersion = 7;

  uint64_t epoch = 0;  ///< Of the latest OSD map that we know.
  Uuid cluster{};
  int32_t osd = 0;
  Uuid uuid{};
  msgr::AddressList addresses{};

  void encode(msgr::Encoder& out) const {
    out.put(epoch, int16_t{-1}, uint64_t{0});
    out.versioned(9, 5, [&] { out.put(cluster, osd, kZeros<64>, uuid, kZeros<20>); });
    // One address serves for replication and both kinds of heartbeat. There is no metadata.
    out.put(addresses, addresses, kZeros<4>, addresses, kZeros<4>, msgr::kCephFeatures);
  }
  void decode(msgr::Decoder& in) { in.fail("only a monitor reads this"); }
};

/// What `ceph tell` sends.
struct MCommand {
  static constexpr uint16_t kType = 97;

  Uuid cluster{};
  std::vector<std::string> json{};

  void encode(msgr::Encoder& out) const { out.put(cluster, json); }
  void decode(msgr::Decoder& in) { in.get(cluster, json); }
};

/// The command's output is the message's data.
struct MCommandReply {
  static constexpr uint16_t kType = 98;

  int32_t result = 0;
  std::string remark{};

  void encode(msgr::Encoder& out) const { out.put(result, remark); }
  void decode(msgr::Decoder& in) { in.get(result, remark); }
};

}  // namespace mini
