#pragma once

#include <latch>
#include <list>
#include <mutex>

#include "msg/async/Stack.h"
#include "msg/async/ThreadWorker.h"
#include "msg/os/ExitHalt.h"
#include "msg/os/ForkGuard.h"

namespace msgr {

/// The one implementation of WorkerPool. Thread-safe.
class AsyncWorkerPool final : public WorkerPool {
 public:
  static Result<std::shared_ptr<AsyncWorkerPool>> create(WorkerPoolOptions options, Logger log);
  AsyncWorkerPool(StackContext context, std::map<std::string, StackFactory> factories,
                  std::vector<std::shared_ptr<ThreadWorker>> threads);
  ~AsyncWorkerPool() override;

  size_t size() const override { return context_.workers.size(); }
  const std::vector<std::shared_ptr<Worker>>& workers() const { return context_.workers; }
  const Config& config() const { return context_.config; }
  const std::map<std::string, StackFactory>& factories() const { return factories_; }
  bool has_threads() const { return !threads_.empty(); }
  const std::shared_ptr<ForkGuard>& fork_guard() const { return fork_guard_; }

  /// The pool's one stack of the type that `option` names, made when it is first asked for.
  Result<std::shared_ptr<NetworkStack>> stack(const Config& config, std::string_view option);
  /// The counter by which all the pool's messengers deal new connections to the workers in turn.
  const std::shared_ptr<std::atomic<size_t>>& next_worker() const { return next_worker_; }
  /// What the messengers share to serve metrics. A higher layer knows its type.
  template <typename Servers>
  std::shared_ptr<Servers> metrics_servers() {
    const std::lock_guard lock(mutex_);
    if (!metrics_servers_) {
      metrics_servers_ = std::make_shared<Servers>();
    }
    return std::static_pointer_cast<Servers>(metrics_servers_);
  }
  /// Starts the threads that are not running yet.
  Error start();

 private:
  Error start_thread(size_t index);
  void drain_stacks();
  void see_loops_drain(const std::latch& undrained);

  const StackContext context_;
  const std::map<std::string, StackFactory> factories_;
  const std::vector<std::shared_ptr<ThreadWorker>> threads_;
  const std::shared_ptr<ForkGuard> fork_guard_ = std::make_shared<ForkGuard>();
  const std::shared_ptr<std::atomic<size_t>> next_worker_ =
      std::make_shared<std::atomic<size_t>>(0);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<NetworkStack>> stacks_;
  std::shared_ptr<void> metrics_servers_;
  size_t running_ = 0;  // How many workers have been started, in order.
  bool armed_ = false;
  std::list<ExitHalt> exit_halts_;
};

}  // namespace msgr
