#include "tools/common/Client.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "tools/common/HostNames.h"

namespace msgr::tool {
namespace {

constexpr uint16_t kMonitorPort = 3300;
constexpr std::chrono::milliseconds kCheckInterval{100};

/// A messenger redials after any failure, but only these may go away without anyone's help.
bool may_pass(const Error& error) {
  return !error || error.code() == Errc::connection_lost || error.code() == Errc::end_of_stream ||
         error.code() == Errc::timed_out;
}

}  // namespace

Result<AddressList> server_addresses(std::string_view text) {
  Result<AddressList> addresses = resolve_addresses(text);
  if (addresses) {
    for (Address& address : *addresses) {
      if (address.socket.port() == 0) {
        address.socket = address.socket.with_port(kMonitorPort);
      }
    }
  }
  return addresses;
}

Client::Client(const CommonArguments& common, const ClientArguments& arguments)
    : Client(parse_messenger_options(common, "client.admin"), arguments,
             *server_addresses(arguments.address)) {}

Client::Client(MessengerOptions options, const ClientArguments& arguments, AddressList server)
    : options_(std::move(options)),
      policy_(parse_policy(arguments.policy)),
      timeout_(parse_timeout(arguments.timeout)),
      server_(std::move(server)) {
  if (policy_.server) {
    throw std::runtime_error(
        fmt::format("the policy {} never dials; give it to msgr serve, and use lossy_client or "
                    "lossless_client here",
                    arguments.policy));
  }
  if (const Result<HostAddress> host = HostAddress::parse(arguments.address);
      host && !host->name.empty() && host->address.kind == Address::Kind::v2) {
    host_ =
        fmt::format("{}:{}/{}", host->name, server_.front().socket.port(), server_.front().nonce);
  }
  options_.workers = *WorkerPool::create({.config = options_.config});
}

Result<ConnectionRef> Client::dial(Dispatcher& dispatcher) {
  Result<std::unique_ptr<Messenger>> created = Messenger::create(options_);
  if (!created) {
    return created.error();
  }
  std::unique_ptr<Messenger> messenger = *std::move(created);
  messenger->set_default_policy(policy_);
  messenger->add_dispatcher_tail(dispatcher);
  messenger->add_dispatcher_tail(*this);
  if (Error error = messenger->start()) {
    return error;
  }
  ConnectionRef connection = connect(*messenger);
  dialled_.push_back({std::move(messenger), connection});
  return connection;
}

ConnectionRef Client::connect(Messenger& messenger) const {
  return host_.empty() ? messenger.connect_to(EntityType::any, server_)
                       : messenger.connect_to(EntityType::any, host_);
}

Error Client::await_connections() {
  // A connection that has been ready once counts, whatever has happened to its socket since.
  size_t ready = 0;
  Error error = await(dialled_.size(), [&] {
    while (ready < dialled_.size() && !dialled_[ready].connection->info().stack.empty()) {
      ++ready;
    }
    if (ready < dialled_.size()) {
      const Connection& connection = *dialled_[ready].connection;
      const bool closed = connection.state() == ConnectionState::closed;
      if (const Error reason = connection.last_error(); closed || !may_pass(reason)) {
        fail(reason);
      }
    }
    return ready;
  });
  connected_ = !error;
  return error;
}

Result<ConnectionRef> Client::redial() {
  Dialled& link = dialled_.front();
  const auto closed = std::make_shared<std::atomic<bool>>(false);
  link.connection->mark_down([this, closed] {
    *closed = true;
    wake();
  });
  if (Error error = await(1, [&] { return *closed ? 1 : 0; })) {
    return error;
  }
  connected_ = false;
  link.connection = connect(*link.messenger);
  if (Error error = await_connections()) {
    return error;
  }
  return link.connection;
}

Error Client::await(uint64_t goal, const std::function<uint64_t()>& progress) {
  uint64_t seen = 0;
  TimePoint deadline = std::chrono::steady_clock::now() + timeout_;
  for (;;) {
    const uint64_t reached = progress();
    if (reached >= goal) {
      return {};
    }
    const TimePoint now = std::chrono::steady_clock::now();
    if (std::exchange(seen, reached) != reached) {
      deadline = now + timeout_;
    }
    if (const Error error = failure()) {
      const std::string_view what = connected_ ? "gave up on" : "cannot connect to";
      return error.message().starts_with(what)
                 ? error
                 : Error(error.code(),
                         fmt::format("{} {}: {}", what, to_string(server_), error.message()));
    }
    if (now >= deadline) {
      return timed_out();
    }
    if (!wakeup_.sleep(std::min<Duration>(kCheckInterval, deadline - now))) {
      return {Errc::closed, "interrupted"};
    }
  }
}

void Client::stop() {
  for (const Dialled& link : dialled_) {
    link.messenger->shutdown();
  }
  for (const Dialled& link : dialled_) {
    link.messenger->wait();
  }
}

uint64_t Client::copied_bytes() const {
  uint64_t own = 0;
  uint64_t shared = 0;
  for (const Dialled& link : dialled_) {
    const MessengerStats stats = link.messenger->stats();
    own += stats.counters.copied_bytes - stats.stack.copied_bytes;
    shared = stats.stack.copied_bytes;
  }
  return own + shared;
}

uint64_t Client::reconnects() const {
  uint64_t total = 0;
  for (const Dialled& link : dialled_) {
    total += link.connection->stats().counters.reconnects;
  }
  return total;
}

void Client::fail(const Error& error) {
  if (const std::lock_guard lock(mutex_); !failure_) {
    failure_ = error;
  }
  wake();
}

void Client::ms_handle_connect(const ConnectionRef& /*connection*/) { wake(); }

void Client::ms_handle_reset(const ConnectionRef& /*connection*/, const Error& reason) {
  fail(reason);
}

void Client::ms_handle_remote_reset(const ConnectionRef& /*connection*/) {
  fail({Errc::peer_restarted, "the server restarted or dropped the session"});
}

void Client::ms_handle_refused(const ConnectionRef& /*connection*/, const Error& reason) {
  fail(reason);
}

Error Client::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Error Client::timed_out() const {
  std::string detail = connected_ ? "; it is frozen or overloaded, or ignores these requests"
                                  : "; check that it is a running msgr or Ceph daemon";
  for (const Dialled& link : dialled_) {
    if (const Error fault = link.connection->last_error();
        fault && !link.connection->is_connected()) {
      detail = "; the last attempt ended with: " + fault.message();
      break;
    }
  }
  return {Errc::timed_out,
          fmt::format("timed out: no {} {} in {} s (--timeout){}",
                      connected_ ? "reply from" : "connection to", to_string(server_),
                      std::chrono::duration<double>(timeout_).count(), detail)};
}

}  // namespace msgr::tool
