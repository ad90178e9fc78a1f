#pragma once

#include "msg/Messenger.h"

namespace msgr {

class AsyncWorkerPool;

namespace monitoring {

class AdminSocket;
class CommandRunner;
class MetricsPage;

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
  /// Once start() has succeeded. Each command holds `activity` while it runs.
  void start_commands(std::weak_ptr<void> activity);
  /// Stops serving, without waiting.
  void close();
  bool in_command() const;

 private:
  Messenger& messenger_;
  AsyncWorkerPool& pool_;
  std::unique_ptr<CommandRunner> commands_;
  std::unique_ptr<MetricsPage> metrics_;
  std::unique_ptr<AdminSocket> socket_;
};

}  // namespace monitoring
}  // namespace msgr
