#pragma once

#include <algorithm>

#include "msg/Buffer.h"

namespace msgr {

/// Lets the library put Buffers over storage of its own, and see what they hold.
struct BufferAccess {
  /// Takes over one reference to `storage`.
  static Buffer adopt(detail::Storage* storage, MutableBytes bytes) { return {storage, bytes}; }
  /// The same, into a list that has never held anything. `bytes` is not empty.
  static void adopt_as_only_piece(BufferList& list, detail::Storage* storage, MutableBytes bytes) {
    list.only_.storage_ = storage;
    list.only_.bytes_ = bytes;
    list.size_ = bytes.size();
  }
  /// Null if the list has ever had several.
  static const Buffer* only_piece(const BufferList& list) {
    return list.many_ ? nullptr : &list.only_;
  }
  static const detail::Storage* storage_of(const Buffer& buffer) { return buffer.storage_; }
  static bool is_sole_owner(const Buffer& buffer) {
    return buffer.storage_->references.load(std::memory_order_acquire) == 1;
  }

  /// Records that `storage` gives out `size` bytes, and takes `overhead` more to do so.
  static void set_footprint(detail::Storage& storage, size_t size, size_t overhead) {
    storage.size_bytes = static_cast<uint32_t>(std::min(size, kMaxCountedBytes));
    storage.overhead_bytes = static_cast<uint32_t>(std::min(overhead, kMaxCountedBytes));
  }

  /// The memory that `buffer` keeps alive beyond its own bytes. A block's only owner is charged for
  /// the whole block. A buffer that shares its block cannot tell how long the others will keep it,
  /// so it is charged only a part of the overhead; many slices of one block then count little more
  /// than their bytes. One other reference is assumed to be the variable that it was copied from.
  static size_t overhead_of(const Buffer& buffer) {
    const detail::Storage* storage = buffer.storage_;
    if (storage == nullptr) {
      return 0;
    }
    const size_t size = buffer.size();
    const size_t others = storage->references.load(std::memory_order_relaxed) - 1;
    if (others == 0) {
      return storage->overhead_bytes + (std::max<size_t>(storage->size_bytes, size) - size);
    }
    return std::min<size_t>(storage->overhead_bytes, kSmallBlockOverheadBytes + size / 4) / others;
  }

 private:
  /// Without a cap, the last slice of a huge buffer could be sent only when every queue is empty.
  static constexpr size_t kMaxCountedBytes = size_t{16} << 20U;
  /// The fixed overhead of a block from Messenger::allocate(). Rounding adds up to a quarter more.
  static constexpr size_t kSmallBlockOverheadBytes = 2 * kPageBytes + 512;
};

}  // namespace msgr
