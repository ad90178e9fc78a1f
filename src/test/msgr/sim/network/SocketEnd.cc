#include "test/msgr/sim/network/SocketEnd.h"

#include <algorithm>
#include <utility>

#include "test/msgr/sim/network/SimProcess.h"

namespace msgr::sim {
namespace {

Error broken_stream() { return {Errc::connection_lost, "the simulated stream broke"}; }

}  // namespace

std::string SocketEnd::name() const {
  return fmt::format("{} s{}", process_ != nullptr ? process_->name() : "nobody", stream_);
}

size_t SocketEnd::count(Tag tag) const { return std::ranges::count(frames_, tag, &WireFrame::tag); }

bool SocketEnd::in_frame() const {
  const SocketEnd& writer = *peer_;
  const size_t whole = writer.frames_consumed_;
  return writer.consumed_ > (whole == 0 ? 0 : writer.frames_[whole - 1].end);
}

void SocketEnd::cut() {
  for (SocketEnd* end : {this, peer_}) {
    end->lose_after(end->arrived_);
    end->fail(broken_stream());
  }
}

void SocketEnd::cut_after(size_t bytes) {
  cut_at_ = bytes;
  cut_if_due();
}

void SocketEnd::cut_if_due() {
  if (cut_at_ && consumed_ >= *cut_at_ && peer_->connected_) {
    cut_at_.reset();
    cut();
  }
}

void SocketEnd::cut_this_end(std::optional<Duration> delay) {
  if (!ending_) {
    ending_due_ = delay ? network_.simulation_.now() + *delay : TimePoint::max();
    end_with(broken_stream());
  }
  fail(broken_stream());
}

void SocketEnd::stall(Duration span) {
  stalled_until_ = std::max(stalled_until_, network_.simulation_.now() + span);
}

void SocketEnd::lose_after(size_t bytes) {
  lost_from_ = std::max(arrived_, std::min(lost_from_, bytes));
  ending_due_ = TimePoint::max();
}

void SocketEnd::release() {
  holds_.pop_front();
  transmit();
}

size_t SocketEnd::room() const {
  const size_t window = network_.weather.window_bytes;
  return ending_ || error_ ? 0 : window - std::min(window, bytes_.size() - consumed_);
}

void SocketEnd::write(std::string_view bytes) {
  bytes_ += bytes;
  while (auto frame = read_frame(bytes_, frames_.empty() ? 0 : frames_.back().end)) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} writes {}", name(), frame->describe());
    }
    if (network_.on_written) {
      network_.on_written(*this, *frame);
    }
    if (frame->tag == Tag::message) {
      times_.message_written = network_.simulation_.now();
    }
    offer_hold(*frame);
    if (frame->tag == Tag::message && network_.simulation_.one_in(network_.weather.repeat_one_in)) {
      bytes_.insert(frame->end, bytes_.substr(frame->begin, frame->end - frame->begin));
    }
    frames_.push_back(*std::move(frame));
  }
  transmit();
}

std::string SocketEnd::read(size_t size) {
  SocketEnd& writer = *peer_;
  const bool was_full = writer.room() == 0;
  std::string bytes = writer.bytes_.substr(writer.consumed_, size);
  writer.garble(bytes);
  writer.consumed_ += size;
  times_.read = network_.simulation_.now();
  for (size_t& next = writer.frames_consumed_;
       next < writer.frames_.size() && writer.frames_[next].end <= writer.consumed_; ++next) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} reads {}", name(), writer.frames_[next].describe());
    }
    if (writer.frames_[next].tag == Tag::message) {
      times_.message_read = times_.read;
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

/// `bytes` are the next that the peer reads.
void SocketEnd::garble(std::string& bytes) {
  for (const auto& [offset, bit] : flips_) {
    if (offset >= consumed_ && offset - consumed_ < bytes.size()) {
      network_.simulation_.trace("  {} has bit {} of byte {} flipped", name(), bit, offset);
      char& byte = bytes[offset - consumed_];
      byte = static_cast<char>(static_cast<uint8_t>(byte) ^ (1U << bit));
      garbled_ = true;
    }
  }
}

void SocketEnd::shutdown() { end_with({Errc::end_of_stream, "the peer closed the stream"}); }

void SocketEnd::close() {
  if (std::exchange(closed_, true)) {
    return;
  }
  if (network_.simulation_.tracing()) {
    network_.simulation_.trace("  {} closes", name());
  }
  notify_ = {};
  times_.closed = network_.simulation_.now();
  // As in TCP, closing on unread bytes resets the stream.
  if (readable() > 0) {
    end_with(broken_stream());
  }
  shutdown();
}

void SocketEnd::notify() const {
  if (notify_) {
    notify_();
  }
}

void SocketEnd::fail(Error error) {
  if (!error_ && !closed_) {
    if (network_.simulation_.tracing()) {
      network_.simulation_.trace("  {} fails: {}", name(), error.message());
    }
    error_ = std::move(error);
    notify();
  }
}

void SocketEnd::end_with(Error ending) {
  if (!ending_) {
    ending_ = std::move(ending);
    offer_hold({.tag = Tag::end, .begin = bytes_.size()});
    transmit();
  }
}

void SocketEnd::offer_hold(const WireFrame& frame) {
  if (network_.hold && network_.hold(*this, frame)) {
    holds_.push_back(frame.begin);
  }
}

size_t SocketEnd::deliverable() const {
  const size_t limit = std::min(
      {bytes_.size(), lost_from_, cut_at_.value_or(SIZE_MAX), held() ? holds_.front() : SIZE_MAX});
  return limit - std::min(limit, arrived_);
}

bool SocketEnd::has_cargo() const {
  if (opening_) {
    return !held() || holds_.front() > 0;
  }
  if (!peer_->open() || !peer_->connected_) {
    return false;
  }
  return deliverable() > 0 ||
         (ending_ && !ending_arrived_ && !held() && ending_due_ != TimePoint::max());
}

void SocketEnd::transmit() {
  if (in_transit_ || !has_cargo() || network_.blocked_.contains({host_, peer_->host_})) {
    return;
  }
  in_transit_ = true;
  Simulation& simulation = network_.simulation_;
  const Network::Turn turn = network_.take_turn(host_, peer_->host_, opening_ ? 0 : deliverable());
  TimePoint due = std::max(turn.over_at, stalled_until_);
  if (!opening_ && deliverable() == 0) {
    due = std::max(due, ending_due_);
  }
  simulation.at(due + simulation.up_to(network_.weather.max_latency), [this, most = turn.bytes] {
    in_transit_ = false;
    if (has_cargo() && network_.simulation_.now() >= stalled_until_ &&
        !network_.blocked_.contains({host_, peer_->host_})) {
      arrive(most);
    }
    transmit();
  });
}

void SocketEnd::arrive(size_t most) {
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
  } else if (const size_t size = std::min(most, deliverable()); size > 0) {
    arrived_ +=
        simulation.one_in(network_.weather.split_one_in) ? 1 + simulation.below(size) : size;
  } else if (deliverable() == 0) {
    ending_arrived_ = simulation.now() >= ending_due_;
  }
  peer_->notify();
}

}  // namespace msgr::sim
