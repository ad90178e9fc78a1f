#pragma once

#include "msg/Messenger.h"
#include "msg/async/admin/CommandRunner.h"
#include "msg/async/admin/RequestServer.h"
#include "msg/async/admin/SocketFile.h"
#include "msg/async/admin/WorkerProbes.h"

namespace msgr::monitoring {

/// Serves one messenger's stats, by the protocol of docs/monitoring.md, and passes commands on. Its
/// thread waits for no worker, dispatcher, log sink or command, as those may be what is stuck.
class AdminSocket {
 public:
  /// What the references name must outlive the socket.
  struct Subject {
    const Messenger& messenger;
    CommandRunner& commands;
    WorkerProbes probes;
    std::string options_reply;
    std::string metrics_address;
  };

  AdminSocket(std::unique_ptr<SocketFile> file, Subject subject);

  Error start() { return server_.start("msgr-admin"); }
  /// Removes the file and tells the thread to end. Only the destructor waits for that.
  void close();

 private:
  std::string answer(const RequestServer::Request& request);
  std::string answer_query(std::string_view query);
  std::string pass_on_command(std::string_view line, SocketHandle& client) const;

  const std::unique_ptr<SocketFile> file_;
  Subject subject_;  // The thread's own.
  RequestServer server_;
};

}  // namespace msgr::monitoring
