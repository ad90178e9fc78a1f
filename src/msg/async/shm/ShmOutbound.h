#pragma once

#include <list>
#include <optional>

#include "msg/async/shm/PageReleaser.h"
#include "msg/async/shm/PeerProcess.h"
#include "msg/async/shm/PeerSocket.h"
#include "msg/async/shm/ShmContext.h"

namespace msgr::shm {

/// The outgoing half of a socket. It copies bytes into the ring, or offers large pieces where they
/// lie. It belongs to the socket's worker.
class ShmOutbound {
 public:
  /// A `beacon` is for a peer of our own user; without one it makes no offers. `wake` must lead to
  /// a call of catch_up(). `errands` and `doorbell` must outlive it.
  ShmOutbound(Worker& worker, WorkerCommons& commons, const Errands& errands,
              const SharedMemory& memory, const PeerSocket& doorbell, std::optional<Beacon> beacon,
              Task wake);
  ~ShmOutbound() { withdraw_offers(); }

  /// Takes what fits. If anything is left, it is_blocked().
  void send(BufferList& bytes);
  void end_stream();
  /// Lets go of the pieces that the peer has not yet read, and makes no more offers.
  void withdraw_offers();

  bool is_blocked() const { return resume_at_.has_value(); }
  bool has_offers() const { return !offered_.empty(); }
  /// Whether catch_up() has anything to wait for.
  bool awaits_reader() const { return is_blocked() || has_offers(); }
  /// Releases what the peer has read, and unblocks if there is room. Returns whether it did either.
  bool catch_up();
  /// Asks for the doorbell when catch_up() has work. Returns false if it has some already.
  bool prepare_to_sleep();
  void on_awake();
  bool is_broken() const { return writer_.is_broken(); }

 private:
  struct Offered {
    Buffer piece;
    uint64_t record_end;
  };

  bool is_worth_offering(const Buffer& piece) const;
  size_t offer(const Buffer& piece);
  size_t copy(const BufferList& bytes);
  void commit(RecordKind kind, size_t payload_bytes);

  WorkerCommons& commons_;
  const PeerSocket& doorbell_;
  const RingControl& control_;
  RingWriter writer_;
  /// The reader's position at which to take bytes again. 0 means in the next turn.
  std::optional<uint64_t> resume_at_;
  bool asked_for_doorbell_ = false;
  bool ended_ = false;

  std::optional<Beacon> beacon_;
  std::list<Offered> offered_;
  size_t offered_bytes_ = 0;

  PageReleaser releaser_;
};

}  // namespace msgr::shm
