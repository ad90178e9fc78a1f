#include "test/msgr/sim/cluster/SimNode.h"

#include <stdexcept>
#include <utility>

namespace msgr::sim {
namespace {

void must_succeed(const Error& error) {
  if (error) {
    throw std::invalid_argument(error.message());
  }
}

Config node_config(std::string_view words, bool tracing) {
  Config config;
  must_succeed(config.set("ms_type", kStackName));
  must_succeed(config.set("ms_log_level", tracing ? "debug" : "error"));
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(words.size(), word.size() + 1));
    if (const size_t equals = word.find('='); !word.empty()) {
      must_succeed(config.set(word.substr(0, equals), word.substr(equals + 1)));
    }
  }
  return config;
}

/// What a set of held messages is charged.
struct Charge {
  void add(const Message& message) {
    ++messages;
    bytes += message.size();
  }
  bool exceeds(uint64_t max_messages, uint64_t max_bytes) const {
    return (max_messages != 0 && messages > max_messages) ||
           (max_bytes != 0 && messages > 1 && bytes > max_bytes);
  }

  uint64_t messages = 0;
  uint64_t bytes = 0;
};

}  // namespace

Address node_address(Host host, uint32_t nonce) { return {host_address(host, 3300), nonce}; }

SimNode::SimNode(Network& network, Oracle& oracle, NodeId id, size_t life, NodeSpec spec)
    : simulation_(network.simulation()),
      oracle_(oracle),
      id_(id),
      spec_(std::move(spec)),
      process_(network, spec_.guest_on.value_or(id),
               fmt::format("{}.{}#{}", to_string(spec_.type), id, life), spec_.workers,
               spec_.max_lag) {
  simulation_.trace("{} starts on host {}: {} workers, {}, {}", process_.name(), host(),
                    spec_.workers, spec_.bound ? to_string(addresses_to_bind()) : "not bound",
                    spec_.options);
  start_messenger();
}

SimNode::~SimNode() {
  // Only after a failed run: destroying a messenger that does not stop would wait for ever.
  [[maybe_unused]] const Messenger* abandoned = messenger_.release();
}

Address SimNode::address() const {
  const Address usual = node_address(host(), spec_.nonce);
  // A guest leaves the usual port to the host's own node.
  const auto port = static_cast<uint16_t>(usual.socket.port() + (spec_.guest_on ? id_ : 0));
  return {usual.socket.with_port(port), usual.nonce};
}

AddressList SimNode::addresses_to_bind() const {
  const Address own = address();
  if (spec_.binding == Binding::own_address) {
    return {own};
  }
  AddressList addresses{{wildcard_address(own.socket.port()), own.nonce}};
  if (spec_.binding == Binding::both_wildcards) {
    addresses.push_back({wildcard_address(own.socket.port(), AF_INET6), own.nonce});
  }
  return addresses;
}

void SimNode::start_messenger() {
  WorkerPoolOptions pool = process_.pool_options();
  pool.config = node_config(spec_.options, simulation_.tracing());
  pool.log = [this](LogLevel, std::string_view line) {
    simulation_.trace("  {} logs: {}", process_.name(), line);
  };
  messenger_ = Messenger::create({.name = {spec_.type, static_cast<int64_t>(id_)},
                                  .config = pool.config,
                                  .log = pool.log,
                                  .workers = WorkerPool::create(pool).value()})
                   .value();

  messenger_->set_default_policy(spec_.policy);
  for (const auto& [type, policy] : spec_.policy_for) {
    messenger_->set_policy(type, policy);
  }
  messenger_->add_dispatcher_tail(*this);
  if (spec_.rpc && !simulation_.one_in(spec_.rpc->missing_one_in)) {
    const RpcOptions& options = spec_.rpc->options;
    simulation_.trace("{} has an Rpc: {} bytes may wait, {} calls, {} streams", process_.name(),
                      options.max_waiting_reply_bytes, options.max_calls_per_connection,
                      options.max_streams_per_connection);
    rpc_.emplace(static_cast<Owner&>(*this), process_, oracle_, *spec_.rpc);
    messenger_->add_dispatcher_head(rpc_->dispatcher());
  }
  if (spec_.bound) {
    must_succeed(messenger_->bind(BindOptions{.addresses = addresses_to_bind()}));
  }
  life_ = &oracle_.add_life({&process_, id_, messenger_.get(), address(), Limits(pool.config)});
  life_->has_rpc = rpc_.has_value();
  life_->waiting_is_tight =
      rpc_ && spec_.rpc->options.max_waiting_reply_bytes < RpcOptions().max_waiting_reply_bytes;
  for (const auto& worker : process_.workers()) {
    worker->observe_with([this] {
      if (rpc_) {
        rpc_->follow_lines();
      }
      oracle_.states().observe(*life_);
    });
  }
  must_succeed(messenger_->start());
}

