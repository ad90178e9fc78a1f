#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "msg/AdminCommand.h"
#include "msg/Config.h"
#include "msg/Dispatcher.h"
#include "msg/Log.h"
#include "msg/Policy.h"
#include "msg/WorkerPool.h"

namespace msgr {

class AuthMethod;
class MonitorClient;

/// The network that a messenger serves. It selects whether `ms_public_type` or `ms_cluster_type`
/// applies, and which of the `ms_*_mode` options.
enum class Network { public_network, cluster_network };

struct MessengerOptions {
  EntityName name{};
  Config config{};
  /// Where log lines go. If empty, they go to standard error.
  LogSink log{};
  Network network = Network::public_network;
  /// Workers to share with other messengers. If empty, the messenger makes its own.
  std::shared_ptr<WorkerPool> workers{};
  /// The name to authenticate as, such as `client.admin`. If empty, `name` is used, or
  /// `client.admin` for a client with no number.
  std::string auth_name{};
  /// Methods to use, best first, in place of the built-in ones that `config` selects.
  std::vector<std::shared_ptr<AuthMethod>> auth_methods{};
};

struct BindOptions {
  /// The addresses to listen on. The option `public_addr` may supply the IP address for a wildcard.
  /// With port 0 the kernel picks a port, unless `ms_bind_port_min` gives a range.
  AddressList addresses{};
  /// The addresses that peers dial, if they are not those above, as behind NAT. Port 0 here means
  /// the port that was bound.
  AddressList public_addresses{};
  /// Lets other messengers that set this listen on the same address, such as one for each core, and
  /// the kernel deals the peers out among them. Give all the same nonce and options. Such a
  /// messenger has no policy but Policy::stateless_server(), and can neither dial nor rebind.
  bool share_port = false;
};

struct ConnectOptions {
  /// If dialling goes on for this long without success, the connection ends with ms_handle_reset().
  /// The time starts again for each reconnect. If the connection exists already, this replaces its
  /// deadline, but can only shorten the time that is left for a dial that is under way.
  std::optional<Duration> deadline{};
  /// Always make a new, lossy connection, which later calls cannot find by its address.
  bool anonymous = false;
  /// The local address to dial from.
  std::optional<SocketAddress> source{};
  /// The index of the pool's worker that gets a new connection. If empty, the workers take turns.
  std::optional<size_t> worker{};
};

/// Owns connections, and hands what arrives on them to Dispatchers.
///
/// Create it, set policies, add dispatchers, bind if it is to accept, and start. It opens no
/// device and starts no thread before bind() or start(), so a daemon may fork or drop privileges
/// until then. Once it has started, any thread may call it.
class MSGR_API Messenger {
 public:
  static Result<std::unique_ptr<Messenger>> create(MessengerOptions options = {});

  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;
  /// Shuts down and waits, as wait() does. In a callback, where it would wait for itself, it logs
  /// that and aborts the process; the task of shutdown_then() is the exception.
  virtual ~Messenger() = default;

  /// The default is lossy_client(). A policy applies to the connections made after it is set,
  /// except that the throttle which all peers of one type share takes its new limits at once. After
  /// start(), a policy that BindOptions::share_port rules out throws std::logic_error.
  virtual void set_default_policy(const Policy& policy) = 0;
  virtual void set_policy(EntityType peer, const Policy& policy) = 0;
  virtual Policy policy(EntityType peer) const = 0;

  /// Only before start(); later they throw std::logic_error.
  virtual void add_dispatcher_head(Dispatcher& dispatcher) = 0;
  virtual void add_dispatcher_tail(Dispatcher& dispatcher) = 0;

  /// Call it before start(); peers are accepted only after start(). If an address is not available
  /// yet, it may block and try again, as `ms_bind_retry_count` says.
  virtual Error bind(const BindOptions& options) = 0;
  Error bind(const Address& address) { return bind(BindOptions{.addresses = {address}}); }
  Error bind(std::string_view addresses);
  /// Marks every connection down and listens on other ports, none of them in `avoid_ports`,
  /// under a new nonce. If that fails, nothing changes.
  virtual Error rebind(const std::vector<uint16_t>& avoid_ports = {}) = 0;

