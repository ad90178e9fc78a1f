#pragma once

#include <memory>

#include "msg/async/select/ChannelSetUp.h"

namespace msgr::selection {

/// The way back to a candidate that a connection passed over: it dials the peer through that
/// candidate from time to time, until one such probe works. It belongs to the connection's worker.
class Prober {
 public:
  /// `local` is the connection's own address. `on_success` may destroy the Prober.
  Prober(Choices& choices, Worker& worker, const Choice& choice, const DialOptions& options,
         const SocketAddress& local, Task on_success);

 private:
  void schedule(Duration least_wait);
  void probe();
  void on_probed(ChannelSetUp::Outcome outcome);

  Choices& choices_;
  Worker& worker_;
  const Choice& choice_;
  const DialOptions options_;
  const SocketAddress local_;
  Task on_success_;
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<ChannelDial> dial_;
};

}  // namespace msgr::selection