Handle& SimNode::handle_of(const ConnectionRef& connection) {
  Handle* known = oracle_.find(connection);
  return known != nullptr ? *known : adopt(connection, connection->info().peer_name);
}

Handle& SimNode::adopt(const ConnectionRef& connection, const EntityName& peer) {
  if (Handle* known = oracle_.find(connection)) {
    return *known;
  }
  if (connection->info().stack == "loopback") {
    return oracle_.add_handle(*life_, connection, std::nullopt, Policy::lossless_client());
  }
  const auto special = spec_.policy_for.find(peer.type);
  Handle& handle = oracle_.add_handle(
      *life_, connection,
      peer.number == kScriptNumber ? std::nullopt : std::optional<NodeId>(peer.number),
      special == spec_.policy_for.end() ? spec_.policy : special->second);
  if (simulation_.tracing()) {
    simulation_.trace(
        "{} leads to {}:{}{}{}{}", handle.name(), peer.to_string(),
        handle.policy.lossy ? " lossy" : " lossless", handle.policy.server ? " server" : "",
        handle.policy.standby ? " standby" : "", handle.policy.resetcheck ? " resetcheck" : "");
  }
  connections_.push_back(connection);
  return handle;
}

Handle& SimNode::adopt_redial(const ConnectionRef& connection, const Handle& earlier) {
  const NodeId peer = earlier.peer.value_or(id_);
  Handle& handle =
      adopt(connection, {connection->info().peer_name.type, static_cast<int64_t>(peer)});
  if (handle.peer != earlier.peer) {
    simulation_.fail("misdelivered: {} was dialled again, and led to {}", earlier.name(),
                     handle.name());
  }
  handle.history.deadline = std::min(handle.history.deadline, earlier.history.deadline);
  return handle;
}

ConnectionRef SimNode::connect(const SimNode& peer, const ConnectOptions& options) {
  return connect_at(peer, {peer.address()}, options);
}

ConnectionRef SimNode::connect_at(const SimNode& peer, const AddressList& addresses,
                                  const ConnectOptions& options) {
  ConnectionRef connection = messenger_->connect_to(peer.spec().type, addresses, options);
  const EntityName known = connection->info().peer_name;
  Handle& handle =
      adopt(connection, connection->is_connected()
                            ? known
                            : EntityName{peer.spec().type, static_cast<int64_t>(peer.id())});
  if (handle.peer != peer.id()) {
    simulation_.fail("misdelivered: {} is not for node {}, but is what {} leads to", handle.name(),
                     peer.id(), to_string(addresses));
  }
  if (options.deadline) {
    handle.history.deadline = std::min(handle.history.deadline, *options.deadline);
  }
  return connection;
}

ConnectionRef SimNode::connect_to_script(const Address& address, const ConnectOptions& options) {
  ConnectionRef connection = messenger_->connect_to(EntityType::osd, address, options);
  adopt(connection, {EntityType::osd, kScriptNumber});
  return connection;
}

MessageId SimNode::send(const ConnectionRef& connection, const Letter& letter,
                        const Message* request) {
  MessagePtr message = oracle_.compose(handle_of(connection), letter, request);
  const MessageId id = message->tid;
  if (!message->front.empty()) {
    message->front = process_.tracked(message->front.contiguous());
  }
  auto on_outcome = [this, id, weak = std::weak_ptr(connection)](Outcome outcome) {
    oracle_.outcome(id, outcome);
    spring_ambush(weak.lock());
  };
  SendOptions options{.on_outcome = std::move(on_outcome),
                      .session = request != nullptr ? request->session() : 0,
                      .tag = letter.tag};
  if (letter.expires_after) {
    options.expires_at = connection->now() + *letter.expires_after;
  }
  const SendResult result = connection->send_message(std::move(message), std::move(options));
  oracle_.submitted(id, result.error);
  if (!result && (!result.message || result.message->tid != id)) {
    simulation_.fail("refusal: m{} was not handed back", id);
  }
  return result ? id : 0;
}

