#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "msg/Address.h"

namespace msgr {

class AsyncConnection;

/// Owns a messenger's connections, finds them by their peers' addresses or their sessions' cookies,
/// and knows which are in standby. Connections are named by an id that grows with time.
/// Thread-safe.
class ConnectionTable {
 public:
  using Ref = std::shared_ptr<AsyncConnection>;
  using Cookies = std::pair<uint64_t, uint64_t>;

  /// Adds `connection` under `addresses`, which may be empty, and returns it; or returns the one
  /// that has any of them already. Fails after close(), and if there are `max_connections`.
  Result<Ref> add(uint64_t id, const Ref& connection, const AddressList& addresses,
                  size_t max_connections);
  /// The same for a connection that is found only by `host`.
  Result<Ref> add_named(uint64_t id, const Ref& connection, const std::string& host);
  Ref find(const AddressList& addresses) const;
  Ref find_session(const Cookies& cookies) const;
  /// Files a connection that is found by address under these addresses too, where they are free,
  /// and under the cookies of its new session.
  void add_session(uint64_t id, const AddressList& addresses, const Cookies& cookies);
  /// It is no longer found, but still counts.
  void hide(uint64_t id);
  void remove(uint64_t id);

  void enter_standby(uint64_t id);
  /// Returns the connection longest in standby, if there are more than `max_standby`.
  Ref take_from_standby(size_t max_standby);
  void leave_standby(uint64_t id);

  std::vector<Ref> all() const;
  void close();
  size_t size() const;
  size_t standby_count() const;

 private:
  struct Entry {
    Ref connection;
    AddressList addresses{};
    Cookies cookies{};
    uint64_t standby_turn = 0;
    std::string host{};
  };

  Ref find_locked(const AddressList& addresses) const;
  void file(uint64_t id, Entry& entry, const AddressList& addresses);

  mutable std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;
  std::map<Address, uint64_t> ids_by_address_;
  std::map<Cookies, uint64_t> ids_by_cookies_;
  std::map<std::string, uint64_t> ids_by_host_;
  std::map<uint64_t, uint64_t> ids_by_standby_turn_;
  uint64_t last_standby_turn_ = 0;
  bool closed_ = false;
};

}  // namespace msgr
