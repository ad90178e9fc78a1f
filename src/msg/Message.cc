#include <array>
#include <cstring>
#include <new>

#include "msg/internal/BufferAccess.h"
#include "msg/internal/EnvelopeCache.h"
#include "msg/internal/MessageAccess.h"
#include "msg/os/Heap.h"

namespace msgr {
namespace {

/// Starts the allocation that holds a Message and then its inline sections. The Message counts as
/// one reference, so a section may outlive it.
struct Envelope : detail::Storage {
  void refund() {
    if (account) {
      std::exchange(account, nullptr)->refund(charged_bytes);
    }
  }

  std::shared_ptr<ReceiveAccount> account;
  uint64_t charged_bytes = 0;
};

static_assert(sizeof(Envelope) % alignof(Message) == 0);

Envelope& envelope_of(void* message) { return *(static_cast<Envelope*>(message) - 1); }

/// The envelope holds no account by now, so its destructor has nothing to do.
template <bool Cached>
void destroy_envelope(detail::Storage* storage) {
  if (!Cached) {
    FreedBytes::add(storage->size_bytes + storage->overhead_bytes);
  }
  Cached ? EnvelopeCache::give_back(storage) : ::operator delete(storage);
}

template <bool Cached>
void refund_and_destroy(detail::Storage* storage) {
  static_cast<Envelope*>(storage)->refund();
  destroy_envelope<Cached>(storage);
}

/// A piece of a section in memory of its own, which keeps its message's charge until it is gone.
struct ChargedPiece : detail::Storage {
  ChargedPiece(const Buffer& piece, Envelope& charged) : envelope(charged) {
    BufferAccess::set_footprint(
        *this, BufferAccess::is_sole_owner(piece) ? piece.size() : 0,
        BufferAccess::overhead_of(piece) + heap_bytes(EnvelopeCache::kBlockBytes));
    memory = piece;
    registration = piece.registration();
    envelope.retain();
    destroy = [](Storage* storage) {
      auto* self = static_cast<ChargedPiece*>(storage);
      Envelope& last = self->envelope;
      self->~ChargedPiece();
      EnvelopeCache::give_back(self);
      last.release();
    };
  }

