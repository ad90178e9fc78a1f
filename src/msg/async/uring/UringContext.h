#pragma once

#include <map>

#include "msg/async/tcp/TcpContext.h"
#include "msg/async/uring/WorkerRing.h"

namespace msgr::uring {

/// What the sockets and listeners of one `async+uring` stack share.
class UringContext : public TcpContext {
 public:
  UringContext(const StackContext& context, const Tuning& tuning);
  ~UringContext();

  /// On `worker`. Opens its ring at the first call, so that a daemon may fork before that. The ring
  /// lives until drain() has finished.
  Result<WorkerRing*> ring_of(Worker& worker);
  /// See NetworkStack::drain().
  void drain(Worker& worker, Task done);

  /// Any thread.
  StackStats stats() const;

 private:
  /// Only its worker changes it.
  struct PerWorker {
    Counters counters;
    std::unique_ptr<WorkerRing> ring;
    bool draining = false;
  };

  uint64_t total(Counter Counters::* counter) const;

  const Tuning tuning_;
  /// The keys are constant, so it needs no lock.
  std::map<const Worker*, PerWorker> workers_;
};

}  // namespace msgr::uring
