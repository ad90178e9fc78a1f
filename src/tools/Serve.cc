#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <deque>

#include "msg/Encoding.h"
#include "tools/Commands.h"
#include "tools/Hosts.h"
#include "tools/Requests.h"
#include "tools/Waiter.h"

namespace msgr::tool {
namespace {

/// The replies of one connection that found its send queue full.
class Backlog {
 public:
  /// `census` counts the backlogs that exist.
  explicit Backlog(std::atomic<size_t>& census) : census_(census) { ++census_; }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { --census_; }

  uint64_t bytes() const { return bytes_; }

  void push(MessagePtr reply, SessionId session) {
    bytes_ += cost(*reply);
    replies_.push_back({std::move(reply), session});
  }

  /// Returns false if the queue has filled again.
  bool flush(Connection& connection) {
    for (; !replies_.empty(); replies_.pop_front()) {
      Reply& first = replies_.front();
      const uint64_t bytes = cost(*first.message);
      SendResult sent =
          connection.send_message(std::move(first.message), {.session = first.session});
      if (sent.error.code() == Errc::queue_full) {
        first.message = std::move(sent.message);
        return false;
      }
      bytes_ -= bytes;
    }
    return true;
  }

 private:
  struct Reply {
    MessagePtr message;
    SessionId session = 0;
  };

  static uint64_t cost(const Message& reply) { return sizeof(Message) + reply.size(); }

  std::atomic<size_t>& census_;
  std::deque<Reply> replies_;
  uint64_t bytes_ = 0;
};

/// Answers the requests of Requests.h: on each connection's worker or, if `queued`, on the
/// dispatch thread. A connection's backlog belongs to that thread.
class Responder final : public Dispatcher {
 public:
  Responder(const EntityName& name, const Policy& policy, bool queued)
      : queued_(queued),
        // A lossless queue empties only as acknowledgements are read, and they arrive behind the
        // requests that the client has already written. So there we read on for a long way.
        pause_at_bytes_(policy.lossy ? 0 : 256 << 20),
        ping_text_(Encoder()
                       .put(fmt::format(R"({{"server": "msgr", "version": "{}", "entity": "{}"}})",
                                        MSGR_VERSION, name.to_string()))
                       .to_buffer()) {}

 private:
  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return !queued_; }
  void ms_fast_dispatch(MessagePtr request) override { answer(*request); }
  bool ms_dispatch(MessagePtr& request) override {
    answer(*request);
    return true;
  }

  void ms_handle_send_room(const ConnectionRef& connection) override {
    if (queued_) {
      work_off_backlog(*connection);
    } else {
      connection->post([this, connection] { work_off_backlog(*connection); });
    }
  }

  void answer(Message& request) {
    if (request.type != kSinkType && request.type != kEchoType && request.type != kPingType) {
      return;
    }
    MessagePtr reply = make_message(request.type);
    reply->tid = request.tid;
    if (request.type == kEchoType) {
      static_cast<MessageHeader&>(*reply) = request;
      reply->front = std::move(request.front);
      reply->middle = std::move(request.middle);
      reply->data = std::move(request.data);
    } else if (request.type == kPingType) {
      reply->front = ping_text_;
    }
    send(*request.connection(), std::move(reply), request.session());
  }

  void send(Connection& connection, MessagePtr reply, SessionId session) {
    std::shared_ptr<Backlog> backlog;
    if (backlogs_.load(std::memory_order_relaxed) > 0) {
      backlog = connection.user_state<Backlog>();
    }
    if (!backlog) {
      SendResult sent = connection.send_message(std::move(reply), {.session = session});
      if (sent.error.code() != Errc::queue_full) {
        return;  // Sent, or nobody is left to answer.
      }
      reply = std::move(sent.message);
      backlog = std::make_shared<Backlog>(backlogs_);
      connection.set_user_state(backlog);
    }
    backlog->push(std::move(reply), session);
    if (backlog->bytes() >= pause_at_bytes_) {
      connection.pause_delivery();
    }
  }

  void work_off_backlog(Connection& connection) const {
    const std::shared_ptr<Backlog> backlog = connection.user_state<Backlog>();
    if (!backlog) {
      return;
    }
    const bool emptied = backlog->flush(connection);
    if (emptied) {
      connection.set_user_state(nullptr);
    }
    if (emptied || backlog->bytes() < pause_at_bytes_) {
      connection.resume_delivery();
    }
  }

  const bool queued_;
  const uint64_t pause_at_bytes_;
  const Buffer ping_text_;
  /// While it is 0, which is nearly always, no reply has to look for a backlog to queue behind.
  std::atomic<size_t> backlogs_ = 0;
};

}  // namespace

Error serve(const Settings& settings, const ServeArguments& arguments) {
  const MessengerOptions options = parse_messenger_options(settings, "osd.0");
  const Policy policy = parse_policy(arguments.policy);
  const AddressList addresses = *resolve_addresses(arguments.bind);

  const Waiter waiter;
  Responder responder(options.name, policy, arguments.queued);
  const std::unique_ptr<Messenger> messenger = *Messenger::create(options);
  messenger->set_default_policy(policy);
  messenger->add_dispatcher_tail(responder);
  if (Error error = messenger->bind(BindOptions{.addresses = addresses})) {
    return error;
  }
  if (Error error = messenger->start()) {
    return error;
  }
  fmt::print("listening on {}\n", to_string(messenger->addresses()));
  std::fflush(stdout);

  while (waiter.sleep()) {
  }
  const Counters totals = messenger->stats().counters;
  messenger->shutdown();
  messenger->wait();
  fmt::print("stopped: messages_received={} bytes_received={} copied_bytes={} reconnects={}\n",
             totals.messages_received, totals.bytes_received, totals.copied_bytes,
             totals.reconnects);
  return {};
}

}  // namespace msgr::tool
