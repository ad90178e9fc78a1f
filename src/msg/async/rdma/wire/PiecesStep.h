#pragma once

// The bodies of the messages that direct bulk data; docs/rdma-wire.md is the specification.

#include <cstdint>
#include <optional>
#include <vector>

#include "msg/Buffer.h"

namespace msgr::rdma {

/// The most in one piece of bulk data.
inline constexpr size_t kMaxPieceBytes = size_t{1} << 20U;
/// The most receives that may be reported as ready and not yet be filled.
inline constexpr size_t kMaxReadyReceives = 256;
/// The most that one `bulk_ready` message reports.
inline constexpr size_t kMaxReceivesPerNotice = 128;

/// A stretch of the stream, some of which goes over the bulk queue pair.
struct PiecesStep {
  struct Entry {
    enum class Kind : uint32_t {
      bytes = 0,    ///< The next `size` bytes are in this message.
      section = 1,  ///< The reader will want the next `size` bytes in one buffer.
      piece = 2,    ///< The next `size` bytes are bulk data.
    };

    Kind kind;
    uint32_t size;
  };

  static constexpr size_t kMaxEntries = 64;
  /// What comes before the bytes.
  static constexpr size_t kMaxTableBytes = sizeof(uint16_t) + kMaxEntries * sizeof(Entry);

  /// Empty if `body` breaks a rule. The bytes are copied.
  static std::optional<PiecesStep> decode(Bytes body);
  /// Returns the part of `out` that it has filled.
  Bytes encode(MutableBytes out) const;
  size_t bulk_bytes() const;

  std::vector<Entry> entries;
  BufferList bytes;  ///< Those of all the `bytes` entries.
};

}  // namespace msgr::rdma
