#pragma once

#include <memory>

#include "msg/ceph/Credentials.h"

namespace msgr::ceph {

/// Where a handshake gets tickets and the keys to check them. Thread-safe.
class TicketSource {
 public:
  virtual ~TicketSource() = default;

  virtual const Credentials& credentials() const = 0;
  /// Fetches both anew. `done` runs once, on any thread, and well within a handshake's time.
  virtual void renew(Callback<void(const Error&)> done) = 0;
};

/// Method cephx in both roles, where the acceptor is not a monitor.
std::shared_ptr<AuthMethod> make_ticket_method(std::shared_ptr<TicketSource> source);

}  // namespace msgr::ceph
