#include "msg/async/core/ConnectionTable.h"

#include <utility>

#include "msg/internal/AddressScope.h"

namespace msgr {
namespace {

/// One key for all the ways to write an address.
Address table_key(const Address& address) {
  return {destination_of(address.socket), address.nonce, address.kind};
}

}  // namespace

Result<ConnectionTable::Ref> ConnectionTable::add(uint64_t id, const Ref& connection,
                                                  const AddressList& addresses,
                                                  size_t max_connections) {
  const std::lock_guard lock(mutex_);
  if (closed_) {
    return Error(Errc::closed, "the messenger has been shut down");
  }
  if (Ref existing = find_locked(addresses)) {
    return existing;
  }
  if (entries_.size() >= max_connections) {
    return Error(Errc::over_limit, "the limit of " + std::to_string(max_connections) +
                                       " connections is reached (ms_max_connections)");
  }
  file(id, entries_[id] = {connection}, addresses);
  return connection;
}

Result<ConnectionTable::Ref> ConnectionTable::add_named(uint64_t id, const Ref& connection,
                                                        const std::string& host) {
  const std::lock_guard lock(mutex_);
  if (closed_) {
    return Error(Errc::closed, "the messenger has been shut down");
  }
  if (const auto found = ids_by_host_.find(host); found != ids_by_host_.end()) {
    return entries_.at(found->second).connection;
  }
  entries_[id] = {.connection = connection, .host = host};
  ids_by_host_.emplace(host, id);
  return connection;
}

void ConnectionTable::file(uint64_t id, Entry& entry, const AddressList& addresses) {
  constexpr size_t kMaxAddressesEach = 64;  // A peer may name new ones with every ident.
  for (const Address& address : addresses) {
    const Address key = table_key(address);
    if (entry.addresses.size() < kMaxAddressesEach && ids_by_address_.emplace(key, id).second) {
      entry.addresses.push_back(key);
    }
  }
}

ConnectionTable::Ref ConnectionTable::find_locked(const AddressList& addresses) const {
  for (const Address& address : addresses) {
    if (const auto found = ids_by_address_.find(table_key(address));
        found != ids_by_address_.end()) {
      return entries_.at(found->second).connection;
    }
  }
  return nullptr;
}

ConnectionTable::Ref ConnectionTable::find(const AddressList& addresses) const {
  const std::lock_guard lock(mutex_);
  return find_locked(addresses);
}

ConnectionTable::Ref ConnectionTable::find_session(const Cookies& cookies) const {
  const std::lock_guard lock(mutex_);
  const auto found = ids_by_cookies_.find(cookies);
  return found == ids_by_cookies_.end() ? nullptr : entries_.at(found->second).connection;
}

void ConnectionTable::add_session(uint64_t id, const AddressList& addresses,
                                  const Cookies& cookies) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(id);
      found != entries_.end() && !found->second.addresses.empty()) {
    Entry& entry = found->second;
    file(id, entry, addresses);
    ids_by_cookies_.erase(std::exchange(entry.cookies, {}));
    // A lossy session has no server cookie.
    if (cookies.second != 0 && ids_by_cookies_.emplace(cookies, id).second) {
      entry.cookies = cookies;
    }
  }
}

void ConnectionTable::hide(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(id); found != entries_.end()) {
    for (const Address& address : std::exchange(found->second.addresses, {})) {
      ids_by_address_.erase(address);
    }
    ids_by_cookies_.erase(std::exchange(found->second.cookies, {}));
    ids_by_host_.erase(std::exchange(found->second.host, {}));
  }
}

void ConnectionTable::remove(uint64_t id) {
  hide(id);
  leave_standby(id);
  decltype(entries_)::node_type removed;  // Outlives the lock.
  const std::lock_guard lock(mutex_);
  removed = entries_.extract(id);
}

void ConnectionTable::enter_standby(uint64_t id) {
  const std::lock_guard lock(mutex_);
  entries_.at(id).standby_turn = ++last_standby_turn_;
  ids_by_standby_turn_[last_standby_turn_] = id;
}

ConnectionTable::Ref ConnectionTable::take_from_standby(size_t max_standby) {
  const std::lock_guard lock(mutex_);
  if (ids_by_standby_turn_.size() <= max_standby) {
    return nullptr;
  }
  return entries_.at(ids_by_standby_turn_.extract(ids_by_standby_turn_.begin()).mapped())
      .connection;
}

void ConnectionTable::leave_standby(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(id); found != entries_.end()) {
    ids_by_standby_turn_.erase(std::exchange(found->second.standby_turn, 0));
  }
}

std::vector<ConnectionTable::Ref> ConnectionTable::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Ref> connections;
  connections.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) {
    connections.push_back(entry.connection);
  }
  return connections;
}

void ConnectionTable::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

size_t ConnectionTable::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

size_t ConnectionTable::standby_count() const {
  const std::lock_guard lock(mutex_);
  return ids_by_standby_turn_.size();
}

}  // namespace msgr
