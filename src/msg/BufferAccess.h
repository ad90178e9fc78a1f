#pragma once

#include "msg/Buffer.h"

namespace msgr {

/// Lets the library put Buffers over storage of its own.
struct BufferAccess {
  /// Takes over one reference to `storage`.
  static Buffer adopt(detail::Storage* storage, MutableBytes bytes) { return {storage, bytes}; }
  static bool is_sole_owner(const Buffer& buffer) {
    return buffer.storage_->references.load(std::memory_order_acquire) == 1;
  }
};

}  // namespace msgr
