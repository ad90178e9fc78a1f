#pragma once

#include "msg/async/SocketDelivery.h"
#include "msg/async/shm/CopyChoice.h"
#include "msg/async/shm/PeerProcess.h"
#include "msg/async/shm/PeerSocket.h"
#include "msg/async/shm/RingReader.h"
#include "msg/async/shm/ShmContext.h"

namespace msgr::shm {

/// The incoming half of a socket. It copies bytes out of the peer's reach, and only then shows them
/// to the user. It belongs to the socket's worker.
class ShmInbound {
 public:
  struct Progress {
    size_t delivered_bytes = 0;
    /// The user would have taken more, and there is none.
    bool drained = false;
    /// The stream is over: with Errc::end_of_stream, or with a fault, in words about the peer.
    Error end{};
  };

  /// Without a `peer` it takes no offers. `doorbell` must outlive it.
  ShmInbound(Worker& worker, WorkerCommons& commons, const Ring& ring, const PeerSocket& doorbell,
             const std::optional<PeerProcess>& peer, SingleCopy single_copy);

  /// Delivers one turn's share, for as long as `delivery` is ready.
  Progress receive(SocketDelivery& delivery);
  bool has_input();

  /// Asks for the doorbell at the next record, or withdraws that. Then check has_input().
  void set_asleep(bool asleep) { reader_.set_asleep(asleep); }

 private:
  Result<size_t> copy_out(bool offered, MutableBytes destination);
  Result<size_t> copy_out_and_time(bool offered, MutableBytes destination);
  void wake_writer_if_asked();

  Worker& worker_;
  WorkerCommons& commons_;
  const PeerSocket& doorbell_;
  RingControl& control_;
  RingReader reader_;
  const std::optional<PeerProcess> peer_;
  /// Only if there is a choice.
  std::optional<CopyChoice> choice_;
};

}  // namespace msgr::shm
