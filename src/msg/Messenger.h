#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "msg/Config.h"
#include "msg/Dispatcher.h"
#include "msg/Log.h"
#include "msg/Policy.h"
#include "msg/WorkerPool.h"

namespace msgr {

class AuthMethod;

/// Chooses between `ms_public_type` and `ms_cluster_type`, and among the `ms_*_mode` options.
enum class Network { public_network, cluster_network };

struct MessengerOptions {
  EntityName name{};
  Config config{};
  /// Standard error if empty.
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
  /// Each may be a wildcard, which `public_addr` may fill in. For port 0, see `ms_bind_port_min`.
  AddressList addresses{};
  /// What peers dial, where that differs, as behind NAT. Port 0 stands for the bound port.
  AddressList public_addresses{};
};

struct ConnectOptions {
  /// Give up, with a reset callback, whenever dialling has gone on for this long. It replaces
  /// that of a connection that exists, but does not put off the end of a dial that is under way.
  std::optional<Duration> deadline{};
  /// A lossy connection of its own, which is never shared or found by address.
  bool anonymous = false;
  /// The local address to dial from.
  std::optional<SocketAddress> source{};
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
  /// Shuts down and waits, so it must not run in a callback.
  virtual ~Messenger() = default;

  /// A policy applies to the connections made after it is set. The default is lossy_client(). Each
  /// type of peer has one throttle, whose limits are those of its latest policy.
  virtual void set_default_policy(const Policy& policy) = 0;
  virtual void set_policy(EntityType peer, const Policy& policy) = 0;
  virtual Policy policy(EntityType peer) const = 0;

  /// Only before start(); later they throw std::logic_error.
  virtual void add_dispatcher_head(Dispatcher& dispatcher) = 0;
  virtual void add_dispatcher_tail(Dispatcher& dispatcher) = 0;

  /// Only before start(), from which on peers are accepted. It may wait: `ms_bind_retry_count`.
  virtual Error bind(const BindOptions& options) = 0;
  Error bind(const Address& address) { return bind(BindOptions{.addresses = {address}}); }
  Error bind(std::string_view addresses);
  /// Marks every connection down and listens on other ports, none of them in `avoid_ports`,
  /// under a new nonce. If that fails, nothing changes.
  virtual Error rebind(const std::vector<uint16_t>& avoid_ports = {}) = 0;

  virtual Error start() = 0;
  /// Begins to close everything, and returns at once. Safe at any time, and from any callback.
  virtual void shutdown() = 0;
  /// Blocks until shutdown() has been called and has finished. No callback runs after that.
  /// Called from a callback, where it would wait for itself, it throws std::logic_error.
  virtual void wait() = 0;
  /// True when wait() would not block.
  virtual bool stopped() const = 0;

  /// The connection to that peer: the existing one, or a new one that starts to dial. Messages
  /// may be sent at once. If no dial is possible, it is closed and last_error() says why.
  /// One that is closing after a flush still counts as existing, and refuses messages.
  virtual ConnectionRef connect_to(EntityType type, const AddressList& addresses,
                                   const ConnectOptions& options = {}) = 0;
  ConnectionRef connect_to(EntityType type, const Address& address,
                           const ConnectOptions& options = {}) {
    return connect_to(type, AddressList{address}, options);
  }
  /// Dispatches to this messenger what is sent on it. Dialling one's own address gives it too.
  virtual ConnectionRef loopback() = 0;
  /// All that are not closed.
  virtual std::vector<ConnectionRef> connections() const = 0;

  /// Connection::mark_down() for the connection recorded under these addresses, or for all.
  virtual void mark_down(const AddressList& addresses) = 0;
  virtual void mark_down_all() = 0;

  /// Page-aligned, uninitialised memory that this messenger's stack sends and fills without a
  /// copy, as far as it can.
  virtual Buffer allocate(size_t size) = 0;
  /// Gives the application's own memory the same standing, for as long as the result or a slice
  /// of it lives, in a transfer or elsewhere. Then `on_release` runs, and the memory may go.
  /// If registration fails, `on_release` has run by the time the error is returned.
  virtual Result<Buffer> register_memory(MutableBytes memory, Task on_release = {}) = 0;

  virtual EntityName name() const = 0;
  /// As peers know this messenger. An unbound IP address is filled in at the first handshake, and
  /// a wildcard at the first that does not run over loopback, a link-local address or NAT. The
  /// first handshake with another host replaces what a wildcard has learnt within this one.
  virtual AddressList addresses() const = 0;
  virtual MessengerStats stats() const = 0;

 protected:
  Messenger() = default;
};

}  // namespace msgr
