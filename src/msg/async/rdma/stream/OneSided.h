#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "msg/async/rdma/memory/KeyHistory.h"
#include "msg/async/rdma/queues/SendQueue.h"

namespace msgr::rdma {

/// Puts and gets by RDMA WRITE and READ, through a memory window for each exposed range. A window
/// is bound to this queue pair, so no other peer can use its key.
class OneSided final : public RemoteMemory {
 public:
  /// `wake` is scheduled when advance() has work.
  OneSided(DeviceContext& context, SendQueue& queue, Deferred& wake)
      : context_(context), queue_(queue), wake_(wake) {}

  void expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) override;
  void revoke(RemoteToken token, Task done) override;
  void put(RemoteToken token, uint64_t offset, BufferList source, Completion done) override;
  void get(RemoteToken token, uint64_t offset, BufferList destination, Completion done) override;
  void when_released(Task done) override;

  /// Posts what it can.
  void advance() {
    if (!unbound_.empty() || !unposted_.empty()) {
      post_waiting();
    }
  }
  void on_exposed();
  void on_transferred();
  bool is_idle() const;
  /// Set if the socket has to end, because the peer could not be shut out in any other way.
  const Error& error() const { return error_; }

  /// Nothing new is accepted from now on. What is unfinished ends with the latest reason.
  void stop(const Error& reason) { stopped_ = reason; }
  /// Only once the queue pair is stopped. Moves the exposed memory to `buffers`.
  void free_all_windows(std::vector<Buffer>& buffers);
  /// Once the queue pair is destroyed: completes everything that is outstanding.
  void finish();

 private:
  struct ExposedRange {
    Pinned memory;
    Owned<ibv_mw> window;
    uint32_t key = 0;
    unsigned access = 0;
    Callback<void(Result<RemoteToken>)> done;
  };
  struct Transfer {
    ibv_wr_opcode opcode;
    RemoteToken remote;
    BufferList local;  // What has not been posted.
    Completion done;
  };
  /// One work request of a transfer.
  struct Part {
    Buffer bounce{};
    BufferList target{};  // Where the bounced bytes of a get belong.
    Completion done{};    // With the last part.
  };

  Result<ExposedRange> prepare(Buffer memory, Access access);
  void start(Transfer transfer);
  void post_waiting();
  bool post_part(Transfer& transfer);

  DeviceContext& context_;
  SendQueue& queue_;
  Deferred& wake_;
  KeyHistory keys_;
  std::list<Owned<ibv_mw>> spent_windows_;  // See KeyHistory::kSpentWindows.
  Error stopped_;
  Error error_;
  bool released_ = false;
  std::list<ExposedRange> unbound_;
  std::list<ExposedRange> binding_;
  std::unordered_map<uint32_t, ExposedRange> exposed_;
  std::list<Transfer> unposted_;
  std::vector<Part> posted_;
  std::vector<Task> on_released_;
};

}  // namespace msgr::rdma
