#include <array>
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

template <bool Cached>
void destroy_envelope(detail::Storage* storage) {
  auto* envelope = static_cast<Envelope*>(storage);
  envelope->refund();
  if (!Cached) {
    FreedBytes::add(envelope->size_bytes + envelope->overhead_bytes);
  }
  envelope->~Envelope();
  Cached ? EnvelopeCache::give_back(envelope) : ::operator delete(envelope);
}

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

MessagePtr MessageAccess::make(size_t front_bytes, size_t middle_bytes, size_t data_bytes) {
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

  size_t references = 1;
  auto* next = reinterpret_cast<std::byte*>(message.get() + 1);
  const auto carve = [&](BufferList& section, size_t bytes) {
    if (bytes > 0) {
      ++references;
      section.append(BufferAccess::adopt(envelope, {next, bytes}));
      next += word_aligned(bytes);
    }
  };
  carve(message->front, front_bytes);
  carve(message->middle, middle_bytes);
  carve(message->data, data_bytes);
  envelope->references.store(references, std::memory_order_relaxed);
  return message;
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
}

BufferList MessageAccess::share_charge(Message& message, BufferList section) {
  Envelope& envelope = envelope_of(&message);
  if (!envelope.account) {
    return section;
  }
  envelope.retain();
  const Buffer hold = BufferAccess::adopt(&envelope, {});
  BufferList shared;
  for (const Buffer& buffer : section.buffers()) {
    shared.append(buffer.with_release([hold] {}));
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

std::string_view to_string(Outcome outcome) {
  constexpr std::array<std::string_view, 4> kNames = {"acknowledged", "sent", "not_sent",
                                                      "unknown"};
  return kNames.at(static_cast<size_t>(outcome));
}

}  // namespace msgr
