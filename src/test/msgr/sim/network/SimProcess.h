#pragma once

#include "msg/async/Stack.h"
#include "test/msgr/sim/network/Network.h"
#include "test/msgr/sim/network/SimWorker.h"

namespace msgr::sim {

/// The `ms_type` of the simulated stack.
inline constexpr const char* kStackName = "sim";

/// What one life of a program has from its host: workers and a stack. It keeps count of all that
/// it lends out, and must outlive it.
class SimProcess {
 public:
  SimProcess(Network& network, Host host, std::string name, size_t workers, Duration max_lag);

  Network& network() const { return network_; }
  Host host() const { return host_; }
  const std::string& name() const { return name_; }
  const std::vector<std::shared_ptr<SimWorker>>& workers() const { return workers_; }

  std::shared_ptr<NetworkStack> make_stack();
  /// The workers and the stack, for WorkerPool::create().
  WorkerPoolOptions pool_options();
  /// The same bytes, which count as a leak unless they are let go.
  Buffer tracked(const Buffer& buffer);

  void set_frozen(bool frozen);
  /// Whether any of its workers was.
  bool was_frozen_since(TimePoint time) const;
  /// Ample for a timer and a few hand-offs between its workers, unless one is frozen.
  Duration reaction_time() const { return 3ms + 10 * workers_.at(0)->max_lag(); }
  bool idle() const;
  /// What has not been given back; empty if all has.
  std::string leaks() const;

 private:
  class Socket;
  class Listener;
  class Stack;

  Network& network_;
  Host host_;
  std::string name_;
  std::vector<std::shared_ptr<SimWorker>> workers_;
  size_t live_stacks_ = 0;
  size_t live_sockets_ = 0;
  size_t live_buffers_ = 0;
};

}  // namespace msgr::sim
