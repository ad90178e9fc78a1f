#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "msg/Messenger.h"
#include "msg/async/Worker.h"
#include "msg/async/admin/SocketFile.h"

namespace msgr::monitoring {

/// Serves one messenger's stats, by the protocol of docs/monitoring.md. It has a thread of its
/// own, which waits for no worker, dispatcher or log sink, as those may be what is stuck.
class AdminSocket {
 public:
  /// `messenger` must outlive it. `options_reply` answers the request `options`.
  static Result<std::unique_ptr<AdminSocket>> open(
      const std::string& path, const Messenger& messenger,
      const std::vector<std::shared_ptr<Worker>>& workers, std::string options_reply);

  AdminSocket(const AdminSocket&) = delete;
  AdminSocket& operator=(const AdminSocket&) = delete;
  /// Waits for the thread.
  ~AdminSocket();

  /// Removes the file and tells the thread to end, without waiting for it.
  void close();

 private:
  struct Client {
    SocketHandle socket;
    TimePoint deadline;
    std::string request{};
    std::string reply{};  // Empty until the request is whole.
    size_t sent = 0;
  };

  /// A task posted to a worker, to see whether its loop still runs.
  struct Probe {
    std::shared_ptr<Worker> worker;
    std::shared_ptr<std::atomic<bool>> pending = std::make_shared<std::atomic<bool>>(false);
    TimePoint posted{};
  };

  AdminSocket(const Messenger& messenger, std::unique_ptr<SocketFile> file)
      : messenger_(messenger), file_(std::move(file)) {}

  void run();
  void turn();
  void accept_client();
  /// These return false when the client should be dropped.
  bool read_request(Client& client);
  static bool write_reply(Client& client);
  std::string answer(std::string_view request);
  std::vector<Duration> probe_workers();
  void shed_unread_replies();
  void keep_clients(size_t count);

  const Messenger& messenger_;
  const std::unique_ptr<SocketFile> file_;
  std::atomic<bool> closed_ = false;
  std::thread thread_;

  // Used only by the thread, once it runs.
  std::string options_reply_;
  std::vector<Probe> probes_;
  std::list<Client> clients_;  // Oldest first.
};

}  // namespace msgr::monitoring
