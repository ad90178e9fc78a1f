#pragma once

#include "msg/Messenger.h"

namespace msgr {

class AsyncWorkerPool;

namespace monitoring {

class AdminSocket;

/// What one messenger offers to operators, as its options ask.
class AdminServices {
 public:
  /// Both must outlive it.
  AdminServices(Messenger& messenger, AsyncWorkerPool& pool);
  /// Waits for its threads.
  ~AdminServices();

  Error add_command(AdminCommand command);
  /// From Messenger::start(), which may fail afterwards and be called again.
  Error open(const Logger& log);
  /// Stops serving, without waiting.
  void close();

 private:
  Messenger& messenger_;
  AsyncWorkerPool& pool_;
  std::unique_ptr<AdminSocket> socket_;
};

}  // namespace monitoring
}  // namespace msgr
