#include "msg/async/Listeners.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/async/Reception.h"

namespace msgr {
namespace {

using ListenResult = Result<std::unique_ptr<ServerSocket>>;

bool is_avoided(const std::vector<uint16_t>& ports, uint64_t port) {
  return std::ranges::find(ports, port) != ports.end();
}

ListenResult listen_on_any_port(NetworkStack& stack, const SocketAddress& address,
                                const std::vector<uint16_t>& avoid) {
  std::vector<std::unique_ptr<ServerSocket>> unwanted;  // Held, so that the kernel picks another.
  while (true) {
    ListenResult socket = stack.listen(address);
    if (!socket || !is_avoided(avoid, (*socket)->address().port())) {
      return socket;
    }
    unwanted.push_back(*std::move(socket));
  }
}

ListenResult listen_on_shared_port(MessengerCore& core, const SocketAddress& address) {
  // The first port of the range would never seem busy if another daemon shared it.
  if (address.port() == 0 && core.settings.at_creation.get_uint("ms_bind_port_min") != 0) {
    return Error(Errc::invalid_argument,
                 "share_port cannot pick a port from ms_bind_port_min; name the port");
  }
  return core.stack->listen_shared(address);
}

ListenResult listen_on(MessengerCore& core, const SocketAddress& address,
                       const std::vector<uint16_t>& avoid) {
  if (address.port() != 0) {
    return core.stack->listen(address);
  }
  const uint64_t first = core.settings.at_creation.get_uint("ms_bind_port_min");
  const uint64_t last = core.settings.at_creation.get_uint("ms_bind_port_max");
  if (first == 0) {
    return listen_on_any_port(*core.stack, address, avoid);
  }
  for (uint64_t port = first; port <= last; ++port) {
    if (!is_avoided(avoid, port)) {
      ListenResult socket = core.stack->listen(address.with_port(static_cast<uint16_t>(port)));
      if (socket.error().code() != Errc::address_in_use) {
        return socket;
      }
    }
  }
  return Error(
      Errc::address_in_use,
      fmt::format(
          "no port from {} to {} is free on {}; widen ms_bind_port_min and ms_bind_port_max", first,
          last, address.host()));
}

Error check_bindable(const AddressList& addresses) {
  for (const Address& address : addresses) {
    if ((address.kind != Address::Kind::v2 && address.kind != Address::Kind::any) ||
        address.socket.family() == AF_UNSPEC) {
      return {Errc::invalid_argument,
              fmt::format("cannot listen as {}; give a v2 address, since msgr1 is not spoken",
                          address.to_string())};
    }
  }
  return {};
}

AddressList with_ports_of(const AddressList& bound, const AddressList& addresses) {
  AddressList filled;
  for (const Address& address : addresses) {
    const Address& behind = bound[std::min(filled.size(), bound.size() - 1)];
    const uint16_t port = address.socket.port() != 0 ? address.socket.port() : behind.socket.port();
    filled.push_back({address.socket.with_port(port), address.nonce});
  }
  return filled;
}

}  // namespace

Result<std::unique_ptr<Listeners>> Listeners::open(MessengerCore& core, const BindPlan& plan,
                                                   const std::vector<uint16_t>& avoid_ports) {
  if (plan.listen.empty()) {
    return Error(Errc::invalid_argument, "bind() needs at least one address");
  }
  for (const AddressList* addresses : {&plan.listen, &plan.publish}) {
    if (Error error = check_bindable(*addresses)) {
      return error;
    }
  }
  std::unique_ptr<Listeners> listeners(new Listeners);
  for (const Address& address : plan.listen) {
    ListenResult socket = plan.share_port ? listen_on_shared_port(core, address.socket)
                                          : listen_on(core, address.socket, avoid_ports);
    if (!socket) {
      return socket.error();
    }
    listeners->bound_.push_back(
        {address.socket.with_port((*socket)->address().port()), address.nonce});
    listeners->sockets_.push_back(*std::move(socket));
  }
  const AddressList& bound = listeners->bound_;
  core.addresses.set(bound, plan.publish.empty() ? bound : with_ports_of(bound, plan.publish),
                     with_ports_of(bound, plan.aliases));
  return listeners;
}

void Listeners::start(std::shared_ptr<Activity> activity) {
  activity_ = std::move(activity);
  Worker* home = activity_->core->slots.front().worker.get();
  const std::shared_ptr<AcceptEvents> reception = make_reception(activity_->core);
  for (const std::unique_ptr<ServerSocket>& socket : sockets_) {
    home->post([socket = socket.get(), home, reception] { socket->start(*home, reception); });
  }
}

Listeners::~Listeners() {
  if (activity_) {
    Worker& home = *activity_->core->slots.front().worker;
    home.post([activity = activity_, sockets = std::move(sockets_)]() mutable { sockets.clear(); });
  }
}

}  // namespace msgr
