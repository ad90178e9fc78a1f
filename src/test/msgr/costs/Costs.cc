#include "test/msgr/costs/Costs.h"

#include <future>

#include "msg/Messenger.h"
#include "test/msgr/costs/Meter.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

constexpr uint64_t kDepth = 64;
constexpr uint64_t kWarmUpMessages = 100 * kDepth;

/// Serves both ends, and answers each message with a new one.
class Rally final : public Dispatcher {
 public:
  explicit Rally(uint64_t messages) : messages_(messages) {}

  void serve(const ConnectionRef& connection) {
    connection->post([this, connection] {
      for (uint64_t i = 0; i < kDepth; ++i) {
        send(*connection);
      }
    });
  }

  Costs await() { return result_.get_future().get(); }

 private:
  struct Totals {
    Reading meter;
    standin::Counters verbs;
  };

  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return true; }

  void ms_fast_dispatch(MessagePtr message) override {
    if (++received_ == kWarmUpMessages) {
      first_ = totals();
    }
    if (received_ < kWarmUpMessages + messages_) {
      send(*message->connection());
    } else if (received_ == kWarmUpMessages + messages_) {
      result_.set_value(costs_until(totals()));
    }
  }

  void send(Connection& connection) {
    MessagePtr message = make_message(1);
    message->data.append(payload_);
    connection.send_message(std::move(message)).error.check();
  }

  Totals totals() const { return {read_meter(), standin::counters()}; }

  Costs costs_until(const Totals& last) const {
    const auto each = [this](uint64_t total) {
      return static_cast<double>(total) / static_cast<double>(messages_);
    };
    return {.allocations = each(last.meter.allocations - first_.meter.allocations),
            .locks = each(last.meter.locks - first_.meter.locks),
            .doorbells = each(last.verbs.doorbells - first_.verbs.doorbells),
            .send_completions = each(last.verbs.send_completions - first_.verbs.send_completions)};
  }

  const uint64_t messages_;
  const Buffer payload_ = Buffer::copy_of(std::string(64, 'x'));
  uint64_t received_ = 0;
  Totals first_;
  std::promise<Costs> result_;
};

}  // namespace

Costs count_costs(uint64_t messages, const Policy& client, const Policy& server) {
  Config config;
  config.set("ms_type", "async+rdma").check();
  config.set("ms_async_op_threads", "1").check();
  config.set("ms_async_polling_us", "1000").check();
  const std::shared_ptr<WorkerPool> workers = *WorkerPool::create({.config = config});

  Rally rally(messages);
  const auto make = [&](EntityType type, const Policy& policy) {
    std::unique_ptr<Messenger> messenger =
        *Messenger::create({.name = {type, 0}, .config = config, .workers = workers});
    messenger->set_default_policy(policy);
    messenger->add_dispatcher_tail(rally);
    return messenger;
  };
  const auto listener = make(EntityType::osd, server);
  const auto dialler = make(EntityType::client, client);
  listener->bind("127.0.0.1:0").check();
  listener->start().check();
  dialler->start().check();
  rally.serve(dialler->connect_to(EntityType::osd, listener->addresses()));
  return rally.await();
}

}  // namespace msgr::test
