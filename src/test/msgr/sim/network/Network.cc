#include "test/msgr/sim/network/Network.h"

#include <algorithm>
#include <utility>

#include "test/msgr/sim/network/SimProcess.h"

namespace msgr::sim {

const SocketEnd* Network::find(const SimProcess& process, const SocketAddress& local,
                               const SocketAddress& peer) const {
  const auto found =
      std::find_if(endpoints_.rbegin(), endpoints_.rend(), [&](const SocketEnd& end) {
        return end.process_ == &process && end.address_ == local && end.peer_->address_ == peer;
      });
  return found == endpoints_.rend() ? nullptr : &*found;
}

std::vector<SocketEnd*> Network::ends_of(const SimProcess& process) const {
  std::vector<SocketEnd*> ends;
  for (SocketEnd* dialler : dials_) {
    for (SocketEnd* end : {dialler, dialler->peer_}) {
      if (end->process_ == &process) {
        ends.push_back(end);
      }
    }
  }
  return ends;
}

size_t Network::count(Tag tag) const {
  size_t total = 0;
  for (const SocketEnd& end : endpoints_) {
    total += end.count(tag);
  }
  return total;
}

void Network::block(Host from, Host to) {
  simulation_.trace("network: nothing passes from host {} to host {}", from, to);
  blocked_.emplace(from, to);
}

void Network::block_dials(Host from, Host to) {
  simulation_.trace("network: no dial passes from host {} to host {}", from, to);
  blocked_dials_.emplace(from, to);
}

void Network::slow_down(Host from, Host to, uint64_t bytes_per_second) {
  simulation_.trace("network: {} bytes a second pass from host {} to host {}", bytes_per_second,
                    from, to);
  slowed_to_[{from, to}] = bytes_per_second;
}

/// A turn is short, so that no stream waits long behind another.
Network::Turn Network::take_turn(Host from, Host to, size_t bytes) {
  constexpr uint64_t kTurnsPerSecond = 20;
  const auto slowed = slowed_to_.find({from, to});
  const uint64_t rate = slowed == slowed_to_.end() ? weather.bytes_per_second : slowed->second;
  if (rate == 0 || from == to) {
    return {SIZE_MAX, simulation_.now()};
  }
  bytes = std::min(bytes, 1 + rate / kTurnsPerSecond);
  TimePoint& busy_until = busy_until_[{from, to}];
  busy_until = std::max(busy_until, simulation_.now()) +
               Duration(1s) * static_cast<int64_t>(bytes) / static_cast<int64_t>(rate);
  return {bytes, busy_until};
}

void Network::heal() {
  simulation_.trace("network: healed");
  blocked_.clear();
  blocked_dials_.clear();
  slowed_to_.clear();
  for (SocketEnd& end : endpoints_) {
    end.transmit();
  }
}

SocketEnd& Network::dial(const SimProcess& process, const SocketAddress& target) {
  const size_t stream = dials_.size();
  SocketEnd& near = endpoints_.emplace_back(*this, stream, true, process.host());
  SocketEnd& far =
      endpoints_.emplace_back(*this, stream, false, host_reached(process.host(), target));
  dials_.push_back(&near);
  near.peer_ = &far;
  far.peer_ = &near;
  near.process_ = &process;
  const auto port = static_cast<uint16_t>(20000 + stream % 40000);
  const int family = target.family();
  near.address_ = is_host_local(target) ? loopback_address(port, family)
                                        : host_address(near.host_, port, family);
  // As in Linux, a dial to the wildcard goes to loopback.
  far.address_ = target.is_wildcard() ? loopback_address(target.port(), family) : target;
  near.dialled_at_ = far.dialled_at_ = simulation_.now();
  near.opening_ =
      !unplugged_.contains(&process) && !blocked_dials_.contains({near.host_, far.host_});
  if (simulation_.tracing()) {
    simulation_.trace("  {} dials {} on host {}", near.name(), target.to_string(), far.host_);
  }
  if (on_dial) {
    on_dial(near);
  }
  if (near.opening_) {
    near.offer_hold({.tag = Tag::dial});
    near.transmit();
  }
  return near;
}

void Network::answer(SocketEnd& dialler) {
  SocketEnd& acceptor = *dialler.peer_;
  const SocketAddress& target = acceptor.address_;
  auto found = listeners_.find({acceptor.host_, target});
  if (found == listeners_.end()) {
    found = listeners_.find({acceptor.host_, wildcard_address(target.port(), target.family())});
  }
  if (found != listeners_.end()) {
    acceptor.process_ = found->second.process;
    acceptor.connected_ = true;
    found->second.accept(acceptor);
    dialler.cut_if_due();
  }
  acceptor.opening_ = true;
  acceptor.transmit();
}

bool Network::listen(const SocketAddress& address, Listener listener) {
  const Host host = listener.process->host();
  return listeners_.emplace(std::pair(host, address), std::move(listener)).second;
}

void Network::stop_listening(const SocketAddress& address, const SimProcess& process) {
  if (const auto found = listeners_.find({process.host(), address});
      found != listeners_.end() && found->second.process == &process) {
    listeners_.erase(found);
  }
}

void Network::unplug(const SimProcess& process, std::optional<Duration> delay) {
  unplugged_.insert(&process);
  std::erase_if(listeners_, [&](const auto& entry) { return entry.second.process == &process; });
  for (SocketEnd& end : endpoints_) {
    if (end.process_ == &process && end.open()) {
      end.cut_this_end(delay);
    }
  }
}

}  // namespace msgr::sim