  Buffer memory;
  Envelope& envelope;
};

static_assert(sizeof(ChargedPiece) <= EnvelopeCache::kBlockBytes);

constexpr size_t word_aligned(size_t size) { return (size + 7) & ~size_t{7}; }

/// What a piece holds beyond its bytes, and beyond the envelope, which is counted by itself.
inline size_t piece_overhead(const Buffer& piece, const Envelope& envelope) {
  return BufferAccess::storage_of(piece) == &envelope ? 0 : BufferAccess::overhead_of(piece);
}

[[gnu::noinline]] size_t pieces_overhead(const BufferList& section, const Envelope& envelope) {
  // They are kept in a vector, which may be half empty.
  size_t bytes = (2 * section.buffers().size() + 2) * sizeof(Buffer);
  for (const Buffer& piece : section.buffers()) {
    bytes += piece_overhead(piece, envelope);
  }
  return bytes;
}

[[gnu::always_inline]] inline size_t section_overhead(const BufferList& section,
                                                      const Envelope& envelope) {
  if (section.empty()) {
    return 0;
  }
  const std::span<const Buffer> pieces = section.buffers();
  return pieces.size() == 1 ? piece_overhead(pieces[0], envelope)
                            : pieces_overhead(section, envelope);
}

}  // namespace

/// Calls `fill(section)` for each inline section in turn.
[[gnu::always_inline]] inline MessagePtr MessageAccess::make(size_t front_bytes,
                                                             size_t middle_bytes, size_t data_bytes,
                                                             auto fill) {
  const size_t size = sizeof(Envelope) + sizeof(Message) + word_aligned(front_bytes) +
                      word_aligned(middle_bytes) + data_bytes;
  const bool cached = size <= EnvelopeCache::kBlockBytes;
  auto* envelope = new (cached ? EnvelopeCache::take() : ::operator new(size)) Envelope;
  envelope->destroy = cached ? destroy_envelope<true> : destroy_envelope<false>;
  // Inline sections are small, so these fit.
  const size_t section_bytes = front_bytes + middle_bytes + data_bytes;
  envelope->size_bytes = static_cast<uint32_t>(section_bytes);
  envelope->overhead_bytes = static_cast<uint32_t>(
      (cached ? heap_bytes(EnvelopeCache::kBlockBytes) : heap_bytes(size)) - section_bytes);
  MessagePtr message(::new (envelope + 1) Message);
  message->overhead_bytes_ = envelope->overhead_bytes;

  auto* front = reinterpret_cast<std::byte*>(message.get() + 1);
  std::byte* middle = front + word_aligned(front_bytes);
  std::byte* data = middle + word_aligned(middle_bytes);
  size_t references = 1;
  const auto carve = [&](BufferList& section, MutableBytes bytes) {
    if (!bytes.empty()) {
      ++references;
      BufferAccess::adopt_as_only_piece(section, envelope, bytes);
      fill(bytes);
    }
  };
  carve(message->front, {front, front_bytes});
  carve(message->middle, {middle, middle_bytes});
  carve(message->data, {data, data_bytes});
  envelope->references.store(references, std::memory_order_relaxed);
  return message;
}

MessagePtr MessageAccess::make(size_t front_bytes, size_t middle_bytes, size_t data_bytes) {
  return make(front_bytes, middle_bytes, data_bytes, [](MutableBytes /*section*/) {});
}

[[gnu::flatten]] MessagePtr MessageAccess::copy_of(const std::byte* sections, size_t front_bytes,
                                                   size_t middle_bytes, size_t data_bytes) {
  return make(front_bytes, middle_bytes, data_bytes, [&sections](MutableBytes section) {
    std::memcpy(section.data(), std::exchange(sections, sections + section.size()), section.size());
  });
}

uint64_t MessageAccess::weigh(Message& message) {
  const Envelope& envelope = envelope_of(&message);
  message.overhead_bytes_ = envelope.overhead_bytes + section_overhead(message.front, envelope) +
                            section_overhead(message.middle, envelope) +
                            section_overhead(message.data, envelope);
  return message.overhead_bytes_ + message.size();
}

void MessageAccess::charge(Message& message, std::shared_ptr<ReceiveAccount> account,
                           uint64_t bytes) {
  Envelope& envelope = envelope_of(&message);
  envelope.account = std::move(account);
  envelope.charged_bytes = bytes;
  envelope.destroy = envelope.destroy == destroy_envelope<true> ? refund_and_destroy<true>
                                                                : refund_and_destroy<false>;
}

BufferList MessageAccess::share_charge(Message& message, BufferList section) {
  Envelope& envelope = envelope_of(&message);
  if (!envelope.account) {
    return section;
  }
  BufferList shared;
  for (const Buffer& piece : section.buffers()) {
    shared.append(BufferAccess::adopt(new (EnvelopeCache::take()) ChargedPiece(piece, envelope),
                                      piece.bytes()));
  }
  return shared;
}

void Message::release_throttle() { envelope_of(this).refund(); }

void Message::operator delete(void* message) { envelope_of(message).release(); }

// Flattened, so that all that concerns inline sections folds away.
[[gnu::flatten]] MessagePtr make_message(uint16_t type) {
  MessagePtr message = MessageAccess::make(0, 0, 0);
  message->type = type;
  return message;
}

[[gnu::flatten]] MessagePtr allocate_message(uint16_t type, size_t front_bytes) {
  const bool shares = front_bytes <= kInlineSectionBytes;
  MessagePtr message = MessageAccess::make(shares ? front_bytes : 0, 0, 0);
  message->type = type;
  if (!shares) {
    message->front = Buffer::allocate(front_bytes);
  }
  return message;
}

std::string_view to_string(Outcome outcome) {
  constexpr std::array<std::string_view, 4> kNames = {"acknowledged", "sent", "not_sent",
                                                      "unknown"};
  return kNames.at(static_cast<size_t>(outcome));
}

}  // namespace msgr
