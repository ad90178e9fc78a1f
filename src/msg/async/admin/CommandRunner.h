#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <optional>
#include <set>
#include <thread>

#include "msg/async/admin/CommandTable.h"
#include "msg/os/ExitHalt.h"
#include "msg/os/SocketHandle.h"

namespace msgr::monitoring {

/// Runs each admin command on a thread of its own, which also sends the reply. So a command that is
/// stuck holds up no other, and one that shuts the messenger down is still answered. Thread-safe.
class CommandRunner {
 public:
  /// `messenger` must outlive it.
  explicit CommandRunner(Messenger& messenger) : table_(messenger) {}
  /// Waits for the threads.
  ~CommandRunner();

  CommandTable& table() { return table_; }

  /// From now on commands are taken, and wait for start(). Not on two threads at once.
  void open();
  /// Each command holds `activity` while it runs, which keeps the messenger from stopping.
  void start(std::weak_ptr<void> activity);
  /// No command begins after this. It does not wait for those that run.
  void close();

  /// Takes `client`, unless it fails. It never waits for a command.
  Error submit(CommandRequest request, size_t number, SocketHandle& client);
  bool on_own_thread() const;

 private:
  struct Job {
    CommandRequest request{};
    size_t number = 0;
    SocketHandle client = SocketHandle();
    std::thread thread{};
    std::atomic<bool> done = false;
  };

  void serve(Job& job);
  CommandReply run(const Job& job);
  void send_reply(const SocketHandle& client, std::string_view bytes) const;

  CommandTable table_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> closed_ = false;  // Written under the mutex.
  std::weak_ptr<void> activity_;
  std::set<std::string> running_;
  std::list<Job> jobs_;
  /// After exit(), the application's objects are being destroyed.
  std::optional<ExitHalt> close_at_exit_;
};

}  // namespace msgr::monitoring
