// A ring in shared memory, of which the peer may change any byte between any two steps.

#include <algorithm>
#include <cstring>

#include "msg/async/shm/RingReader.h"
#include "msg/async/shm/RingWriter.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

enum class RingStep : uint8_t { write, offer, read, scribble, move_index, narrow, count };

/// One ring with both its ends. Until the first scribble, the stream must also come through whole.
class ScribbledRing {
 public:
  void step(RingStep step, size_t number, std::string_view& input) {
    switch (step) {
      case RingStep::write:
        write(number + 1);
        break;
      case RingStep::offer:
        offer(number + 1);
        break;
      case RingStep::read:
        read(number + 1);
        break;
      case RingStep::scribble: {
        const std::string_view junk = take_piece(input);
        junk.copy(reinterpret_cast<char*>(&memory_[number]), memory_.size() - number);
        honest_ = false;
        break;
      }
      case RingStep::move_index:
        control_.consumed += (number - 0x8000) * (1 + take_byte(input));
        honest_ = false;
        break;
      default:
        for (const MutableBytes unused :
             writer_.narrow_if_quiet().value_or(std::array<MutableBytes, 2>())) {
          std::ranges::fill(unused, std::byte{0});
        }
    }
    MSGR_ASSERT(!honest_ || !writer_.is_broken());
  }

 private:
  void check_within_ring(Bytes bytes) const {
    MSGR_ASSERT(bytes.data() >= memory_.data() && bytes.size() <= memory_.size() &&
                bytes.data() + bytes.size() <= memory_.data() + memory_.size());
  }

  void write(size_t size) {
    if (const MutableBytes payload = writer_.reserve(size); !payload.empty()) {
      check_within_ring(payload);
      payload.front() = static_cast<std::byte>(written_);
      written_ += payload.size();
      writer_.commit(shm::RecordKind::bytes, payload.size());
    }
  }

  void offer(size_t size) {
    if (const MutableBytes payload = writer_.reserve(sizeof(shm::Offer)); !payload.empty()) {
      MSGR_ASSERT(payload.size() == sizeof(shm::Offer));
      const shm::Offer offer{std::exchange(written_, written_ + size), size};
      std::memcpy(payload.data(), &offer, sizeof offer);
      writer_.commit(shm::RecordKind::offer, sizeof offer);
    }
  }

  void read(size_t most) {
    using Next = shm::RingReader::Next;
    const Next next = reader_.peek();
    size_t size = 0;
    if (next == Next::bytes) {
      check_within_ring(reader_.shared_bytes());
      size = reader_.shared_bytes().size();
      MSGR_ASSERT(!honest_ || reader_.shared_bytes().front() == static_cast<std::byte>(read_));
    } else if (next == Next::offer) {
      size = std::min<uint64_t>(most, reader_.offer().size);
      MSGR_ASSERT(!honest_ || reader_.offer().address == read_);
    } else {
      MSGR_ASSERT(!honest_ || (next == Next::nothing && read_ == written_));
      return;
    }
    MSGR_ASSERT(size > 0);
    read_ += size;
    reader_.take(size);
  }

  shm::RingControl control_{};
  std::vector<std::byte> memory_ = std::vector<std::byte>(size_t{1} << 16U);
  shm::RingWriter writer_{{&control_, memory_}};
  shm::RingReader reader_{{&control_, memory_}};
  uint64_t written_ = 0;
  uint64_t read_ = 0;
  bool honest_ = true;
};

/// Each step is a byte that says what happens, and a number of two bytes.
void fuzz_shm_ring(std::string_view input) {
  ScribbledRing ring;
  while (!input.empty()) {
    const auto step = static_cast<RingStep>(take_byte(input) % static_cast<int>(RingStep::count));
    const size_t high = take_byte(input);
    ring.step(step, high << 8U | take_byte(input), input);
  }
}

Seeds shm_ring_seeds() {
  const std::string lap("\0\x10\0\1\0\x40\2\0\0\2\1\0\5\0\0", 15);
  return {lap + lap + lap + lap + lap, std::string("\3\0\0\x08\xf8\xff\0\0\1\0\0\0\2\0\0", 15)};
}

}  // namespace

std::vector<Target> shm_targets() { return {{"shm_ring", fuzz_shm_ring, shm_ring_seeds}}; }

}  // namespace msgr::fuzz
