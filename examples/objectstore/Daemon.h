#pragma once

#include <optional>

#include "OpThreads.h"
#include "Replicas.h"
#include "Store.h"

namespace objectstore {

struct DaemonOptions {
  msgr::EntityName name;
  msgr::Config config;
  std::filesystem::path folder;
  msgr::Address public_address;
  /// A replica listens here for its primary. Without it, the daemon is the primary.
  std::optional<msgr::Address> cluster_address{};
  std::vector<msgr::Address> replicas{};
};

/// Serves reads to clients, and takes updates from clients or else from its primary. Requests come
/// by fast dispatch, on the messengers' workers, and go straight to the op threads.
class Daemon {
 public:
  explicit Daemon(DaemonOptions options);
  ~Daemon();

  /// Prints the addresses on standard output.
  void start();
  /// One line of `name=value` words.
  std::string status() const;

 private:
  /// Tells the sender what is wrong with a request, such as its object's name.
  struct Requests : msgr::TypedDispatcher {
    void ms_handle_undecodable(msgr::MessagePtr request, const msgr::Error& error) override;
  };
  struct ClusterRequests : Requests {
    msgr::Error ms_authorize(const msgr::ConnectionInfo& peer) override;
  };

  std::unique_ptr<msgr::Messenger> make_messenger(msgr::Network network) const;
  void on_client_update(Update update, msgr::MessagePtr request);
  void submit(Update update, msgr::MessagePtr request);
  void read(const Read& read, msgr::MessagePtr request);
  std::string describe(const std::exception& failure) const;

  const DaemonOptions options_;
  Store store_;
  Requests from_clients_;
  ClusterRequests from_primary_;
  std::shared_ptr<msgr::WorkerPool> workers_;
  std::unique_ptr<msgr::Messenger> public_;
  std::unique_ptr<msgr::Messenger> cluster_;
  Replicas replicas_;
  OpThreads op_threads_;  // Last, so that they end before anything that their tasks use.
};

}  // namespace objectstore
