#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "msg/Config.h"
#include "msg/Log.h"

namespace msgr {

class NetworkStack;
class Worker;
struct StackContext;

/// Makes a stack. See <msg/async/Stack.h>.
using StackFactory = std::function<Result<std::shared_ptr<NetworkStack>>(const StackContext&)>;

struct WorkerPoolOptions {
  /// The workers and stacks take their options (`ms_async_*`, `ms_tcp_*`) from here.
  Config config{};
  LogSink log{};
  /// The application's own stacks, each under the name that selects it in `ms_type`.
  std::map<std::string, StackFactory> stacks{};
  /// Event loops that the application runs itself: see <msg/Asio.h> and <msg/async/LoopWorker.h>.
  /// The pool then starts no worker threads, and ms_dispatch() runs on the first loop instead of on
  /// a dispatch thread. The loops must keep running until the pool's messengers have stopped.
  std::vector<std::shared_ptr<Worker>> workers{};
};

/// The worker threads and their stacks. Each messenger makes its own unless it is given one to
/// share. Threads start with the first Messenger::start(), and end with the pool's last reference.
class MSGR_API WorkerPool {
 public:
  static Result<std::shared_ptr<WorkerPool>> create(WorkerPoolOptions options = {});

  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  virtual ~WorkerPool() = default;

  virtual size_t size() const = 0;

 private:
  friend class AsyncWorkerPool;
  WorkerPool() = default;
};

}  // namespace msgr