void SimNode::withdraw(const ConnectionRef& connection, uint64_t tag) {
  Task afterwards = oracle_.withdrawing(handle_of(connection), tag);
  connection->withdraw(tag);
  connection->post(std::move(afterwards));
}

Handle& SimNode::begin_close(const ConnectionRef& connection, std::string_view how) {
  Handle& handle = handle_of(connection);
  simulation_.trace("{}: {}", handle.name(), how);
  handle.dropped = true;
  ++handle.closes_pending;
  return handle;
}

void SimNode::mark_down(const ConnectionRef& connection) {
  Handle& handle = begin_close(connection, "mark_down");
  connection->mark_down([this, &handle, connection] {
    oracle_.close_done(handle);
    std::erase(connections_, connection);
  });
}

void SimNode::mark_down_all() {
  std::vector<ConnectionRef> all = messenger_->connections();
  // These include any that have closed, but whose last callbacks are still to come.
  all.insert(all.end(), connections_.begin(), connections_.end());
  messenger_->mark_down_all();
  // It has no completion, and the oracle needs to know when each one is over.
  for (const ConnectionRef& connection : all) {
    mark_down(connection);
  }
}

void SimNode::close_after_flush(const ConnectionRef& connection) {
  Handle& handle = begin_close(connection, "close_after_flush");
  connection->close_after_flush([this, &handle, connection](const Error& error) {
    handle.flushed |= !error;
    oracle_.close_done(handle);
    std::erase(connections_, connection);
  });
}

void SimNode::mark_disposable(const ConnectionRef& connection) {
  Handle& handle = handle_of(connection);
  simulation_.trace("{}: mark_disposable", handle.name());
  handle.history.disposable = true;
  connection->mark_disposable();
}

void SimNode::pause(const ConnectionRef& connection) {
  simulation_.trace("{}: pause_delivery", handle_of(connection).name());
  paused_.push_back(connection);
  connection->pause_delivery();
}

void SimNode::resume() {
  pause_in_handler_ = false;
  for (const ConnectionRef& connection : std::exchange(paused_, {})) {
    Handle& handle = handle_of(connection);
    simulation_.trace("{}: resume_delivery", handle.name());
    handle.paused_fast = handle.paused_queued = false;
    connection->resume_delivery();
  }
}

void SimNode::release_messages() {
  holding_ = false;
  for (const MessagePtr& message : std::exchange(held_, {})) {
    simulation_.trace("{} lets go of m{}", process_.name(), message->tid);
    answer(*message);
  }
}

void SimNode::shutdown() {
  if (running()) {
    simulation_.trace("{} shuts down", process_.name());
    life_->messenger = nullptr;
    process_.set_frozen(false);
    messenger_->shutdown();
  }
}

void SimNode::kill(std::optional<Duration> delay) {
  simulation_.trace("{} is killed", process_.name());
  process_.network().unplug(process_, delay);
  shutdown();
}

bool SimNode::reap() {
  if (messenger_ && !running() && messenger_->stopped()) {
    life_->stopped = true;
    messenger_.reset();
    // Handles and messages may outlive their messenger.
    if (rpc_) {
      rpc_->outlive_messenger();
    }
    held_.clear();
    paused_.clear();
    connections_.clear();
  }
  return !messenger_;
}

bool SimNode::ms_dispatch(MessagePtr& message) {
  receive(std::move(message), false);
  return true;
}

bool SimNode::ms_can_fast_dispatch(const MessageHeader& header) const {
  return (header.type & kFastTypeBit) != 0;
}

void SimNode::ms_fast_dispatch(MessagePtr message) { receive(std::move(message), true); }

