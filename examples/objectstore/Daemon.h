#pragma once

#include <msg/rpc/Rpc.h>

#include <optional>

#include "Op.h"
#include "OpThreads.h"
#include "Store.h"

namespace objectstore {

/// The daemon's own options, which it reads from the same places as msgr's.
msgr::OptionTable option_table();

struct DaemonOptions {
  msgr::EntityName name;
  msgr::Config config;
  std::filesystem::path folder;
  msgr::Address public_address;
  /// A replica listens here for its primary. Without it, the daemon is the primary.
  std::optional<msgr::Address> cluster_address{};
  std::vector<std::string> replicas{};  ///< Each is `HOST:PORT`.
};

/// Serves reads to clients, and takes updates from clients or else from its primary. The handlers
/// run on the messengers' workers, and pass each call straight to the op threads.
class Daemon : private msgr::Dispatcher {
 public:
  explicit Daemon(DaemonOptions options);
  ~Daemon() override;

  /// Prints the addresses on standard output.
  void start();
  msgr::Error reconfigure(const msgr::Config& config);
  /// Finishes the updates that are under way, and stops.
  void drain();
  /// One line of `name=value` words.
  std::string status() const;

 private:
  struct OnlyDaemons : msgr::Dispatcher {
    msgr::Error ms_authorize(const msgr::ConnectionInfo& peer) override;
  };

  void ms_handle_config(const msgr::Config& config) override;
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
