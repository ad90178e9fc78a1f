#pragma once

#include <msg/rpc/Rpc.h>

#include <optional>

#include "Op.h"
#include "OpThreads.h"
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

/// Serves reads to clients, and takes updates from clients or else from its primary. The handlers
/// run on the messengers' workers, and pass each call straight to the op threads.
class Daemon {
 public:
  explicit Daemon(DaemonOptions options);
  ~Daemon();

  /// Prints the addresses on standard output.
  void start();
  /// One line of `name=value` words.
  std::string status() const;

 private:
  struct OnlyDaemons : msgr::Dispatcher {
    msgr::Error ms_authorize(const msgr::ConnectionInfo& peer) override;
  };

  std::unique_ptr<msgr::Messenger> make_messenger(msgr::Network network) const;
  void start_as_primary();
  void start_as_replica();
  void read(Read read, msgr::Responder<Piece> reply);
  void on_client_update(Update update, msgr::Responder<Done> reply);
  void submit(Update update, msgr::Responder<Done> reply);
  void replicate(const std::shared_ptr<Op>& op);
  msgr::Error attempt(const msgr::Task& disk_work) const;

  const DaemonOptions options_;
  Store store_;
  // So that one client's replies cannot take all the room that there is for waiting ones.
  msgr::Rpc public_rpc_{{.max_calls_per_connection = kPiecesInFlight}};
  msgr::Rpc cluster_rpc_;
  OnlyDaemons only_daemons_;
  std::shared_ptr<msgr::WorkerPool> workers_;
  std::unique_ptr<msgr::Messenger> public_;
  std::unique_ptr<msgr::Messenger> cluster_;
  std::vector<msgr::Channel> replicas_;  // In the order of DaemonOptions::replicas.
  OpThreads op_threads_;  // Last, so that they end before anything that their tasks use.
};

}  // namespace objectstore
