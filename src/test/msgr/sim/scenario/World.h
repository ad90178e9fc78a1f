#pragma once

#include "test/msgr/sim/cluster/Cluster.h"

namespace msgr::sim {

/// The weather, the nodes and the kind of traffic that a seed makes up.
class World {
 public:
  static constexpr size_t kMostStreamBytes = 12000;
  static constexpr uint64_t kTags = 2;

  explicit World(Cluster& cluster);

  Cluster& cluster() const { return cluster_; }
  /// The usual time between two things that the applications do.
  Duration pace() const { return pace_; }
  size_t max_data_bytes() const { return max_data_bytes_; }
  bool tight_budgets() const { return tight_budgets_; }
  bool has_calls() const { return has_calls_; }
  /// Whether plain messages may have an expiry and a tag.
  bool has_expiries() const { return has_expiries_; }
  /// The time in which a healthy network has carried all that was sent, with much to spare.
  Duration patience() const;
  void expect_bytes(uint64_t bytes) { bytes_sent_ += bytes; }

  SimNode& any_node() { return cluster_[dice_.below(cluster_.size())]; }
  SimNode& other_than(const SimNode& node);
  /// Null if the node has none.
  ConnectionRef any_connection(const SimNode& node);
  uint16_t any_priority();
  StreamOptions any_stream_options();
  /// When a peer learns of a break. Without heartbeats it would have no other way.
  std::optional<Duration> notice();

  static bool can_dial(const SimNode& from, const SimNode& to);
  /// Names `to` as an operator would: by loopback on its own host, and elsewhere by its IP address
  /// or by what it publishes.
  ConnectionRef connect(SimNode& from, SimNode& to, const ConnectOptions& options = {});
  MessageId send(SimNode& node, const ConnectionRef& connection, const Letter& letter = {});
  void send_burst(SimNode& node, const ConnectionRef& connection);
  /// Dials and sends a burst, if `from` can dial `to`.
  void send_to(SimNode& from, SimNode& to);

 private:
  void choose_weather();
  void add_nodes();
  NodeSpec daemon_spec();
  NodeSpec client_spec();
  NodeSpec common_spec(EntityType type, const Policy& policy);
  RpcSpec rpc_spec();
  Policy throttled(Policy policy);

  Cluster& cluster_;
  Simulation& dice_ = cluster_.simulation;
  Duration pace_;
  size_t max_data_bytes_ = 0;
  uint64_t bytes_sent_ = 0;
  bool mixes_priorities_ = dice_.one_in(2);
  bool heartbeats_ = !dice_.one_in(4);
  bool deadlines_ = dice_.one_in(16);
  bool lossy_peers_ = dice_.one_in(6);
  /// Daemons bind the wildcard under one nonce, so only its host tells one from another.
  bool wildcards_ = dice_.one_in(4);
  bool tight_budgets_ = dice_.one_in(5);
  bool has_calls_ = dice_.one_in(2);
  bool has_expiries_ = dice_.one_in(4);
};

}  // namespace msgr::sim
