#include "msg/async/rdma/Site.h"

#include "msg/async/rdma/Handshake.h"

namespace msgr::rdma {

Site::Site(StackState& stack, Worker& worker, const HandshakeLimit::Limits& limits)
    : stack_(stack), worker_(worker), handshake_limit_(worker, limits) {}

Site::~Site() = default;

Result<std::shared_ptr<Lane>> Site::lane_for(const std::shared_ptr<Device>& device) {
  for (LaneEntry& entry : lanes_) {
    if (&entry.lane->device() == device.get() && !entry.lane->has_failed()) {
      entry.was_unused = false;
      return entry.lane;
    }
  }
  Result<std::shared_ptr<Lane>> lane = Lane::create(stack_, worker_, tallies_, device);
  if (lane) {
    lanes_.push_back({*lane});
    if (!ticker_) {
      stack_.memory.start_ticking();
      ticker_ = worker_.make_timer([this] { tick(); });
      ticker_->set(worker_.now() + kTickInterval);
    }
  }
  return lane;
}

Result<std::shared_ptr<Link>> Site::create_link(const SocketAddress& local,
                                                std::optional<Fabric> fabric, bool client) {
  Result<Route> route = stack_.devices.route_for(local, fabric);
  if (!route) {
    return route.error();
  }
  Result<std::shared_ptr<Lane>> lane = lane_for(route->device);
  if (!lane) {
    return lane.error();
  }
  return Link::create(*std::move(lane), *std::move(route), client);
}

void Site::accept(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events) {
  if (draining_) {
    return;
  }
  Task start = [this, tcp = std::move(tcp), events = std::move(events)]() mutable {
    start_accepting(std::move(tcp), std::move(events));
  };
  if (!handshake_limit_.start_in_turn(std::move(start))) {
    stack_.log.write(
        LogLevel::warning,
        "closed a socket: too many wait for an RDMA handshake (ms_max_connections, ulimit -n)");
  }
}

void Site::start_accepting(std::unique_ptr<ConnectedSocket> tcp,
                           std::shared_ptr<AcceptEvents> events) {
  const auto place = acceptances_.emplace(acceptances_.end(), *this);
  const auto turn = std::make_shared<HandshakeLimit::Place>();
  const auto end = [this, place, turn] {
    handshake_limit_.leave(*turn);
    acceptances_.erase(place);
  };
  *turn = handshake_limit_.enter([this, place, end] {
    if (place->has_heard()) {
      return false;
    }
    stack_.log.write(
        LogLevel::warning,
        "dropped an RDMA handshake that is silent while others wait (ms_max_handshakes)");
    end();
    return true;
  });
  place->start(std::move(tcp),
               [this, end, events = std::move(events)](std::unique_ptr<ConnectedSocket> socket) {
                 end();
                 if (socket) {
                   events->on_accepted(worker_, std::move(socket));
                 }
               });
}

void Site::tick() {
  for (LaneEntry& entry : lanes_) {
    entry.lane->tick();
    const bool unused = entry.lane.use_count() == 1;
    if (unused && (entry.was_unused || entry.lane->has_failed())) {
      entry.lane.reset();
    }
    entry.was_unused = unused;
  }
  std::erase_if(lanes_, [](const LaneEntry& entry) { return !entry.lane; });
  stack_.devices.close_failed();
  stack_.memory.tick(worker_.now());
  if (lanes_.empty()) {
    stop_ticking();
  } else {
    ticker_->set(worker_.now() + kTickInterval);
  }
}

void Site::stop_ticking() {
  if (ticker_) {
    stack_.memory.stop_ticking();
    ticker_.reset();
  }
}

void Site::drain(Task done) {
  draining_ = true;
  on_drained_ = std::move(done);
  handshake_limit_.close();
  acceptances_.clear();
  drain_timer_ = worker_.make_timer([this] { continue_drain(); });
  drain_timer_->set(worker_.now());
}

// Every link is closed by now, and its teardown has a deadline.
void Site::continue_drain() {
  if (std::ranges::any_of(lanes_, [](const LaneEntry& entry) { return entry.lane->has_links(); })) {
    drain_timer_->set(worker_.now() + std::chrono::milliseconds(2));
    return;
  }
  lanes_.clear();
  stop_ticking();
  worker_.post(std::move(on_drained_));
  drain_timer_.reset();
}

}  // namespace msgr::rdma
