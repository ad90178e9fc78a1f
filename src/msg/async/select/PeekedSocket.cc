#include "msg/async/select/PeekedSocket.h"

namespace msgr::selection {

PeekedSocket::PeekedSocket(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp,
                           Deferred& on_news)
    : choices_(choices),
      tcp_(std::move(tcp)),
      on_news_(&on_news),
      replay_(worker.make_deferred([this] { replay(); })) {
  tcp_->start(*this);
}

void PeekedSocket::on_connected() {
  opened_ = true;
  report_news();
}

void PeekedSocket::on_data(Bytes bytes) {
  if (user_ != nullptr) {
    user_->on_data(bytes);
  } else {
    peeked_ += as_text(bytes);
    report_news();
  }
}

void PeekedSocket::on_closed(Error reason) {
  end_ = reason;
  if (user_ != nullptr) {
    user_->on_closed(std::move(reason));
  } else {
    report_news();
  }
}

void PeekedSocket::report_news() {
  tcp_->set_receiving(false);
  if (on_news_ != nullptr) {
    on_news_->schedule();
  }
}

void PeekedSocket::hand_over(bool as_plain_tcp) {
  on_news_ = nullptr;
  plain_tcp_ = as_plain_tcp;
}

void PeekedSocket::start(SocketEvents& events) {
  delivery_.start(events);
  replay_->schedule();
}

void PeekedSocket::replay() {
  if (user_ == nullptr && delivery_.events() != nullptr) {
    user_ = delivery_.events();
    user_->on_connected();
    if (end_ && !delivery_.is_stopped()) {
      user_->on_closed(end_);
    }
  }
  if (user_ == nullptr || !replaying_ || end_) {
    return;
  }
  const auto count_copy = [this](size_t size) { choices_.copied_bytes += size; };
  peeked_.erase(0, delivery_.deliver(as_bytes(peeked_), count_copy));
  if (peeked_.empty() && !delivery_.is_stopped()) {
    peeked_.shrink_to_fit();
    replaying_ = false;
    if (!delivery_.destination().empty()) {
      tcp_->receive_into(delivery_.take_destination());
    }
    tcp_->set_receiving(delivery_.is_receiving());
  }
}

void PeekedSocket::receive_into(BufferList destination) {
  if (replaying_) {
    delivery_.receive_into(std::move(destination));
  } else {
    tcp_->receive_into(std::move(destination));
  }
}

void PeekedSocket::set_receiving(bool receiving) {
  if (replaying_) {
    delivery_.set_receiving(receiving);
    replay_->schedule();
  } else {
    tcp_->set_receiving(receiving);
  }
}

void PeekedSocket::close() {
  delivery_.stop();
  tcp_->close();
}

SocketInfo PeekedSocket::info() const {
  SocketInfo info = tcp_->info();
  if (plain_tcp_) {
    for (const Choice& choice : choices_.list) {
      info.skipped_stacks.push_back({choice.name, choice.candidate != nullptr
                                                      ? "the peer dialled over TCP"
                                                      : choice.why_unavailable});
    }
    info.stack_reason = summarise(info.skipped_stacks);
  }
  return info;
}

}  // namespace msgr::selection
