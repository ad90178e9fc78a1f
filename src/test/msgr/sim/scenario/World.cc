#include "test/msgr/sim/scenario/World.h"

#include <algorithm>
#include <array>

namespace msgr::sim {
namespace {

constexpr std::array<Duration, 4> kPaces{1ms, 20ms, 200ms, 2s};
constexpr std::array kPriorities{kPriorityLow, kPriorityDefault, kPriorityHigh, kPriorityHighest};

bool hears_loopback(const NodeSpec& spec) {
  return spec.type == EntityType::osd && spec.binding != Binding::own_address;
}

}  // namespace

World::World(Cluster& cluster) : cluster_(cluster), pace_(dice_.pick(kPaces)) {
  choose_weather();
  add_nodes();
}

void World::choose_weather() {
  Weather& weather = cluster_.network.weather;
  weather = {.max_latency = 10us + dice_.up_to(5ms),
             .window_bytes = dice_.one_in(3) ? 200 + dice_.up_to(8000) : 1U << 20U,
             .split_one_in = dice_.below(4),
             .repeat_one_in = dice_.one_in(8) ? 10U : 0U};
  max_data_bytes_ = dice_.one_in(4) ? std::min<size_t>(150'000, 20 * weather.window_bytes) : 300;
  if (dice_.one_in(max_data_bytes_ > 300 ? 4 : 16)) {
    // A large message outlasts the timeouts, and a handshake does not.
    weather.bytes_per_second = 8000 + max_data_bytes_ / (2 + dice_.below(4));
    dice_.trace("network: each link carries {} bytes a second", weather.bytes_per_second);
  }
}

Duration World::patience() const {
  const uint64_t rate = cluster_.network.weather.bytes_per_second;
  return 5min + static_cast<int64_t>(rate == 0 ? 0 : 4 * bytes_sent_ / rate) * 1s;
}

Policy World::throttled(Policy policy) {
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

NodeSpec World::common_spec(EntityType type, const Policy& policy) {
  NodeSpec spec{.type = type, .policy = throttled(policy)};
  spec.nonce = wildcards_ ? 0 : static_cast<uint32_t>(dice_.below(1024));
  spec.workers = 1 + dice_.below(3);
  spec.max_lag = dice_.up_to(10ms);
  if (wildcards_ && !dice_.one_in(4)) {
    spec.binding = dice_.one_in(3) ? Binding::both_wildcards : Binding::wildcard;
  }
  const auto one_in = [&](uint64_t odds, std::string_view name, uint64_t value) {
    if (dice_.one_in(odds)) {
      spec.options += fmt::format("{}={} ", name, value);
    }
  };
  spec.options = fmt::format("ms_initial_backoff={}ms ", dice_.up_to(100));
  spec.options += fmt::format("ms_max_backoff={}ms ", 200 + dice_.below(1000));
  one_in(1, "ms_connection_ready_timeout", 1 + dice_.below(3));
  one_in(1, "ms_heartbeat_timeout", heartbeats_ ? 2 + dice_.below(4) : 0);
  one_in(2, "ms_receive_stall_timeout", 1 + dice_.below(3));
  one_in(2, "ms_send_stall_timeout", 1 + dice_.below(3));
  // Without heartbeats, a sender cannot tell a slow link from a dead peer.
  if (heartbeats_ || cluster_.network.weather.bytes_per_second == 0) {
    one_in(8, "ms_connection_idle_timeout", 1 + dice_.below(3));
  }
  one_in(8, "ms_send_queue_bytes", dice_.up_to(4 * max_data_bytes_));
  one_in(8, "ms_aligned_data_bytes", dice_.up_to(300));
  one_in(8, "ms_crc_data", 0);
  one_in(8, "ms_standby_timeout", 1 + dice_.below(2));
  one_in(8, "ms_max_standby_sessions", 1);

  const uint64_t tight = tight_budgets_ ? 1 : 10;
  one_in(tight, "ms_total_send_queue_bytes", 4 * max_data_bytes_ + dice_.up_to(4000));
  one_in(tight, "ms_dispatch_throttle_bytes", dice_.up_to(2 * max_data_bytes_));
  one_in(tight, "ms_max_handshakes", dice_.up_to(3));
  one_in(tight, "ms_receive_budget_bytes", 1U << 20U);
  if (has_calls_) {
    spec.rpc = rpc_spec();
    // Replies wait only if the send queue is full.
    one_in(spec.rpc->options.max_waiting_reply_bytes < RpcOptions().max_waiting_reply_bytes ? 2 : 0,
           "ms_send_queue_bytes", dice_.up_to(1000));
  }
  return spec;
}

RpcSpec World::rpc_spec() {
  RpcSpec spec{.accepted_streams = any_stream_options(),
               .missing_one_in = dice_.one_in(6) ? dice_.up_to(2) : 0};
  if (dice_.one_in(4)) {
    spec.options.max_waiting_request_bytes = spec.options.max_waiting_reply_bytes =
        dice_.up_to(2000 + 2 * max_data_bytes_);
  }
  if (dice_.one_in(4)) {
    spec.options.max_calls_per_connection = dice_.up_to(3);
  }
  if (dice_.one_in(4)) {
    spec.options.max_streams_per_connection = dice_.up_to(2);
  }
  return spec;
}

uint16_t World::any_priority() {
  return mixes_priorities_ ? dice_.pick(kPriorities) : kPriorityDefault;
}

StreamOptions World::any_stream_options() {
  return {.window_bytes = dice_.up_to(kMostStreamBytes),
          .chunk_bytes = 400 + dice_.up_to(4000),
          .stall_timeout =
              dice_.one_in(3) ? Duration::max() : (dice_.one_in(2) ? 1ms : 3s) + dice_.up_to(10s),
          .priority = dice_.pick(kPriorities)};
}

/// Storage daemons talk to each other as peers, and serve the other two types.
NodeSpec World::daemon_spec() {
  const Policy lossless = dice_.one_in(2) ? Policy::lossless_peer() : Policy::lossless_peer_reuse();
  NodeSpec spec = common_spec(EntityType::osd, lossy_peers_ ? Policy::lossy_client() : lossless);
  spec.policy_for[EntityType::mds] = throttled(Policy::stateful_server());
  spec.policy_for[EntityType::client] = throttled(
      dice_.one_in(2) ? Policy::stateless_server() : Policy::stateless_registered_server());
  return spec;
}

NodeSpec World::client_spec() {
  NodeSpec spec = dice_.one_in(2) ? common_spec(EntityType::mds, Policy::lossless_client())
                                  : common_spec(EntityType::client, Policy::lossy_client());
  spec.bound = dice_.one_in(2);
  return spec;
}

void World::add_nodes() {
  const size_t nodes = std::max<size_t>(1 + dice_.up_to(4), wildcards_ || tight_budgets_ ? 3 : 2);
  cluster_.add(daemon_spec());
  while (cluster_.size() < nodes) {
    NodeSpec spec = dice_.one_in(3) ? client_spec() : daemon_spec();
    if (const SimNode& owner = any_node();
        hears_loopback(owner.spec()) &&
        (spec.type != EntityType::osd || (hears_loopback(spec) && dice_.one_in(3)))) {
      spec.guest_on = owner.host();
    }
    cluster_.add(std::move(spec));
  }
}

SimNode& World::other_than(const SimNode& node) {
  return cluster_[(node.id() + 1 + dice_.below(cluster_.size() - 1)) % cluster_.size()];
}

ConnectionRef World::any_connection(const SimNode& node) {
  return node.connections().empty() ? nullptr : dice_.pick(node.connections());
}

std::optional<Duration> World::notice() {
  return heartbeats_ && dice_.one_in(3) ? std::nullopt : std::optional(dice_.up_to(3s));
}

bool World::can_dial(const SimNode& from, const SimNode& to) {
  return from.running() && &from != &to && to.spec().type == EntityType::osd;
}

ConnectionRef World::connect(SimNode& from, SimNode& to, const ConnectOptions& options) {
  Address address = to.address();
  if (from.host() == to.host()) {
    address.socket = loopback_address(address.socket.port());
  } else if (wildcards_ && to.running() && dice_.one_in(2)) {
    // Nobody would pass on addresses that name no host at all.
    if (const AddressList published = to.messenger().addresses();
        !std::ranges::all_of(published, &SocketAddress::is_wildcard, &Address::socket)) {
      return from.connect_at(to, published, options);
    }
  }
  return from.connect_at(to, {address}, options);
}

MessageId World::send(SimNode& node, const ConnectionRef& connection, const Letter& letter) {
  bytes_sent_ += letter.front_bytes + letter.middle_bytes + letter.data_bytes;
  return node.send(connection, letter);
}

void World::send_burst(SimNode& node, const ConnectionRef& connection) {
  for (uint64_t left = dice_.up_to(6); left > 0; --left) {
    send(node, connection,
         {.priority = any_priority(),
          .fast = mixes_priorities_ && dice_.one_in(2),
          .wants_reply = dice_.one_in(4),
          .front_bytes = dice_.up_to(100) - 1,
          .middle_bytes = dice_.one_in(4) ? dice_.up_to(100) : 0,
          .data_bytes = dice_.one_in(2) ? dice_.up_to(max_data_bytes_) : 0,
          .expires_after = has_expiries_ && dice_.one_in(3)
                               ? std::optional(dice_.up_to(4 * pace_) - 1ns)
                               : std::nullopt,
          .tag = has_expiries_ ? dice_.below(kTags + 1) : 0});
  }
}

void World::send_to(SimNode& from, SimNode& to) {
  if (can_dial(from, to)) {
    const bool anonymous = from.spec().type == EntityType::client && dice_.one_in(8);
    send_burst(from,
               connect(from, to,
                       {.deadline = deadlines_ ? std::optional(dice_.up_to(2s)) : std::nullopt,
                        .anonymous = anonymous}));
  }
}

}  // namespace msgr::sim
