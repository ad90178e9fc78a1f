#include "msg/async/connection/OneSidedCalls.h"

namespace msgr {

Result<RemoteAccess*> OneSidedCalls::remote_access() {
  if (link_.is_open()) {
    return link_.remote_access();
  }
  switch (status_.state()) {
    case ConnectionState::closed:
      return status_.refusal();
    case ConnectionState::ready:  // With no socket, so it is a loopback.
      return RemoteAccess::not_supported();
    default:
      return Error(
          Errc::stale_key,
          "the connection has no socket, so no key is valid on it; ask the peer for a new one");
  }
}

void OneSidedCalls::start(RemoteAccess::Transfer transfer) {
  if (const Error error = remote_access().error()) {
    return transfer.done(error);
  }
  if (!transfers_) {
    transfers_ = std::make_shared<char>();
  }
  transfer.done = [counted = transfers_, done = std::move(transfer.done)](const Error& error) {
    done(error);
  };
  link_.start_transfer(std::move(transfer));
}

void OneSidedCalls::start(Expose call) {
  const ConnectionState state = status_.state();
  if (state == ConnectionState::connecting || state == ConnectionState::standby) {
    waiting_.push_back(std::move(call));
  } else {
    attempt(std::move(call));
  }
}

void OneSidedCalls::attempt(Expose call) {
  const Result<RemoteAccess*> remote = remote_access();
  remote ? (*remote)->expose(call.memory, call.access, std::move(call.done))
         : call.done(remote.error());
}

void OneSidedCalls::end_wait(const Error& error) {
  for (Expose& call : std::exchange(waiting_, {})) {
    error ? call.done(error) : attempt(std::move(call));
  }
}

}  // namespace msgr
