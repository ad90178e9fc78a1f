#include "msg/Buffer.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <stdexcept>

#include "msg/internal/BufferAccess.h"
#include "msg/os/Heap.h"

namespace msgr {
namespace {

/// The bytes follow it in the same allocation.
struct alignas(std::max_align_t) InlineStorage : detail::Storage {};

/// A smaller buffer is freed unnoticed, since its message is noticed and is the larger.
constexpr size_t kNoticedBytes = 256;

void free_small_storage(detail::Storage* storage) { ::operator delete(storage); }

void free_noticed_storage(detail::Storage* storage) {
  FreedBytes::add(storage->size_bytes);
  ::operator delete(storage);
}

struct LentStorage : detail::Storage {
  /// `size` and `overhead` describe the memory that is held until `release` runs.
  LentStorage(Buffer lender, Task release, size_t size, size_t overhead)
      : inner(std::move(lender)), on_release(std::move(release)) {
    constexpr size_t kTypicalTaskBytes = 32;
    BufferAccess::set_footprint(*this, size,
                                overhead + heap_bytes(sizeof(LentStorage)) + kTypicalTaskBytes);
    registration = inner.registration();
    destroy = [](Storage* storage) {
      std::unique_ptr<LentStorage> self(static_cast<LentStorage*>(storage));
      self->inner = {};
      if (self->on_release) {
        self->on_release();
      }
    };
  }

  Buffer inner;
  Task on_release;
};

[[noreturn]] void throw_out_of_range(size_t offset, size_t size, size_t total) {
  throw std::out_of_range(std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                          " do not lie within " + std::to_string(total) + " bytes");
}

inline void check_range(size_t offset, size_t size, size_t total) {
  if (offset > total || size > total - offset) {
    throw_out_of_range(offset, size, total);
  }
}

/// Calls `visit(buffer, offset, size)` for each piece of a range of `list`.
template <typename Visit>
void visit_range(const BufferList& list, size_t offset, size_t size, Visit visit) {
  check_range(offset, size, list.size());
  for (const Buffer& buffer : list.buffers()) {
    if (size == 0) {
      return;
    }
    if (offset >= buffer.size()) {
      offset -= buffer.size();
      continue;
    }
    const size_t part = std::min(size, buffer.size() - offset);
    visit(buffer, std::exchange(offset, 0), part);
    size -= part;
  }
}

}  // namespace

Buffer Buffer::allocate(size_t size) {
  if (size == 0) {
    return {};
  }
  if (size > PTRDIFF_MAX - sizeof(InlineStorage)) {
    throw std::bad_alloc();
  }
  auto* storage = new (::operator new(sizeof(InlineStorage) + size)) InlineStorage;
  storage->destroy = size < kNoticedBytes ? free_small_storage : free_noticed_storage;
  BufferAccess::set_footprint(*storage, size, heap_bytes(sizeof(InlineStorage) + size) - size);
  return {storage, {reinterpret_cast<std::byte*>(storage + 1), size}};
}

Buffer Buffer::copy_of(Bytes bytes) {
  Buffer buffer = allocate(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), buffer.data());  // GCC 12's ranges::copy() goes by bytes.
  return buffer;
}

Buffer Buffer::wrap(MutableBytes memory, Task on_release) {
  const size_t held_bytes = on_release ? memory.size() : 0;
  return {new LentStorage({}, std::move(on_release), held_bytes, 0), memory};
}

Buffer Buffer::with_release(Task on_release) const {
  const size_t overhead = BufferAccess::overhead_of(*this);
  // The bytes of a shared buffer are not held for the result's sake, so its slices do not count
  // them.
  const size_t held_bytes = storage_ != nullptr && BufferAccess::is_sole_owner(*this) ? size() : 0;
  return {new LentStorage(*this, std::move(on_release), held_bytes, overhead), bytes_};
}

