#pragma once

#include <memory>

#include "msg/async/select/ChannelSetUp.h"

namespace msgr::selection {

/// The way back to a candidate that a connection passed over: it dials the peer through that
/// candidate from time to time, until one such probe works. It belongs to the connection's worker.
class Prober {
 public:
  /// When a probe works, `user` of `connection` gets on_better_path(), and may destroy the Prober.
  Prober(Choices& choices, Worker& worker, const Choice& choice, const DialOptions& options,
         const ConnectedSocket& connection, SocketEvents& user);

 private:
  void schedule(Duration least_wait);
  void probe();
  void on_probed(ChannelSetUp::Outcome outcome);

  Choices& choices_;
  Worker& worker_;
  const Choice& choice_;
  const DialOptions options_;
  const ConnectedSocket& connection_;
  SocketEvents& user_;
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<ChannelDial> dial_;
};

}  // namespace msgr::selection
