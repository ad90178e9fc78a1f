#include <fmt/core.h>

#include <mutex>

#include "tools/bench/BenchDriver.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

/// Each reply's handler sends the next request. All of it runs on the connection's worker or,
/// with --queued, on other threads under a lock.
class MessageDriver final : public BenchDriver {
 public:
  using BenchDriver::BenchDriver;

  void start() override {
    enter(*connection_, [this] { send_requests(); });
  }

 private:
  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override {
    return !plan_.queued;
  }
  void ms_fast_dispatch(MessagePtr reply) override { on_reply(std::move(reply)); }
  bool ms_dispatch(MessagePtr& reply) override {
    const std::lock_guard lock(mutex_);
    on_reply(std::move(reply));
    return true;
  }
  void ms_handle_send_room(const ConnectionRef& connection) override {
    enter(*connection, [this] {
      queue_full_ = false;
      send_requests();
    });
  }

  void enter(Connection& connection, Task task) {
    if (plan_.queued) {
      const std::lock_guard lock(mutex_);
      task();
    } else {
      connection.post(std::move(task));
    }
  }

  uint16_t type() const { return plan_.verify ? kEchoType : kSinkType; }

  void send_requests() {
    while (may_begin() && !queue_full_) {
      MessagePtr request = make_message(type());
      request->tid = next_number() + 1;
      request->data.append(payload_of(next_number()));
      note_attempt();
      const SendResult sent = connection_->send_message(std::move(request));
      if (sent) {
        note_begun();
      } else if (sent.error.code() == Errc::queue_full) {
        queue_full_ = true;
      } else {
        give_up(sent.error);
      }
    }
  }

  void on_reply(MessagePtr reply) {
    if (reply->type != type()) {
      return;
    }
    const uint64_t number = completed();
    if (in_flight() == 0 || reply->tid != number + 1) {
      return give_up({Errc::protocol_error,
                      fmt::format("the reply to request {} is out of order; {} had been answered",
                                  reply->tid, number)});
    }
    if (plan_.verify && (reply->size() != size_of(number) || reply->data != payload_of(number))) {
      return give_up({Errc::corrupt,
                      fmt::format("the reply to request {} differs from the request", reply->tid)});
    }
    note_completed(number);
    // The next request may reuse its memory.
    reply.reset();
    send_requests();
  }

  std::mutex mutex_;
  bool queue_full_ = false;
};

}  // namespace

std::unique_ptr<BenchDriver> make_message_driver(Client& client, const BenchPlan& plan,
                                                 uint64_t count) {
  return std::make_unique<MessageDriver>(client, plan, count);
}

}  // namespace msgr::tool
