#include "msg/async/shm/ShmOutbound.h"

#include <cstring>

namespace msgr::shm {
namespace {

// The reader begins on one record while we write the next.
constexpr size_t kMostPackedBytes = (size_t{64} << 10U) - sizeof(RecordHeader);
constexpr size_t kMostRecordPayloadBytes = (size_t{256} << 10U) - sizeof(RecordHeader);
/// A piece this large begins a record. The reader then sees what precedes it first, and can name a
/// destination that saves a copy.
constexpr size_t kOwnRecordBytes = size_t{32} << 10U;
/// What one socket may copy before the worker's other sockets get their turn.
constexpr size_t kCopiedBytesPerTurn = size_t{512} << 10U;

/// A smaller piece fits the ring at once, so a second copy costs less than waiting for the peer.
constexpr size_t kLeastOfferBytes = size_t{512} << 10U;
/// Offers are cut to this size, so that room comes back while the peer still has work.
constexpr size_t kMostOfferBytes = size_t{2} << 20U;
/// What is offered can no longer be overtaken by an urgent message.
constexpr size_t kMostOfferedBytes = size_t{4} << 20U;

}  // namespace

ShmOutbound::ShmOutbound(Worker& worker, WorkerCommons& commons, const Errands& errands,
                         const SharedMemory& memory, const PeerSocket& doorbell,
                         std::optional<Beacon> beacon, Task wake)
    : commons_(commons),
      doorbell_(doorbell),
      control_(*memory.outgoing().control),
      writer_(memory.outgoing()),
      beacon_(std::move(beacon)),
      releaser_(worker, writer_, memory, beacon_ ? nullptr : &errands, std::move(wake)) {}

void ShmOutbound::send(BufferList& bytes) {
  size_t copied = 0;
  while (!bytes.empty() && !is_blocked() && !ended_) {
    const Buffer& piece = bytes.buffers().front();
    if (releaser_.is_busy() || copied >= kCopiedBytesPerTurn) {
      resume_at_ = 0;
    } else if (is_worth_offering(piece)) {
      bytes.drop_front(offer(piece));
    } else if (has_offers()) {
      // Offers end with the process, and the ring does not. Holding back what follows them means
      // that a message whose last byte was taken will arrive, as it does over TCP.
      resume_at_ = offered_.back().record_end;
    } else {
      const size_t size = copy(bytes);
      copied += size;
      bytes.drop_front(size);
    }
  }
  releaser_.keep_watch();
}

bool ShmOutbound::is_worth_offering(const Buffer& piece) const {
  return piece.size() >= kLeastOfferBytes && beacon_ &&
         control_.takes_offers.load(std::memory_order_relaxed) != 0;
}

/// Returns how much of `piece` it has offered.
size_t ShmOutbound::offer(const Buffer& piece) {
  if (offered_bytes_ >= kMostOfferedBytes) {
    resume_at_ = offered_.front().record_end;
    return 0;
  }
  const MutableBytes payload = writer_.reserve(sizeof(Offer));
  if (payload.empty()) {
    resume_at_ = writer_.resume_position();
    return 0;
  }
  // The rest stays large enough to be offered too.
  const size_t size =
      piece.size() < kMostOfferBytes + kLeastOfferBytes ? piece.size() : kMostOfferBytes;
  offered_.push_back({piece.slice(0, size), writer_.written() + record_bytes(sizeof(Offer))});
  offered_bytes_ += size;
  const Offer offer{reinterpret_cast<uintptr_t>(piece.data()), size};
  std::memcpy(payload.data(), &offer, sizeof offer);
  commit(RecordKind::offer, sizeof offer);
  return size;
}

/// Fills one record from the front of `bytes`, and returns how many it took.
size_t ShmOutbound::copy(const BufferList& bytes) {
  size_t wanted = 0;
  for (const Buffer& piece : bytes.buffers()) {
    if (wanted >= kMostPackedBytes || (wanted > 0 && piece.size() >= kOwnRecordBytes)) {
      break;
    }
    wanted += piece.size();
  }
  const MutableBytes payload = writer_.reserve(std::min(wanted, kMostRecordPayloadBytes));
  if (payload.empty()) {
    resume_at_ = writer_.resume_position();
    return 0;
  }
  bytes.copy_to(payload);
  // First, so that whoever has seen the bytes arrive finds them counted.
  WorkerCommons::add(commons_.copied_bytes, payload.size());
  commit(RecordKind::bytes, payload.size());
  return payload.size();
}

void ShmOutbound::commit(RecordKind kind, size_t payload_bytes) {
  writer_.commit(kind, payload_bytes);
  if (writer_.take_wake_request()) {
    WorkerCommons::add(commons_.doorbells, 1);
    doorbell_.ring();
  }
}

void ShmOutbound::end_stream() {
  if (!std::exchange(ended_, true)) {
    resume_at_.reset();
    commit(RecordKind::end, 0);
  }
}

void ShmOutbound::withdraw_offers() {
  beacon_.reset();  // First, so that the peer cannot take reused memory for what was offered.
  offered_bytes_ = 0;
  std::exchange(offered_, {}).clear();
}

bool ShmOutbound::catch_up() {
  const uint64_t consumed = writer_.consumed();
  bool advanced = false;
  if (is_blocked() && *resume_at_ <= consumed && !releaser_.is_busy()) {
    resume_at_.reset();
    advanced = true;
  }
  while (!offered_.empty() && offered_.front().record_end <= consumed) {
    // Its release may run the application's code, so that comes last.
    const Buffer piece = std::move(offered_.front().piece);
    offered_.pop_front();
    offered_bytes_ -= piece.size();
    advanced = true;
  }
  return advanced;
}

bool ShmOutbound::prepare_to_sleep() {
  if (!awaits_reader() || releaser_.is_busy()) {
    return true;
  }
  const uint64_t position = std::min(resume_at_.value_or(UINT64_MAX),
                                     offered_.empty() ? UINT64_MAX : offered_.front().record_end);
  asked_for_doorbell_ = true;
  writer_.wake_at(position);
  return writer_.consumed() < position && !is_broken();
}

void ShmOutbound::on_awake() {
  if (std::exchange(asked_for_doorbell_, false)) {
    writer_.wake_at(0);
  }
}

}  // namespace msgr::shm
