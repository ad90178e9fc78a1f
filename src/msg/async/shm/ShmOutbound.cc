#include "msg/async/shm/ShmOutbound.h"

#include <cstring>

#include "msg/async/shm/SharedMemory.h"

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
constexpr size_t kLeastOfferBytes = size_t{256} << 10U;
/// Offers are cut to this size, so that room comes back while the peer still has work.
constexpr size_t kMostOfferBytes = size_t{2} << 20U;
/// What is offered can no longer be overtaken by an urgent message.
constexpr size_t kMostOfferedBytes = size_t{4} << 20U;

constexpr std::chrono::milliseconds kNarrowingInterval{250};

}  // namespace

ShmOutbound::ShmOutbound(Worker& worker, WorkerCommons& commons, const Ring& ring,
                         const Doorbell& doorbell, std::optional<Beacon> beacon)
    : worker_(worker),
      commons_(commons),
      doorbell_(doorbell),
      control_(*ring.control),
      writer_(ring),
      beacon_(std::move(beacon)) {}

void ShmOutbound::send(BufferList& bytes) {
  size_t copied = 0;
  while (!bytes.empty() && !is_blocked() && !ended_) {
    if (const Buffer& piece = bytes.buffers().front(); is_worth_offering(piece)) {
      bytes.drop_front(offer(piece));
    } else if (copied < kCopiedBytesPerTurn) {
      const size_t size = copy(bytes);
      copied += size;
      bytes.drop_front(size);
    } else {
      resume_at_ = 0;
    }
  }
  WorkerCommons::add(commons_.copied_bytes, copied);
  if (writer_.is_widened() && !narrowing_) {
    narrowing_ = worker_.make_timer([this] { narrow(); });
    narrow_later();
  }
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
    resume_at_ = writer_.worthwhile_position();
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
    resume_at_ = writer_.worthwhile_position();
    return 0;
  }
  bytes.copy_to(payload);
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
  if (is_blocked() && *resume_at_ <= consumed) {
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
  if (!awaits_reader()) {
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

void ShmOutbound::narrow_later() { narrowing_->set(worker_.now() + kNarrowingInterval); }

void ShmOutbound::narrow() {
  // The last record must stay until the peer has seen it, and nothing shows when that is.
  if (!ended_) {
    SharedMemory::release_pages(writer_.narrow_if_quiet());
  }
  if (writer_.is_widened() && !ended_) {
    narrow_later();
  } else {
    narrowing_.reset();
  }
}

}  // namespace msgr::shm