void SimNode::receive(MessagePtr message, bool fast) {
  Handle& handle = handle_of(message->connection());
  oracle_.dispatched(handle, *message, fast);
  seen_.messages.push_back(message->tid);
  if (std::exchange(pause_in_handler_, false)) {
    pause(message->connection());
    (fast ? handle.paused_fast : handle.paused_queued) = true;
  }
  spring_ambush(message->connection());
  if (holding_) {
    held_.push_back(std::move(message));
    check_throttles(*held_.back());
  } else {
    answer(*message);
  }
}

void SimNode::check_throttles(const Message& latest) {
  const EntityType type = latest.connection()->info().peer_name.type;
  Charge of_type;
  Charge of_connection;
  for (const MessagePtr& message : held_) {
    if (message->connection() == latest.connection()) {
      of_connection.add(*message);
    }
    if (message->connection()->info().peer_name.type == type) {
      of_type.add(*message);
    }
  }
  const Policy& policy = handle_of(latest.connection()).policy;
  if (of_type.exceeds(policy.throttle_messages, policy.throttle_bytes) ||
      of_connection.exceeds(policy.connection_throttle_messages,
                            policy.connection_throttle_bytes)) {
    simulation_.fail("throttle: {} was given m{} beyond its limit", process_.name(), latest.tid);
  }
}

void SimNode::answer(const Message& request) {
  if ((request.type & kReplyTypeBit) != 0 && simulation_.failure().empty()) {
    send(request.connection(), {.priority = request.priority, .fast = simulation_.one_in(2)},
         &request);
  }
}

void SimNode::spring_ambush(const ConnectionRef& connection) {
  if (const auto action = std::exchange(ambush_, {});
      action && connection && running() && connection->info().stack != "loopback") {
    action(connection);
  }
}

void SimNode::ms_handle_connect(const ConnectionRef& connection) {
  oracle_.called_back(handle_of(connection), "connected");
  ++seen_.connects;
  spring_ambush(connection);
}

void SimNode::ms_handle_accept(const ConnectionRef& connection) {
  oracle_.called_back(handle_of(connection), "accepted");
  ++seen_.accepts;
}

void SimNode::ms_handle_fast_connect(const ConnectionRef& connection) {
  oracle_.states().became_ready(handle_of(connection));
}

void SimNode::ms_handle_fast_accept(const ConnectionRef& connection) {
  oracle_.states().became_ready(handle_of(connection));
  oracle_.called_back(handle_of(connection), "accepting");
  spring_ambush(connection);
}

void SimNode::ms_handle_reset(const ConnectionRef& connection, const Error& reason) {
  oracle_.reset(handle_of(connection), reason);
  seen_.resets.push_back(reason);
  std::erase(connections_, connection);
  spring_ambush(connection);
}

void SimNode::ms_handle_remote_reset(const ConnectionRef& connection) {
  oracle_.remote_reset(handle_of(connection));
  ++seen_.remote_resets;
  spring_ambush(connection);
}

void SimNode::ms_handle_refused(const ConnectionRef& connection, const Error& reason) {
  oracle_.called_back(handle_of(connection), "refused");
  seen_.refusals.push_back(reason);
  spring_ambush(connection);
}

void SimNode::ms_handle_send_room(const ConnectionRef& connection) {
  Handle& handle = handle_of(connection);
  oracle_.called_back(handle, "has room");
  handle.owed_room = false;
  handle.told_of_room_at = simulation_.now();
  spring_ambush(connection);
}

void SimNode::ms_handle_fast_unsent(const ConnectionRef& connection, uint64_t tag) {
  if (tag >> 63U == 0) {  // The others are the Rpc's.
    oracle_.unsent(handle_of(connection), tag);
  }
}

BufferList SimNode::ms_data_destination(const ConnectionRef& /*connection*/,
                                        const IncomingMessage& incoming) {
  BufferList destination;
  if (incoming.tid % 3 == 0) {
    const Buffer memory = process_.tracked(Buffer::allocate(incoming.data_bytes));
    destination.append(memory.slice(0, memory.size() / 3));
    destination.append(memory.slice(memory.size() / 3));
  }
  return destination;
}

}  // namespace msgr::sim
