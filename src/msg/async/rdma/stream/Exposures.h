#pragma once

#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "msg/async/rdma/memory/KeyHistory.h"
#include "msg/async/rdma/queues/SendQueue.h"
#include "msg/async/rdma/stream/ExposedWindow.h"

namespace msgr::rdma {

/// The ranges that one socket exposes, each through a memory window. A window is bound to this
/// queue pair, so no other peer can use its key.
///
/// Revoking invalidates the window, which then goes back to the pool. But an invalidation waits for
/// the requests before it and cannot be taken back, so it is posted only on an empty send queue. If
/// the queue does not empty soon, the device's thread frees the window instead.
class Exposures {
 public:
  using OnExposed = Callback<void(Result<RemoteToken>)>;

  /// `wake` is scheduled when post() has work, and on failure.
  Exposures(DeviceContext& context, SendQueue& queue, Deferred& wake)
      : context_(context), queue_(queue), wake_(wake) {}

  // As in RemoteMemory.
  void expose(Buffer memory, Access access, OnExposed done);
  void revoke(RemoteToken token, Task done);

  bool has_unposted() const { return has_unbound() || !revoking_.empty(); }
  bool has_unbound() const { return !windowless_.empty() || !unbound_.empty(); }
  size_t posted() const { return posted_.size(); }
  /// Posts what it can while posted() is below `limit`. The caller flushes the queue.
  void post(size_t limit);
  /// The oldest bind or invalidation has completed.
  void on_completed();
  bool is_idle() const { return !has_unbound() && posted_.empty() && by_key_.empty(); }
  /// Set if the socket has to end, because the peer could not be shut out in any other way.
  const Error& error() const { return error_; }

  /// Only once the queue pair is stopped. Moves the exposed memory to `buffers`.
  void free_all_windows(std::vector<Buffer>& buffers);
  /// Once the queue pair is destroyed: completes everything that is outstanding.
  void finish(const Error& reason);

 private:
  struct Range {
    Pinned memory;  // The region is null while one of its own is being registered.
    unsigned access = 0;
    OnExposed on_exposed;  // Empty once the window is bound.
    std::shared_ptr<ExposedWindow> window{};
    uint32_t key = 0;
    std::vector<Task> on_revoked{};
  };
  using Ranges = std::list<Range>;

  void refuse(OnExposed done, Error error);
  void assign_windows();
  void register_region(Ranges::iterator range);
  void post_invalidations(size_t limit);
  void free_revoked();
  void end_revocation(Ranges& list, Ranges::iterator range);
  SlowCommands& commands();

  DeviceContext& context_;
  SendQueue& queue_;
  Deferred& wake_;
  std::optional<SlowCommands> commands_;
  std::unique_ptr<Timer> patience_;  // Ends the wait for an empty queue.
  KeyHistory keys_;
  std::list<Owned<ibv_mw>> spent_windows_;  // See KeyHistory::kSpentWindows.
  Error error_;

  // Each range is in one of these.
  Ranges windowless_;
  Ranges unbound_;
  Ranges posted_;  // Being bound or invalidated.
  Ranges exposed_;
  Ranges revoking_;  // Waiting for an empty queue.
  Ranges freeing_;
  Ranges ended_;
  std::unordered_map<uint32_t, Ranges::iterator> by_key_;  // From bound until revoked.
};

}  // namespace msgr::rdma
