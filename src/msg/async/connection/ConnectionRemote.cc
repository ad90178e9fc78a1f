// A connection's one-sided calls, on their way to the RemoteAccess of its current socket.

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {

void Connection::put_inline(const RemoteKey& key, uint64_t offset, Bytes bytes, Completion done) {
  put(key, offset, Buffer::copy_of(bytes), std::move(done));
}

void AsyncConnection::put(const RemoteKey& key, uint64_t offset, BufferList source,
                          Completion done) {
  start_transfer({Access::write, key, offset, std::move(source), std::move(done)});
}

void AsyncConnection::get(const RemoteKey& key, uint64_t offset, BufferList destination,
                          Completion done) {
  start_transfer({Access::read, key, offset, std::move(destination), std::move(done)});
}

void AsyncConnection::start_transfer(RemoteAccess::Transfer transfer) {
  if (!transfer.done) {
    transfer.done = [](const Error&) {};
  }
  run_or_refuse([this, transfer = std::move(transfer)](const Error& refusal) mutable {
    const Result<RemoteAccess*> remote = refusal ? refusal : remote_access();
    if (remote) {
      liveness_.on_activity(worker().now());
      (*remote)->start(std::move(transfer));
    } else {
      transfer.done(remote.error());
    }
  });
}

void AsyncConnection::expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) {
  if (!done) {
    return;
  }
  Completion attempt = [this, memory = std::move(memory), access,
                        done = std::move(done)](const Error& refusal) mutable {
    const Result<RemoteAccess*> remote = refusal ? refusal : remote_access();
    if (remote) {
      (*remote)->expose(memory, access, std::move(done));
    } else {
      done(remote.error());
    }
  };
  run_or_refuse([this, attempt = std::move(attempt)](const Error& refusal) mutable {
    if (refusal || phase_ == Phase::ready || phase_ == Phase::closed) {
      attempt(refusal);
    } else {
      awaiting_socket_.push_back(std::move(attempt));
      wake();
    }
  });
}

Result<RemoteAccess*> AsyncConnection::remote_access() {
  if (state() == ConnectionState::closed) {
    return Error(Errc::closed, "the connection is closed: " + last_error().message());
  }
  if (phase_ != Phase::ready) {
    return Error(
        Errc::stale_key,
        "the connection has no socket, so no key is valid on it; ask the peer for a new one");
  }
  if (loopback_ || !link_->agreed(protocol::kRemoteAccess)) {
    return Error(Errc::not_supported,
                 "one-sided access is not supported by this peer; send messages instead");
  }
  if (!remote_) {
    remote_ = std::make_shared<RemoteAccess>(activity_, *slot_, *link_, socket_id_);
  }
  return remote_.get();
}

void AsyncConnection::after_remote_step(const Error& error) {
  count(&Counters::copied_bytes, remote_->take_copied_bytes() + link_->take_copied_bytes());
  if (error) {
    send_link_away(error);
    fault(error);
  }
}

}  // namespace msgr
