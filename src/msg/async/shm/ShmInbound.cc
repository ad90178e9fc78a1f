#include "msg/async/shm/ShmInbound.h"

#include <cstring>

namespace msgr::shm {
namespace {

using Next = RingReader::Next;

// What one socket may receive before its answers go out and other sockets get their turn.
constexpr size_t kReceivedBytesPerTurn = size_t{64} << 10U;
constexpr unsigned kPiecesPerTurn = 64;
/// One read of the peer's own memory.
constexpr size_t kSingleCopyStepBytes = size_t{1} << 20U;
/// The time for a smaller copy says little about bulk data.
constexpr size_t kLeastTimedBytes = size_t{16} << 10U;

}  // namespace

ShmInbound::ShmInbound(Worker& worker, WorkerCommons& commons, const Ring& ring,
                       const PeerSocket& doorbell, const std::optional<PeerProcess>& peer,
                       SingleCopy single_copy)
    : worker_(worker),
      commons_(commons),
      doorbell_(doorbell),
      control_(*ring.control),
      reader_(ring),
      peer_(peer) {
  if (peer_ && single_copy == SingleCopy::if_faster) {
    choice_.emplace();
  }
}

bool ShmInbound::has_input() {
  const bool any = reader_.peek() != Next::nothing;
  wake_writer_if_asked();  // The reader may have passed a wrap.
  return any;
}

ShmInbound::Progress ShmInbound::receive(SocketDelivery& delivery) {
  Progress progress;
  for (unsigned pieces = 0; delivery.is_ready() && pieces < kPiecesPerTurn &&
                            progress.delivered_bytes < kReceivedBytesPerTurn;
       ++pieces) {
    if (!has_input()) {
      progress.drained = true;
      break;
    }
    const Next next = reader_.peek();
    const bool offered = next == Next::offer && peer_;
    if (next != Next::bytes && !offered) {
      progress.end =
          next == Next::end
              ? Error(Errc::end_of_stream, {})
              : Error(Errc::protocol_error, "it wrote a malformed record into the shared memory");
      break;
    }
    const bool places = !delivery.destination().empty();
    const Result<size_t> size =
        places ? copy_out_and_time(offered, delivery.destination().buffers().front().bytes())
               : copy_out(offered, commons_.scratch.bytes());
    if (!size) {
      progress.end = size.error();
      break;
    }
    reader_.take(*size);
    wake_writer_if_asked();
    progress.delivered_bytes += *size;
    if (places) {
      delivery.report_placed(*size);
    } else {
      delivery.deliver(commons_.scratch.bytes().first(*size));
    }
  }
  return progress;
}

/// Returns how much of `destination` it has filled.
Result<size_t> ShmInbound::copy_out(bool offered, MutableBytes destination) {
  if (!offered) {
    const Bytes shared = reader_.shared_bytes();
    const size_t size = std::min(destination.size(), shared.size());
    std::memcpy(destination.data(), shared.data(), size);
    WorkerCommons::add(commons_.copied_bytes, size);
    return size;
  }
  const Offer& offer = reader_.offer();
  const size_t size =
      std::min<uint64_t>(std::min(destination.size(), kSingleCopyStepBytes), offer.size);
  if (Error error = peer_->read(offer.address, destination.first(size))) {
    return error;
  }
  WorkerCommons::add(commons_.single_copy_bytes, size);
  return size;
}

Result<size_t> ShmInbound::copy_out_and_time(bool offered, MutableBytes destination) {
  if (!choice_) {
    return copy_out(offered, destination);
  }
  const TimePoint began = worker_.now();
  Result<size_t> size = copy_out(offered, destination);
  if (size && *size >= kLeastTimedBytes) {
    const bool wanted_offers = choice_->wants_offers();
    choice_->on_copied(offered, *size, worker_.now() - began);
    if (choice_->wants_offers() != wanted_offers) {
      control_.takes_offers = wanted_offers ? 0 : 1;
    }
  }
  return size;
}

void ShmInbound::wake_writer_if_asked() {
  if (reader_.take_wake_request()) {
    WorkerCommons::add(commons_.doorbells, 1);
    doorbell_.ring();
  }
}

}  // namespace msgr::shm
