#pragma once

#include <vector>

#include "msg/async/connection/ReadyLink.h"

namespace msgr {

/// Passes the application's expose(), put() and get() to whichever socket the connection has, or
/// says why they cannot be done. An expose() may wait for a socket. The connection's worker owns
/// it.
class OneSidedCalls {
 public:
  struct Expose {
    Buffer memory;
    Access access;
    Callback<void(Result<Exposure>)> done;
  };

  OneSidedCalls(const Status& status, ReadyLink& link) : status_(status), link_(link) {}

  void start(RemoteAccess::Transfer transfer);
  void start(Expose call);

  bool has_transfers() const { return transfers_.use_count() > 1; }
  bool awaits_socket() const { return !waiting_.empty(); }
  /// The calls that wait are made now or, if there is an `error`, fail with it.
  void end_wait(const Error& error);

 private:
  Result<RemoteAccess*> remote_access();
  void attempt(Expose call);

  const Status& status_;
  ReadyLink& link_;
  std::vector<Expose> waiting_;
  /// Each transfer holds a reference, since one may outlive the connection. Null before the first.
  std::shared_ptr<char> transfers_;
};

}  // namespace msgr
