#include "test/msgr/sim/scenario/Scenario.h"

#include <algorithm>

#include "test/msgr/sim/scenario/Siege.h"
#include "test/msgr/sim/scenario/Troubles.h"

namespace msgr::sim {
namespace {

class Scenario {
 public:
  Scenario(uint64_t seed, bool tracing) : cluster_(seed, tracing) {}

  Verdict run() {
    if (dice_.one_in(3)) {
      dial_at_once(cluster_[0], world_.other_than(cluster_[0]));
    }
    troubles_.run();
    recover();
    probe();
    rpc_.probe();
    if (cluster_.size() > 2 && dice_.failure().empty() &&
        dice_.one_in(world_.tight_budgets() ? 1 : 8)) {
      siege_.run();
      recover();
    }
    return {.failure = cluster_.finish(), .fingerprint = dice_.fingerprint(), .tally = tally()};
  }

 private:
  /// Before any trouble, so that not even a lossy connection has an excuse.
  void dial_at_once(SimNode& one, SimNode& other) {
    if (!World::can_dial(one, other)) {
      return;
    }
    const MessageId first = one.send(world_.connect(one, other));
    dice_.run_for(dice_.up_to(4 * network_.weather.max_latency));
    const MessageId second = other.send(world_.connect(other, one));
    for (const MessageId id : {first, second}) {
      if (!dice_.run_until([&] { return id != 0 && cluster_.oracle.receiver_of(id) != nullptr; },
                           1min)) {
        dice_.fail("race: {} and {} dialled each other at once, and lost a first message",
                   one.process().name(), other.process().name());
      }
    }
  }

  void recover() {
    troubles_.heal();
    cluster_.settle(world_.patience() + time_to_find_unwatched_sockets());
  }

  /// A flipped bit can take heartbeats out of a banner. If the peer then vanishes, only the idle
  /// timeout finds that out.
  Duration time_to_find_unwatched_sockets() const {
    const bool any = std::ranges::any_of(network_.dials(), [](const SocketEnd* end) {
      return end->garbled() && end->open() != end->peer().open();
    });
    return any ? Config().get_duration("ms_connection_idle_timeout") : Duration();
  }

  /// Whatever state the faults have left behind, each node can still reach each daemon. A lossy
  /// or disposable connection may yet fall to an earlier fault, so it gets more than one try.
  void probe() {
    constexpr int kTries = 10;
    for (NodeId from = 0; from < cluster_.size(); ++from) {
      for (NodeId to = 0; to < cluster_.size(); ++to) {
        bool arrived = !World::can_dial(cluster_[from], cluster_[to]);
        for (int tries = 0; !arrived && dice_.failure().empty(); ++tries) {
          if (tries == kTries) {
            dice_.fail("stuck: node {} cannot reach node {} on a healthy network", from, to);
          }
          dice_.run_for(tries * 1s);
          arrived = reaches(cluster_[from], cluster_[to]);
        }
      }
    }
  }

  bool reaches(SimNode& from, SimNode& to) {
    const MessageId id = from.send(world_.connect(from, to));
    cluster_.settle();
    return id != 0 && cluster_.oracle.receiver_of(id) != nullptr;
  }

  Tally tally() const {
    return {.messages = network_.count(Tag::message),
            .sockets = network_.dials().size(),
            .reconnects = network_.count(Tag::reconnect_ok),
            .races = network_.count(Tag::wait),
            .restarts = network_.count(Tag::reset),
            .paths = cluster_.oracle.paths()};
  }

  Cluster cluster_;
  Simulation& dice_ = cluster_.simulation;
  Network& network_ = cluster_.network;
  World world_{cluster_};
  RpcTraffic rpc_{world_};
  Troubles troubles_{world_, rpc_};
  Siege siege_{world_, rpc_};
};

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  messages += other.messages;
  sockets += other.sockets;
  reconnects += other.reconnects;
  races += other.races;
  restarts += other.restarts;
  for (size_t index = 0; index < paths.counts.size(); ++index) {
    paths.counts[index] += other.paths.counts[index];
  }
  return *this;
}

Verdict run_scenario(uint64_t seed, bool tracing) { return Scenario(seed, tracing).run(); }

}  // namespace msgr::sim
