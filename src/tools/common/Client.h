#pragma once

#include <functional>
#include <mutex>

#include "msg/Messenger.h"
#include "tools/common/CommonArguments.h"
#include "tools/common/Wakeup.h"

namespace msgr::tool {

/// As resolve_addresses(), with a monitor's port where none is given.
Result<AddressList> server_addresses(std::string_view text);

/// What ping, bench and selftest share: connections to one server, and waits that cannot hang. The
/// first failure of any connection ends them all. Only fail() and wake() are for other threads.
class Client final : private Dispatcher {
 public:
  /// Throws if an argument is wrong.
  Client(const CommonArguments& common, const ClientArguments& arguments);
  /// If `arguments.address` is a host name, `server` is one of its addresses, and all are tried.
  Client(MessengerOptions options, const ClientArguments& arguments, AddressList server);
  ~Client() override { stop(); }

  const Config& config() const { return options_.config; }
  Duration timeout() const { return timeout_; }

  /// Opens one more connection, whose messages go to `dispatcher`. Each has a messenger of its
  /// own, because a server keeps one session for each client address. They share the workers.
  Result<ConnectionRef> dial(Dispatcher& dispatcher);
  Error await_connections();
  /// Closes the first connection at once, and waits for a new one from the same messenger.
  Result<ConnectionRef> redial();
  /// Waits until `progress` returns `goal`, calling it at each wake() and several times a second.
  /// Fails if it stands still for the timeout.
  Error await(uint64_t goal, const std::function<uint64_t()>& progress);
  /// Whether SIGINT or SIGTERM has arrived.
  bool interrupted() const { return !wakeup_.sleep(Duration::zero()); }
  /// No dispatcher is called after this.
  void stop();

  /// These need a connection.
  Buffer allocate(size_t size) { return dialled_.front().messenger->allocate(size); }
  ConnectionInfo info() const { return dialled_.front().connection->info(); }
  /// Of all connections together.
  uint64_t copied_bytes() const;
  uint64_t reconnects() const;

  void fail(const Error& error);
  void wake() const { wakeup_.wake(); }

 private:
  struct Dialled {
    std::unique_ptr<Messenger> messenger;
    ConnectionRef connection;
  };

  void ms_handle_connect(const ConnectionRef& connection) override;
  void ms_handle_reset(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_remote_reset(const ConnectionRef& connection) override;
  void ms_handle_refused(const ConnectionRef& connection, const Error& reason) override;

  ConnectionRef connect(Messenger& messenger) const;
  Error failure() const;
  Error timed_out() const;

  MessengerOptions options_;
  Policy policy_;
  Duration timeout_;
  AddressList server_;
  std::string host_;  // If set, it is dialled in place of `server_`, and so are all its addresses.
  Wakeup wakeup_;
  std::vector<Dialled> dialled_;
  bool connected_ = false;

  mutable std::mutex mutex_;
  Error failure_;
};

}  // namespace msgr::tool
