#pragma once

#include <sys/uio.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "msg/Callback.h"
#include "msg/Export.h"

namespace msgr {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr size_t kPageBytes = 4096;

inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Registration;

namespace detail {

/// The reference-counted owner of the memory behind some Buffers.
struct Storage {
  void retain() { references.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    // A sole owner cannot race with anyone, which saves the locked instruction.
    if (references.load(std::memory_order_acquire) == 1 ||
        references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy(this);
    }
  }

  void (*destroy)(Storage*) = nullptr;
  Registration* registration = nullptr;
  std::atomic<size_t> references = 1;
  // What it counts for against the queues' limits: its usable bytes, and the overhead beyond them.
  uint32_t size_bytes = 0;
  uint32_t overhead_bytes = 0;
};

}  // namespace detail

/// A reference-counted slice of memory. Copies and slices share the bytes, and the last one frees
/// them, on whichever thread drops it. A Buffer may outlive its Messenger. Do not change its bytes
/// once it has been sent. Allocation failure throws std::bad_alloc.
class MSGR_API Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer& other) : storage_(other.storage_), bytes_(other.bytes_) {
    if (storage_ != nullptr) {
      storage_->retain();
    }
  }
  Buffer(Buffer&& other) noexcept
      : storage_(std::exchange(other.storage_, nullptr)), bytes_(std::exchange(other.bytes_, {})) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Buffer() {
    if (storage_ != nullptr) {
      storage_->release();
    }
  }

  /// Uninitialised memory. For bulk data prefer Messenger::allocate(), which can save a copy.
  static Buffer allocate(size_t size);
  static Buffer copy_of(Bytes bytes);
  static Buffer copy_of(std::string_view text) { return copy_of(as_bytes(text)); }
  /// Refers to the application's memory without copying it. The memory must stay valid until
  /// `on_release` runs, which is when no Buffer refers to it any more.
  static Buffer wrap(MutableBytes memory, Task on_release);

  /// The same bytes with a separate reference count. `on_release` runs when the result and all its
  /// copies and slices are gone, even if this buffer lives on.
  Buffer with_release(Task on_release) const;

  /// Throws std::out_of_range if the slice does not lie within this buffer.
  Buffer slice(size_t offset, size_t size) const;
  Buffer slice(size_t offset) const { return slice(offset, size() - offset); }

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  MutableBytes bytes() const { return bytes_; }
  std::string_view text() const { return as_text(bytes_); }

  /// Not null if devices may use the memory directly. See Messenger::register_memory().
  Registration* registration() const {
    return storage_ != nullptr ? storage_->registration : nullptr;
  }

 private:
  friend class BufferList;
  friend struct BufferAccess;

  /// Takes over one reference to `storage`.
  Buffer(detail::Storage* storage, MutableBytes bytes) : storage_(storage), bytes_(bytes) {}

  detail::Storage* storage_ = nullptr;
  MutableBytes bytes_;
};

/// A sequence of bytes held in any number of Buffers, none of them empty. Copies share the bytes.
class MSGR_API BufferList {
 public:
  BufferList() = default;
  BufferList(Buffer buffer) { append(std::move(buffer)); }
  BufferList(const BufferList& other) { append(other); }
  BufferList(BufferList&& other) noexcept
      : only_(std::move(other.only_)),
        many_(std::move(other.many_)),
        size_(std::exchange(other.size_, 0)) {}
  BufferList& operator=(BufferList other) noexcept {
    std::swap(only_, other.only_);
    std::swap(many_, other.many_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~BufferList() = default;

  /// The number of bytes.
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// The pieces in order, valid until the list changes.
  std::span<const Buffer> buffers() const {
    if (many_) {
      return std::span<const Buffer>(many_->buffers).subspan(many_->first);
    }
    return {&only_, size_ == 0 ? 0U : 1U};
  }

  void append(Buffer buffer) {
    if (size_ == 0 && !many_) {
      size_ = buffer.size();
      only_ = size_ == 0 ? Buffer() : std::move(buffer);
    } else {
      append_another(std::move(buffer));
    }
  }
  void append(const BufferList& other);
  /// Appends a copy.
  void append(std::string_view text) { append(Buffer::copy_of(text)); }

  void clear();
  /// These throw std::out_of_range if they reach past the end.
  void drop_front(size_t size);
  BufferList take_front(size_t size);
  BufferList slice(size_t offset, size_t size) const;
  void copy_to(MutableBytes destination, size_t offset = 0) const;

  /// All the bytes in one Buffer. They are copied only if the list has several pieces.
  Buffer contiguous() const;
  std::string to_string() const;
  std::vector<iovec> iovecs() const;

  /// Compares the bytes, however they are split.
  bool operator==(const BufferList& other) const;

 private:
  friend struct BufferAccess;

  struct Many {
    ~Many();  // Out of line, which keeps the destructor of a list small enough to inline.
    std::vector<Buffer> buffers;
    size_t first = 0;
  };

  void append_another(Buffer buffer);

  // One piece, the usual case, needs no allocation.
  Buffer only_;
  std::unique_ptr<Many> many_;
  size_t size_ = 0;
};

}  // namespace msgr
