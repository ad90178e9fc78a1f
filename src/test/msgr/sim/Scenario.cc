#include "test/msgr/sim/Scenario.h"

#include <algorithm>
#include <array>

#include "test/msgr/sim/Cluster.h"

namespace msgr::sim {
namespace {

/// Each seed allows its own few kinds of trouble. With all of them at once, the drastic ones would
/// hide the subtle ones, and excuse what those did.
class Scenario {
 public:
  Scenario(uint64_t seed, bool tracing) : cluster_(seed, tracing) {}

  Verdict run() {
    choose_weather();
    add_nodes();
    const std::vector<Action> actions = choose_actions();

    for (uint64_t left = 20 + dice_.below(50); left > 0 && dice_.failure().empty(); --left) {
      if (Node& node = any_node(); node.running()) {
        (this->*dice_.pick(actions))(node);
      }
      if (!dice_.one_in(3)) {
        dice_.run_for(dice_.up_to(dice_.one_in(2) ? pace_ : 4 * network_.weather.max_latency));
      }
    }
    heal();
    cluster_.settle();
    probe();
    return {.failure = cluster_.finish(), .fingerprint = dice_.fingerprint(), .tally = tally()};
  }

 private:
  using Action = void (Scenario::*)(Node&);

  static constexpr std::array<Duration, 4> kPaces{1ms, 20ms, 200ms, 2s};
  static constexpr std::array kPriorities{kPriorityLow, kPriorityDefault, kPriorityHigh};