Buffer Buffer::slice(size_t offset, size_t size) const {
  check_range(offset, size, bytes_.size());
  Buffer part = *this;
  part.bytes_ = bytes_.subspan(offset, size);
  return part;
}

BufferList::Many::~Many() = default;

void BufferList::append_another(Buffer buffer) {
  if (buffer.empty()) {
    return;
  }
  const size_t added = buffer.size();
  Buffer* last = size_ == 0 ? nullptr : many_ ? &many_->buffers.back() : &only_;
  if (last != nullptr && last->storage_ == buffer.storage_ &&
      last->data() + last->size() == buffer.data()) {
    last->bytes_ = {last->data(), last->size() + added};
  } else {
    if (!many_) {
      auto many = std::make_unique<Many>();
      many->buffers.reserve(4);
      many->buffers.push_back(std::move(only_));
      many_ = std::move(many);
    }
    many_->buffers.push_back(std::move(buffer));
  }
  size_ += added;
}

void BufferList::append(const BufferList& other) {
  if (&other == this) {
    append(BufferList(other));
    return;
  }
  for (const Buffer& buffer : other.buffers()) {
    append(buffer);
  }
}

void BufferList::clear() { *this = {}; }

void BufferList::drop_front(size_t size) {
  check_range(0, size, size_);
  size_ -= size;
  while (size > 0) {
    Buffer& first = many_ ? many_->buffers[many_->first] : only_;
    if (size < first.size()) {
      first.bytes_ = first.bytes_.subspan(size);
      break;
    }
    size -= first.size();
    first = {};
    if (many_) {
      ++many_->first;
    }
  }
  // Closing the gap only when it is half of the vector keeps a list that is used as a queue linear.
  if (many_ && many_->first * 2 >= many_->buffers.size()) {
    const auto gap = static_cast<std::ptrdiff_t>(std::exchange(many_->first, 0));
    many_->buffers.erase(many_->buffers.begin(), many_->buffers.begin() + gap);
  }
}

BufferList BufferList::take_front(size_t size) {
  BufferList front = slice(0, size);
  drop_front(size);
  return front;
}

BufferList BufferList::slice(size_t offset, size_t size) const {
  BufferList part;
  visit_range(*this, offset, size, [&](const Buffer& buffer, size_t at, size_t length) {
    part.append(buffer.slice(at, length));
  });
  return part;
}

void BufferList::copy_to(MutableBytes destination, size_t offset) const {
  std::byte* out = destination.data();
  visit_range(*this, offset, destination.size(),
              [&](const Buffer& buffer, size_t at, size_t length) {
                std::memcpy(out, buffer.data() + at, length);
                out += length;
              });
}

Buffer BufferList::contiguous() const {
  if (buffers().size() == 1) {
    return buffers().front();
  }
  Buffer whole = Buffer::allocate(size_);
  copy_to(whole.bytes());
  return whole;
}

std::string BufferList::to_string() const {
  std::string text(size_, '\0');
  copy_to(std::as_writable_bytes(std::span(text)));
  return text;
}

std::vector<iovec> BufferList::iovecs() const {
  std::vector<iovec> vectors;
  vectors.reserve(buffers().size());
  for (const Buffer& buffer : buffers()) {
    vectors.push_back({buffer.data(), buffer.size()});
  }
  return vectors;
}

bool BufferList::operator==(const BufferList& other) const {
  if (size_ != other.size_) {
    return false;
  }
  auto next_theirs = other.buffers().begin();
  Bytes theirs;
  for (const Buffer& buffer : buffers()) {
    for (Bytes ours = buffer.bytes(); !ours.empty();) {
      if (theirs.empty()) {
        theirs = (next_theirs++)->bytes();
      }
      const size_t common = std::min(ours.size(), theirs.size());
      if (std::memcmp(ours.data(), theirs.data(), common) != 0) {
        return false;
      }
      ours = ours.subspan(common);
      theirs = theirs.subspan(common);
    }
  }
  return true;
}

}  // namespace msgr
