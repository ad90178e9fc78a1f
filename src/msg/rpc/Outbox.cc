#include "msg/rpc/Outbox.h"

namespace msgr::detail {
namespace {

uint64_t reply_tag(const Message& reply) {
  return wire::make_tid(wire::kReplyTag, wire::id_of(reply.tid));
}

MessagePtr failure_for(const Message& reply, Errc code, std::string_view why) {
  return wire::make_failure(wire::kFailure, wire::id_of(reply.tid), reply.priority,
                            {.error = {code, "the reply cannot be sent: " + std::string(why)}});
}

uint64_t memory_of(const Message& reply) { return sizeof reply + reply.size(); }

}  // namespace

void Outbox::send_reply(MessagePtr&& reply, SessionId session, TimePoint deadline) {
  if (!is_backed_up(reply->priority)) {
    const uint64_t tag = reply_tag(*reply);
    SendResult sent = connection_.send_message(std::move(reply), {.session = session, .tag = tag});
    if (sent) {
      return;
    }
    reply = std::move(sent.message);
  }
  make_wait(std::move(reply), session, deadline);
}

[[gnu::noinline]] void Outbox::make_wait(MessagePtr reply, SessionId session, TimePoint deadline) {
  if (keep_reply(reply, session, deadline)) {
    return flush();  // Room may have been reported meanwhile.
  }
  send_notice(reply->type == wire::kFailure
                  ? std::move(reply)
                  : failure_for(*reply, Errc::over_limit,
                                "the peer's send queue is full, and other replies fill its "
                                "max_waiting_reply_bytes"),
              session);
}

/// Each connection may keep one, whatever frozen peers have taken of the limit.
bool Outbox::keep_reply(MessagePtr& reply, SessionId session, TimePoint deadline) {
  const uint64_t bytes = memory_of(*reply);
  const std::lock_guard lock(mutex_);
  if (!replies_.empty() &&
      shared_->waiting_reply_bytes + bytes > shared_->options.max_waiting_reply_bytes) {
    return false;
  }
  const uint16_t priority = reply->priority;
  replies_.emplace(priority, Waiting{std::move(reply), session, deadline});
  shared_->waiting_reply_bytes += bytes;
  set_alarm();
  return true;
}

void Outbox::set_alarm() {
  if (!replies_.empty() && !alarm_.rings_by(TimePoint::max())) {
    // The connection, which holds the task, outlives it.
    alarm_.set(connection_, TimePoint::max(), [this](TimePoint time) { on_alarm(time); });
  }
}

/// Or a frozen caller would keep its part of the limit for as long as its session lasts.
void Outbox::on_alarm(TimePoint time) {
  std::vector<MessagePtr> dropped;
  {
    const std::lock_guard lock(mutex_);
    alarm_.on_ring(time);
    for (auto reply = replies_.begin(); reply != replies_.end();) {
      if (reply->second.deadline > time) {
        ++reply;
        continue;
      }
      dropped.push_back(std::move(reply->second.message));
      shared_->waiting_reply_bytes -= memory_of(*dropped.back());
      reply = replies_.erase(reply);
    }
    set_alarm();
  }
  flush();
}

void Outbox::send_notice(MessagePtr notice, SessionId session) {
  std::vector<MessagePtr> dropped;
  const std::lock_guard lock(mutex_);
  if (notices_.size() < 2 * wire::kMostRequestsOut) {
    notices_.push_back({std::move(notice), session});
  }
  send_notices(dropped);
}

void Outbox::send_notices(std::vector<MessagePtr>& dropped) {
  while (!notices_.empty() && try_to_send(notices_.front(), dropped)) {
    notices_.pop_front();
  }
}

bool Outbox::try_to_send(Waiting& waiting, std::vector<MessagePtr>& dropped) {
  const bool is_reply = waiting.message->type == wire::kReply;
  const uint64_t tag = is_reply ? reply_tag(*waiting.message) : 0;
  SendResult sent = connection_.send_message(std::move(waiting.message),
                                             {.session = waiting.session, .tag = tag});
  if (sent.error.code() == Errc::queue_full) {
    waiting.message = std::move(sent.message);
    return false;
  }
  if (!sent) {
    const Message& refused = *dropped.emplace_back(std::move(sent.message));
    if (sent.error.code() == Errc::too_large && is_reply) {
      notices_.push_back(
          {failure_for(refused, Errc::too_large, sent.error.message()), waiting.session});
    }
  }
  return true;
}

void Outbox::flush() {
  std::vector<MessagePtr> dropped;  // Outlives the lock, as freeing them may call the application.
  const std::lock_guard lock(mutex_);
  send_notices(dropped);
  while (!replies_.empty()) {
    const uint64_t bytes = memory_of(*replies_.begin()->second.message);
    if (!try_to_send(replies_.begin()->second, dropped)) {
      break;
    }
    replies_.erase(replies_.begin());
    shared_->waiting_reply_bytes -= bytes;
  }
  if (!dropped.empty()) {
    send_notices(dropped);
  }
  top_priority_.store(replies_.empty() ? -1 : replies_.begin()->first, std::memory_order_relaxed);
}

}  // namespace msgr::detail