  virtual Error start() = 0;
  /// Begins to close everything, and returns at once. Safe at any time, and from any callback.
  virtual void shutdown() = 0;
  /// The same, and `done` runs as the last callback, where ms_dispatch() would. It may destroy the
  /// messenger. If that has stopped already or never started, `done` runs before this returns.
  virtual void shutdown_then(Task done);
  /// Shuts down in good order: stops accepting, tells peers that we are leaving, and waits for the
  /// calls, streams and messages that are under way. What is left after `timeout` is cut off, and
  /// `done` then gets `Errc::timed_out`; or `connection_lost`, if a peer went away before it had
  /// our messages. It returns at once, and `done` runs as for shutdown_then().
  virtual void drain(Duration timeout, Completion done = {});
  /// Blocks until shutdown() has been called and has finished. No callback runs after that.
  /// Called from a callback, where it would wait for itself, it throws std::logic_error. After
  /// shutdown(), it runs a LoopWorker itself if the application's loop cannot.
  virtual void wait() = 0;
  /// True when wait() would not block.
  virtual bool stopped() const = 0;

  /// Returns the connection to that peer: the existing one, or a new one that starts to dial. You
  /// may send messages at once. If the peer cannot be dialled at all, the connection is returned
  /// closed, and its last_error() says why. An existing connection is returned even while it is
  /// flushing before it closes, and it then refuses new messages.
  virtual ConnectionRef connect_to(EntityType type, const AddressList& addresses,
                                   const ConnectOptions& options = {}) = 0;
  ConnectionRef connect_to(EntityType type, const Address& address,
                           const ConnectOptions& options = {}) {
    return connect_to(type, AddressList{address}, options);
  }
  /// The same for `HOST:PORT`, where the host is a name or an IP address. A name is looked up off
  /// the workers, for each round of dials; see docs/addresses.md.
  ConnectionRef connect_to(EntityType type, std::string_view host_and_port,
                           const ConnectOptions& options = {}) {
    return connect_to_host(type, host_and_port, options);
  }
  /// The connection from this messenger to itself. connect_to() returns it for our own address.
  virtual ConnectionRef loopback() = 0;
  /// Every connection that is not closed.
  virtual std::vector<ConnectionRef> connections() const = 0;

  /// Calls Connection::mark_down() on the connection to these addresses, or on every connection.
  virtual void mark_down(const AddressList& addresses) = 0;
  virtual void mark_down_all() = 0;

  /// Page-aligned, uninitialised memory. Where it can, this messenger's stack sends from it and
  /// receives into it without a copy.
  virtual Buffer allocate(size_t size) = 0;
  /// Lets the stack use the application's own memory without a copy, like that from allocate(). The
  /// memory must stay valid while the result or any slice of it exists, including those that a
  /// transfer holds. When the last is gone, `on_release` runs and you may free the memory. If
  /// registration fails, `on_release` has run by the time the error is returned.
  virtual Result<Buffer> register_memory(MutableBytes memory, Task on_release = {}) = 0;

  virtual EntityName name() const = 0;
  /// The addresses by which peers know this messenger. It learns a missing IP address from its
  /// sockets:
  /// - If it is not bound, at its first handshake.
  /// - If it is bound to a wildcard, at the first handshake that does not go over loopback, a
  ///   link-local address or NAT. If that peer is on the same host, the address is provisional, and
  ///   the first such handshake with another host replaces it.
  virtual AddressList addresses() const = 0;
  virtual MessengerStats stats() const = 0;

  /// The options in force.
  virtual Config config() const;
  /// Makes `config` the options in force, for existing connections too. If it changes an option
  /// that is not Option::reconfigurable, or a Dispatcher objects, nothing changes, and the error
  /// names every such option. Not from Dispatcher::ms_check_config() or ms_handle_config().
  virtual Error reconfigure(const Config& config);
  /// The same for one option, in one step with reading the others.
  virtual Error set_option(std::string_view name, std::string_view value,
                           std::string_view source = "program");
  /// Gives the four throttles of `limits` to the policy for `peer`, and to its existing
  /// connections. EntityType::any names the default policy.
  virtual void set_throttles(EntityType peer, const Policy& limits);
  /// For `msgr admin`, at any time. Fails if the name is malformed or taken.
  virtual Error add_admin_command(AdminCommand command);

  /// The session with a Ceph cluster's monitors; include <msg/ceph/MonitorClient.h> to use it.
  /// There is one if the options allow cephx and set `mon_host`. Otherwise the error says what is
  /// missing.
  virtual Result<std::shared_ptr<MonitorClient>> monitor_client();

 protected:
  Messenger() = default;
  virtual ConnectionRef connect_to_host(EntityType type, std::string_view host_and_port,
                                        const ConnectOptions& options);
};

}  // namespace msgr
