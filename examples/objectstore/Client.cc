#include "Client.h"

namespace objectstore {

Client::Client(const msgr::Config& config, const msgr::Address& daemon)
    : messenger_(msgr::Messenger::create({.config = config}).value()) {
  on<Reply>([this](const Reply& reply, msgr::MessagePtr message) {
    announce([&] { answers_[message->tid] = {reply, message->data.contiguous()}; });
  });
  messenger_->set_default_policy(msgr::Policy::lossless_client());
  messenger_->add_dispatcher_tail(*this);
  messenger_->start().check();
  connection_ =
      messenger_->connect_to(msgr::EntityType::osd, daemon, {.deadline = std::chrono::seconds(30)});
}

void Client::send(msgr::MessagePtr request) {
  request->tid = ++sent_tid_;
  std::unique_lock lock(mutex_);
  msgr::SendResult sent = connection_->send_message(std::move(request));
  while (sent.error.code() == msgr::Errc::queue_full) {
    has_room_ = false;
    news_.wait(lock, [this] { return has_room_ || failure_; });
    failure_.check();
    sent = connection_->send_message(std::move(sent.message));
  }
  sent.error.check();
}

Client::Answer Client::receive() {
  const uint64_t tid = ++received_tid_;
  std::unique_lock lock(mutex_);
  news_.wait(lock, [&] { return answers_.contains(tid) || failure_; });
  if (!answers_.contains(tid)) {
    failure_.check();
  }
  Answer answer = std::move(answers_.extract(tid).mapped());
  if (!answer.reply.error.empty()) {
    throw std::runtime_error(answer.reply.error);
  }
  return answer;
}

void Client::announce(const msgr::Task& change) {
  const std::lock_guard lock(mutex_);
  change();
  news_.notify_one();
}

void Client::ms_handle_send_room(const msgr::ConnectionRef& /*connection*/) {
  announce([this] { has_room_ = true; });
}

void Client::ms_handle_refused(const msgr::ConnectionRef& connection, const msgr::Error& reason) {
  ms_handle_reset(connection, reason);
}

void Client::ms_handle_remote_reset(const msgr::ConnectionRef& connection) {
  ms_handle_reset(connection, {msgr::Errc::peer_restarted,
                               "the daemon restarted, or had no room for replies; try again"});
}

void Client::ms_handle_reset(const msgr::ConnectionRef& /*connection*/, const msgr::Error& reason) {
  announce([&] { failure_ = reason; });
}

}  // namespace objectstore
