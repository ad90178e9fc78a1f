#pragma once

#include "test/msgr/sim/cluster/RpcUser.h"
#include "test/msgr/sim/oracle/Oracle.h"

namespace msgr::sim {

/// The addresses that a bound node listens on.
enum class Binding { own_address, wildcard, both_wildcards };

/// What stays the same when a node restarts.
struct NodeSpec {
  EntityType type = EntityType::osd;
  Policy policy = Policy::lossless_peer();
  std::map<EntityType, Policy> policy_for{};
  /// Options as `name=value` words.
  std::string options{};
  /// An unbound node can only dial, and has another address in each life.
  bool bound = true;
  uint32_t nonce = 0;
  size_t workers = 2;
  Duration max_lag = 20us;
  Binding binding = Binding::own_address;
  /// The host that it shares with another node. Without one it has the host of its own number.
  std::optional<Host> guest_on{};
  std::optional<RpcSpec> rpc{};
};

/// The address that a bound node has on `host`.
Address node_address(Host host, uint32_t nonce = 0);

/// The number in a scripted peer's name. A node's is its NodeId.
inline constexpr int64_t kScriptNumber = 1000;

/// One life of an application with a real messenger. It tells the oracle all that it does and
/// sees, and answers the messages that ask for it.
class SimNode final : private Dispatcher, private RpcUser::Owner {
 public:
  /// What its dispatcher has been told.
  struct Seen {
    std::vector<MessageId> messages;
    size_t connects = 0;
    size_t accepts = 0;
    size_t remote_resets = 0;
    std::vector<Error> resets;
    std::vector<Error> refusals;
  };

  /// Binds and starts.
  SimNode(Network& network, Oracle& oracle, NodeId id, size_t life, NodeSpec spec);
  ~SimNode() override;

  NodeId id() const { return id_; }
  Host host() const { return process_.host(); }
  const NodeSpec& spec() const { return spec_; }
  /// What other hosts dial.
  Address address() const;
  SimProcess& process() { return process_; }
  Messenger& messenger() { return *messenger_; }
  /// Null if this life has no Rpc.
  RpcUser* rpc() { return rpc_ ? &*rpc_ : nullptr; }
  const Seen& seen() const { return seen_; }
  bool running() const { return life_->messenger != nullptr; }
  /// The connections that it has seen and that have not ended, oldest first.
  const std::vector<ConnectionRef>& connections() const { return connections_; }

  ConnectionRef connect(const SimNode& peer, const ConnectOptions& options = {});
  /// Fails the run if `addresses` yield the connection to another node than `peer`.
  ConnectionRef connect_at(const SimNode& peer, const AddressList& addresses,
                           const ConnectOptions& options = {});
  ConnectionRef connect_to_script(const Address& address, const ConnectOptions& options = {});
  /// For calls and streams only. It is not among connections().
  ConnectionRef loopback() { return messenger_->loopback(); }
  /// Returns 0 if the message was refused. With a `request`, it is tied to that one's session.
  MessageId send(const ConnectionRef& connection, const Letter& letter = {},
                 const Message* request = nullptr);

  void withdraw(const ConnectionRef& connection, uint64_t tag);
  void mark_down(const ConnectionRef& connection);
  void mark_down_all();
  void close_after_flush(const ConnectionRef& connection);
  void mark_disposable(const ConnectionRef& connection);
  void pause(const ConnectionRef& connection);
  /// Has the next handler that runs pause its own connection.
  void pause_in_next_handler() { pause_in_handler_ = true; }
  void resume();
  /// Runs `action` from inside the next callback about a connection, whichever kind it is.
  void in_next_callback(Callback<void(const ConnectionRef&)> action) {
    ambush_ = std::move(action);
  }
  /// Keeps the messages that arrive, with their charge on the throttles and their replies.
  void hold_messages() { holding_ = true; }
  void release_messages();

  void shutdown();
  /// Vanishes from the network. Its peers' sockets break after `delay`, or never.
  void kill(std::optional<Duration> delay);
  /// Destroys the messenger if it has stopped. Returns whether it is gone.
  bool reap();

 private:
  bool ms_dispatch(MessagePtr& message) override;
  bool ms_can_fast_dispatch(const MessageHeader& header) const override;
  void ms_fast_dispatch(MessagePtr message) override;
  void ms_handle_connect(const ConnectionRef& connection) override;
  void ms_handle_accept(const ConnectionRef& connection) override;
  void ms_handle_fast_connect(const ConnectionRef& connection) override;
  void ms_handle_fast_accept(const ConnectionRef& connection) override;
  void ms_handle_reset(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_remote_reset(const ConnectionRef& connection) override;
  void ms_handle_refused(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_send_room(const ConnectionRef& connection) override;
  void ms_handle_fast_unsent(const ConnectionRef& connection, uint64_t tag) override;
  BufferList ms_data_destination(const ConnectionRef& connection,
                                 const IncomingMessage& incoming) override;

  void start_messenger();
  AddressList addresses_to_bind() const;
  Handle& handle_of(const ConnectionRef& connection) override;
  Handle& adopt_redial(const ConnectionRef& connection, const Handle& earlier) override;
  Handle& adopt(const ConnectionRef& connection, const EntityName& peer);
  Handle& begin_close(const ConnectionRef& connection, std::string_view how);
  void receive(MessagePtr message, bool fast);
  void check_throttles(const Message& latest);
  void answer(const Message& request);
  void spring_ambush(const ConnectionRef& connection);

  Simulation& simulation_;
  Oracle& oracle_;
  NodeId id_;
  NodeSpec spec_;
  SimProcess process_;
  std::optional<RpcUser> rpc_;
  std::unique_ptr<Messenger> messenger_;
  Life* life_ = nullptr;
  Seen seen_;
  std::vector<ConnectionRef> connections_;
  std::vector<ConnectionRef> paused_;
  std::vector<MessagePtr> held_;
  Callback<void(const ConnectionRef&)> ambush_;
  bool pause_in_handler_ = false;
  bool holding_ = false;
};

}  // namespace msgr::sim
