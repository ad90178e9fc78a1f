#pragma once

#include "msg/Messenger.h"

namespace msgr {

class AsyncWorkerPool;

namespace monitoring {

/// One messenger's place on the page that is served at `ms_metrics_address`. The messengers of a
/// pool that name one address share a server, which listens until the last of them has left.
class MetricsPage {
 public:
  /// `messenger` and `pool` must outlive the result. The messenger is labelled with `number`, or
  /// with the next that is free.
  static Result<std::unique_ptr<MetricsPage>> join(std::string_view address,
                                                   const Messenger& messenger,
                                                   AsyncWorkerPool& pool, size_t number);

  MetricsPage(const MetricsPage&) = delete;
  MetricsPage& operator=(const MetricsPage&) = delete;
  /// Waits until the server no longer reads the messenger.
  ~MetricsPage();

  /// With the port that was bound.
  SocketAddress address() const;
  /// It does not wait.
  void leave();

 private:
  struct Member;
  class Server;
  struct Servers;

  MetricsPage() = default;

  std::shared_ptr<Servers> servers_;
  std::shared_ptr<Server> server_;
  std::shared_ptr<Member> member_;
};

}  // namespace monitoring
}  // namespace msgr
