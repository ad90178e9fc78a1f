#include "test/msgr/sim/Network.h"

#include <algorithm>
#include <utility>

#include "test/msgr/sim/Process.h"

namespace msgr::sim {
namespace {

constexpr uint32_t kFirstHostIp = 0xc0000201;

Host host_of(const SocketAddress& address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address.native())->sin_addr.s_addr) -
         kFirstHostIp;
}

Error broken_stream() { return {Errc::connection_lost, "the simulated stream broke"}; }

}  // namespace

SocketAddress host_address(Host host, uint16_t port) {
  sockaddr_in native{};
  native.sin_family = AF_INET;
  native.sin_port = htons(port);
  native.sin_addr.s_addr = htonl(kFirstHostIp + host);
  return SocketAddress::from_native(reinterpret_cast<const sockaddr*>(&native), sizeof native);
}

std::string Endpoint::name() const {
  return fmt::format("{} s{}", process_ != nullptr ? process_->name() : "nobody", stream_);
}

size_t Endpoint::count(Tag tag) const { return std::ranges::count(frames_, tag, &WireFrame::tag); }

void Endpoint::cut() {
  for (Endpoint* end : {this, peer_}) {
    end->lose_after(end->arrived_);
    end->fail(broken_stream());
  }
}

void Endpoint::cut_after(size_t bytes) {
  cut_at_ = bytes;
  cut_if_due();
}

void Endpoint::cut_if_due() {
  if (cut_at_ && consumed_ >= *cut_at_ && peer_->connected_) {
    cut_at_.reset();
    cut();
  }
}

void Endpoint::cut_this_end(std::optional<Duration> delay) {
  if (!ending_) {
    ending_due_ = delay ? network_.simulation_.now() + *delay : TimePoint::max();
    end_with(broken_stream());
  }
  fail(broken_stream());
}

void Endpoint::stall(Duration span) {
  stalled_until_ = std::max(stalled_until_, network_.simulation_.now() + span);
}

void Endpoint::lose_after(size_t bytes) {
  lost_from_ = std::max(arrived_, std::min(lost_from_, bytes));
  ending_due_ = TimePoint::max();
}

void Endpoint::release() {
  holds_.pop_front();
  transmit();
}

size_t Endpoint::room() const {
  const size_t window = network_.weather.window_bytes;
  return ending_ || error_ ? 0 : window - std::min(window, bytes_.size() - consumed_);
}

void Endpoint::write(std::string_view bytes) {
  bytes_ += bytes;
  while (auto frame = read_frame(bytes_, frames_.empty() ? 0 : frames_.back().end)) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} writes {}", name(), frame->describe());
    }
    if (network_.on_written) {
      network_.on_written(*this, *frame);
    }
    offer_hold(*frame);
    if (frame->tag == Tag::message && network_.simulation_.one_in(network_.weather.repeat_one_in)) {
      bytes_.insert(frame->end, bytes_.substr(frame->begin, frame->end - frame->begin));
    }
    frames_.push_back(*std::move(frame));
  }
  transmit();
}

std::string Endpoint::read(size_t size) {
  Endpoint& writer = *peer_;
  const bool was_full = writer.room() == 0;
  std::string bytes = writer.bytes_.substr(writer.consumed_, size);
  writer.consumed_ += size;
  for (size_t& next = writer.frames_consumed_;
       next < writer.frames_.size() && writer.frames_[next].end <= writer.consumed_; ++next) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} reads {}", name(), writer.frames_[next].describe());
    }
    if (network_.on_read) {
      network_.on_read(*this, writer.frames_[next]);
    }
  }
  if (was_full) {
    writer.notify();
  }
  writer.cut_if_due();
  return bytes;
}

void Endpoint::shutdown() { end_with({Errc::end_of_stream, "the peer closed the stream"}); }

void Endpoint::close() {
  if (std::exchange(closed_, true)) {
    return;
  }
  if (network_.simulation_.tracing()) {
    network_.simulation_.trace("  {} closes", name());
  }
  notify_ = {};
  // As in TCP, closing on unread bytes resets the stream.
  if (readable() > 0) {
    end_with(broken_stream());
  }
  shutdown();
}

void Endpoint::notify() const {
  if (notify_) {
    notify_();
  }
}

void Endpoint::fail(Error error) {
  if (!error_ && !closed_) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} fails: {}", name(), error.message());
    }
    error_ = std::move(error);
    notify();
  }
}

void Endpoint::end_with(Error ending) {
  if (!ending_) {
    ending_ = std::move(ending);
    offer_hold({.tag = Tag::end, .begin = bytes_.size()});
    transmit();
  }
}