  void choose_weather() {
    network_.weather = {.max_latency = 10us + dice_.up_to(5ms),
                        .window_bytes = dice_.one_in(3) ? 200 + dice_.up_to(8000) : 1U << 20U,
                        .split_one_in = dice_.below(4),
                        .repeat_one_in = dice_.one_in(8) ? 10U : 0U};
    max_data_bytes_ =
        dice_.one_in(4) ? std::min<size_t>(150'000, 20 * network_.weather.window_bytes) : 300;
    mixes_lanes_ = dice_.one_in(2);
    // Timed faults seldom hit a handshake, so these aim at one.
    if (dice_.one_in(2)) {
      network_.on_dial = [this](Endpoint& dialler) {
        if (dice_.one_in(3)) {
          (dice_.one_in(2) ? dialler : dialler.peer()).cut_after(dice_.below(600));
        }
      };
    }
    if (dice_.one_in(2)) {
      network_.hold = [this](Endpoint& writer, const WireFrame& frame) {
        if (frame.tag >= Tag::client_ident && frame.tag <= Tag::wait && dice_.one_in(3)) {
          writer.stall(dice_.up_to(dice_.one_in(2) ? 2s : 8 * pace_));
          if (dice_.one_in(2)) {
            dice_.after(dice_.up_to(1ms), [this, &writer] { writer.cut_this_end(notice()); });
          }
        }
        return false;
      };
    }
  }

  Policy throttled(Policy policy) {
    if (dice_.one_in(4)) {
      (dice_.one_in(2) ? policy.throttle_messages : policy.connection_throttle_messages) =
          dice_.up_to(4);
    }
    if (dice_.one_in(4)) {
      (dice_.one_in(2) ? policy.throttle_bytes : policy.connection_throttle_bytes) =
          dice_.up_to(2 * max_data_bytes_);
    }
    return policy;
  }

  NodeSpec common_spec(EntityType type, const Policy& policy) {
    NodeSpec spec{.type = type, .policy = throttled(policy)};
    spec.nonce = static_cast<uint32_t>(dice_.below(1024));
    spec.workers = 1 + dice_.below(3);
    spec.max_lag = dice_.up_to(10ms);
    spec.options = fmt::format(
        "ms_initial_backoff={}ms ms_max_backoff={}ms ms_connection_ready_timeout={} "
        "ms_heartbeat_timeout={}",
        dice_.up_to(100), 200 + dice_.below(1000), 1 + dice_.below(3),
        heartbeats_ ? 2 + dice_.below(4) : 0);
    const auto sometimes = [&](std::string_view name, uint64_t value) {
      const bool chosen = dice_.one_in(8);
      spec.options += chosen ? fmt::format(" {}={}", name, value) : "";
      return chosen;
    };
    sometimes("ms_connection_idle_timeout", 1 + dice_.below(3));
    sometimes("ms_send_queue_bytes", dice_.up_to(4 * max_data_bytes_));
    sometimes("ms_total_send_queue_bytes", 4 * max_data_bytes_ + dice_.up_to(4000));
    sometimes("ms_dispatch_throttle_bytes", dice_.up_to(2 * max_data_bytes_));
    sometimes("ms_aligned_data_bytes", dice_.up_to(300));
    sometimes("ms_crc_data", 0);
    sometimes("ms_max_handshakes", 2);
    sometimes("ms_receive_budget_bytes", 1U << 20U);
    spec.may_reset = sometimes("ms_standby_timeout", 1 + dice_.below(2));
    spec.may_reset |= sometimes("ms_max_standby_sessions", 1);
    return spec;
  }

  /// Storage daemons talk to each other as peers, and serve the other two types.
  void add_nodes() {
    heartbeats_ = !dice_.one_in(4);
    const bool lossy_peers = dice_.one_in(10);
    const size_t nodes = 1 + dice_.up_to(4);
    for (size_t host = 0; host < nodes; ++host) {
      NodeSpec spec;
      if (host == 0 || !dice_.one_in(3)) {
        const Policy lossless =
            dice_.one_in(2) ? Policy::lossless_peer() : Policy::lossless_peer_reuse();
        spec = common_spec(EntityType::osd, lossy_peers ? Policy::lossy_client() : lossless);
        spec.policy_for[EntityType::mds] = throttled(Policy::stateful_server());
        spec.policy_for[EntityType::client] = throttled(
            dice_.one_in(2) ? Policy::stateless_server() : Policy::stateless_registered_server());
      } else {
        spec = dice_.one_in(2) ? common_spec(EntityType::mds, Policy::lossless_client())
                               : common_spec(EntityType::client, Policy::lossy_client());
        spec.bound = dice_.one_in(2);
      }
      cluster_.add(std::move(spec));
    }
  }

  std::vector<Action> choose_actions() {
    std::vector<Action> actions{&Scenario::dial_and_send, &Scenario::dial_and_send, &Scenario::send,
                                &Scenario::send, &Scenario::dial_both_ways};
    for (const Action action :
         {&Scenario::cut, &Scenario::cut, &Scenario::cut_one_end, &Scenario::cut_and_race,
          &Scenario::stall, &Scenario::partition, &Scenario::freeze, &Scenario::crash,
          &Scenario::restart, &Scenario::mark_down, &Scenario::close_gently, &Scenario::pause,
          &Scenario::hold, &Scenario::send_from_worker, &Scenario::keepalive,
          &Scenario::act_in_callback}) {
      if (dice_.one_in(3)) {
        actions.insert(actions.end(), dice_.one_in(4) ? 3 : 1, action);
      }
    }
    return actions;
  }

  Node& any_node() { return cluster_[dice_.below(cluster_.size())]; }
  Node& other_than(const Node& node) {
    return cluster_[(node.host() + 1 + dice_.below(cluster_.size() - 1)) % cluster_.size()];
  }
  static bool can_dial(const Node& from, const Node& to) {
    return from.running() && &from != &to && to.spec().type == EntityType::osd;
  }
  ConnectionRef any_connection(const Node& node) {
    return node.connections().empty() ? nullptr : dice_.pick(node.connections());
  }
  Endpoint* any_endpoint(Node& node) {
    std::vector<Endpoint*> ends;
    for (Endpoint* dialler : network_.dials()) {
      for (Endpoint* end : {dialler, &dialler->peer()}) {
        if (end->open() && end->process() == &node.process()) {
          ends.push_back(end);
        }
      }
    }
    return ends.empty() ? nullptr : dice_.pick(ends);
  }
  /// When a peer learns of a break. Without heartbeats it would have no other way.
  std::optional<Duration> notice() {
    return heartbeats_ && dice_.one_in(3) ? std::nullopt : std::optional(dice_.up_to(3s));
  }
  /// Ends a trouble after a while, unless heal() has done so by then.
  void later(Task remedy) {
    dice_.after(dice_.up_to(dice_.one_in(4) ? 8s : 8 * pace_), [this, remedy = std::move(remedy)] {
      if (!healed_) {
        remedy();
      }
    });
  }

  void send_burst(Node& node, const ConnectionRef& connection) {
    for (uint64_t left = dice_.up_to(6); left > 0; --left) {
      node.send(connection, {.priority = mixes_lanes_ ? dice_.pick(kPriorities) : kPriorityDefault,
                             .fast = mixes_lanes_ && dice_.one_in(2),
                             .wants_reply = dice_.one_in(4),
                             .front_bytes = dice_.up_to(100) - 1,
                             .middle_bytes = dice_.one_in(4) ? dice_.up_to(100) : 0,
                             .data_bytes = dice_.one_in(2) ? dice_.up_to(max_data_bytes_) : 0});
    }
  }

  void send_to(Node& from, const Node& to) {
    if (can_dial(from, to)) {
      const bool anonymous = from.spec().type == EntityType::client && dice_.one_in(8);
      send_burst(from, from.connect(to, {.deadline = deadlines_ ? std::optional(dice_.up_to(2s))
                                                                : std::nullopt,
                                         .anonymous = anonymous}));
    }
  }

  void dial_and_send(Node& node) { send_to(node, other_than(node)); }

  void dial_both_ways(Node& node) {
    Node& other = other_than(node);
    send_to(node, other);
    send_to(other, node);
  }

  void send(Node& node) {
    if (const ConnectionRef connection = any_connection(node)) {
      send_burst(node, connection);
    }
  }

  void send_from_worker(Node& node) {
    if (const ConnectionRef connection = any_connection(node)) {
      Task task = [this, &node, connection] { send_burst(node, connection); };
      if (dice_.one_in(2)) {
        connection->post(std::move(task));
      } else {
        connection->post_after(dice_.up_to(pace_), std::move(task));
      }
    }
  }

  void act_in_callback(Node& node) {
    node.in_next_callback([this, &node](const ConnectionRef& connection) {
      if (healed_) {
        return;
      }
      if (dice_.one_in(2)) {
        send_burst(node, connection);
        dial_and_send(node);
      } else if (dice_.one_in(2)) {
        node.mark_down(connection);
      } else if (dice_.one_in(2)) {
        node.close_after_flush(connection);
      } else {
        restart(node);
      }
    });
  }

  void keepalive(Node& node) {
    if (const ConnectionRef connection = any_connection(node)) {
      dice_.trace("{}: send_keepalive", cluster_.oracle.find(connection)->name());
      connection->send_keepalive();
    }
  }

  void cut(Node& node) {
    if (Endpoint* end = any_endpoint(node)) {
      end->cut();
    }
  }

  void cut_one_end(Node& node) {
    if (Endpoint* end = any_endpoint(node)) {
      end->stall(dice_.up_to(2s));
      end->cut_this_end(notice());
    }
  }

  void cut_and_race(Node& node) {
    if (Endpoint* end = any_endpoint(node)) {
      Node& other = cluster_[end->peer().host()];
      end->cut();
      send_to(node, other);
      send_to(other, node);
    }
  }

  void stall(Node& node) {
    if (Endpoint* end = any_endpoint(node)) {
      end->stall(dice_.up_to(8s));
    }
  }

  void partition(Node& node) {
    const Host other = other_than(node).host();
    if (dice_.one_in(3)) {
      network_.block_dials(node.host(), other);
    } else {
      network_.block(node.host(), other);
      if (dice_.one_in(2)) {
        network_.block(other, node.host());
      }
    }
    later([this] { network_.heal(); });
  }

  void freeze(Node& node) {
    const size_t index = dice_.below(node.spec().workers);
    dice_.trace("{}/{} freezes", node.process().name(), index);
    SimWorker& worker = *node.process().workers()[index];
    worker.set_frozen(true);
    later([&worker] { worker.set_frozen(false); });
  }

  void crash(Node& node) {
    node.kill(notice());
    revive_later(node);
  }

  void restart(Node& node) {
    node.shutdown();
    revive_later(node);
  }

  void revive_later(Node& node) {
    later([this, &node] {
      if (node.reap()) {
        cluster_.revive(node.host());
      } else {
        revive_later(node);
      }
    });
  }

  void mark_down(Node& node) {
    if (dice_.one_in(5)) {
      node.mark_down_all();
    } else if (const ConnectionRef connection = any_connection(node)) {
      node.mark_down(connection);
    }
  }

  void close_gently(Node& node) {
    if (const ConnectionRef connection = any_connection(node); connection && dice_.one_in(2)) {
      node.close_after_flush(connection);
    } else if (connection) {
      node.mark_disposable(connection);
    }
  }

  void pause(Node& node) {
    if (const ConnectionRef connection = any_connection(node); connection && dice_.one_in(2)) {
      node.pause(connection);
    } else {
      node.pause_in_next_handler();
    }
    later([&node] { node.resume(); });
  }

  void hold(Node& node) {
    node.hold_messages();
    later([&node] { node.release_messages(); });
  }

  void heal() {
    healed_ = true;
    network_.on_dial = {};
    network_.hold = {};
    network_.heal();
    for (Host host = 0; host < cluster_.size(); ++host) {
      Node& node = cluster_[host];
      node.process().set_frozen(false);
      node.resume();
      node.release_messages();
      if (!node.running() && dice_.run_until([&] { return node.reap(); }, 1s)) {
        cluster_.revive(host);
      }
    }
  }

  /// Whatever state the faults have left behind, each node can still reach each daemon. A lossy
  /// or disposable connection may yet fall to an earlier fault, so it gets more than one try.
  void probe() {
    constexpr int kTries = 10;
    for (Host from = 0; from < cluster_.size(); ++from) {
      for (Host to = 0; to < cluster_.size(); ++to) {
        bool arrived = !can_dial(cluster_[from], cluster_[to]);
        for (int tries = 0; !arrived && dice_.failure().empty(); ++tries) {
          if (tries == kTries) {
            dice_.fail("stuck: host {} cannot reach host {} on a healthy network", from, to);
          }
          dice_.run_for(tries * 1s);
          arrived = reaches(cluster_[from], cluster_[to]);
        }
      }
    }
  }

  bool reaches(Node& from, const Node& to) {
    const MessageId id = from.send(from.connect(to));
    cluster_.settle();
    // A send queue that is full of messages for departed clients is no fault of the messenger's.
    return id == 0 ? from.messenger().stats().send_queue_bytes > 0
                   : std::ranges::count(to.seen().messages, id) > 0;
  }

  Tally tally() const {
    return {.messages = network_.count(Tag::message),
            .sockets = network_.dials().size(),
            .reconnects = network_.count(Tag::reconnect_ok),
            .races = network_.count(Tag::wait),
            .restarts = network_.count(Tag::reset)};
  }

  Cluster cluster_;
  Simulation& dice_ = cluster_.simulation;
  Network& network_ = cluster_.network;
  Duration pace_ = dice_.pick(kPaces);
  size_t max_data_bytes_ = 0;
  bool mixes_lanes_ = false;
  bool heartbeats_ = false;
  bool deadlines_ = dice_.one_in(16);
  bool healed_ = false;
};

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  messages += other.messages;
  sockets += other.sockets;
  reconnects += other.reconnects;
  races += other.races;
  restarts += other.restarts;
  return *this;
}

Verdict run_scenario(uint64_t seed, bool tracing) { return Scenario(seed, tracing).run(); }

}  // namespace msgr::sim
