#pragma once

#include <list>
#include <vector>

#include "msg/async/rdma/queues/SendQueue.h"
#include "msg/async/rdma/stream/Exposures.h"

namespace msgr::rdma {

/// Puts and gets by RDMA WRITE and READ, and the memory that is exposed to those of the peer.
class OneSided final : public RemoteMemory {
 public:
  /// `wake` is scheduled when advance() has work.
  OneSided(DeviceContext& context, SendQueue& queue, Deferred& wake)
      : context_(context), queue_(queue), wake_(wake), exposures_(context, queue, wake) {}

  void expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) override;
  void revoke(RemoteToken token, Task done) override { exposures_.revoke(token, std::move(done)); }
  void put(RemoteToken token, uint64_t offset, BufferList source, Completion done) override;
  void get(RemoteToken token, uint64_t offset, BufferList destination, Completion done) override;
  void when_released(Task done) override;

  /// Posts what it can.
  void advance() {
    if (exposures_.has_unposted() || !unposted_.empty()) {
      post_waiting();
    }
  }
  void on_exposed() { exposures_.on_completed(); }
  void on_transferred();
  bool is_idle() const { return exposures_.is_idle() && unposted_.empty() && posted_.empty(); }
  /// Set if the socket has to end, because the peer could not be shut out in any other way.
  const Error& error() const { return exposures_.error(); }

  /// Nothing new is accepted from now on. What is unfinished ends with the latest reason.
  void stop(const Error& reason) { stopped_ = reason; }
  /// Only once the queue pair is stopped. Moves the exposed memory to `buffers`.
  void free_all_windows(std::vector<Buffer>& buffers) { exposures_.free_all_windows(buffers); }
  /// Once the queue pair is destroyed: completes everything that is outstanding.
  void finish();

 private:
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

  void start(Transfer transfer);
  void post_waiting();
  bool post_part(Transfer& transfer);

  DeviceContext& context_;
  SendQueue& queue_;
  Deferred& wake_;
  Exposures exposures_;
  Error stopped_;
  bool released_ = false;
  std::list<Transfer> unposted_;
  std::vector<Part> posted_;
  std::vector<Task> on_released_;
};

}  // namespace msgr::rdma