void Endpoint::offer_hold(const WireFrame& frame) {
  if (network_.hold && network_.hold(*this, frame)) {
    holds_.push_back(frame.begin);
  }
}

size_t Endpoint::deliverable() const {
  const size_t limit = std::min(
      {bytes_.size(), lost_from_, cut_at_.value_or(SIZE_MAX), held() ? holds_.front() : SIZE_MAX});
  return limit - std::min(limit, arrived_);
}

bool Endpoint::has_cargo() const {
  if (opening_) {
    return !held() || holds_.front() > 0;
  }
  if (!peer_->open() || !peer_->connected_) {
    return false;
  }
  return deliverable() > 0 ||
         (ending_ && !ending_arrived_ && !held() && ending_due_ != TimePoint::max());
}

void Endpoint::transmit() {
  if (in_transit_ || !has_cargo() || network_.blocked_.contains({host_, peer_->host_})) {
    return;
  }
  in_transit_ = true;
  Simulation& simulation = network_.simulation_;
  TimePoint due = std::max(simulation.now(), stalled_until_);
  if (!opening_ && deliverable() == 0) {
    due = std::max(due, ending_due_);
  }
  simulation.at(due + simulation.up_to(network_.weather.max_latency), [this] {
    in_transit_ = false;
    if (has_cargo() && network_.simulation_.now() >= stalled_until_ &&
        !network_.blocked_.contains({host_, peer_->host_})) {
      arrive();
    }
    transmit();
  });
}

void Endpoint::arrive() {
  Simulation& simulation = network_.simulation_;
  if (std::exchange(opening_, false)) {
    if (dialler_) {
      network_.answer(*this);
    } else if (process_ == nullptr) {
      peer_->fail({Errc::refused, "nothing listens at " + address_.to_string()});
    } else {
      peer_->connected_ = true;
      cut_if_due();
    }
  } else if (const size_t size = deliverable(); size > 0) {
    arrived_ +=
        simulation.one_in(network_.weather.split_one_in) ? 1 + simulation.below(size) : size;
  } else {
    ending_arrived_ = simulation.now() >= ending_due_;
  }
  peer_->notify();
}

size_t Network::count(Tag tag) const {
  size_t total = 0;
  for (const Endpoint& end : endpoints_) {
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

void Network::heal() {
  simulation_.trace("network: healed");
  blocked_.clear();
  blocked_dials_.clear();
  for (Endpoint& end : endpoints_) {
    end.transmit();
  }
}

Endpoint& Network::dial(const Process& process, const SocketAddress& target) {
  const size_t stream = dials_.size();
  Endpoint& near = endpoints_.emplace_back(*this, stream, true, process.host());
  Endpoint& far = endpoints_.emplace_back(*this, stream, false, host_of(target));
  dials_.push_back(&near);
  near.peer_ = &far;
  far.peer_ = &near;
  near.process_ = &process;
  near.address_ = host_address(near.host_, static_cast<uint16_t>(20000 + stream % 40000));
  far.address_ = target;
  near.dialled_at_ = far.dialled_at_ = simulation_.now();
  near.opening_ =
      !unplugged_.contains(&process) && !blocked_dials_.contains({near.host_, far.host_});
  simulation_.trace("  {} s{} dials host {}", process.name(), stream, far.host_);
  if (on_dial) {
    on_dial(near);
  }
  if (near.opening_) {
    near.offer_hold({.tag = Tag::dial});
    near.transmit();
  }
  return near;
}

void Network::answer(Endpoint& dialler) {
  Endpoint& acceptor = *dialler.peer_;
  if (const auto found = listeners_.find(acceptor.address_); found != listeners_.end()) {
    acceptor.process_ = found->second.process;
    acceptor.connected_ = true;
    found->second.accept(acceptor);
    dialler.cut_if_due();
  }
  acceptor.opening_ = true;
  acceptor.transmit();
}

bool Network::listen(const SocketAddress& address, Listener listener) {
  return listeners_.emplace(address, std::move(listener)).second;
}

void Network::stop_listening(const SocketAddress& address, const Process& process) {
  if (const auto found = listeners_.find(address);
      found != listeners_.end() && found->second.process == &process) {
    listeners_.erase(found);
  }
}

void Network::unplug(const Process& process, std::optional<Duration> delay) {
  unplugged_.insert(&process);
  std::erase_if(listeners_, [&](const auto& entry) { return entry.second.process == &process; });
  for (Endpoint& end : endpoints_) {
    if (end.process_ == &process && end.open()) {
      end.cut_this_end(delay);
    }
  }
}

}  // namespace msgr::sim
