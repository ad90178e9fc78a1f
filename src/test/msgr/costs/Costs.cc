#include "test/msgr/costs/Costs.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <random>
#include <thread>

#include "msg/Messenger.h"
#include "test/msgr/costs/Meter.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

constexpr uint64_t kDepth = 64;
constexpr uint64_t kWarmUpMessages = 100 * kDepth;

/// It takes no lock, which would be counted.
void spin_until(const std::atomic<uint64_t>& count, uint64_t goal) {
  while (count < goal) {
    std::this_thread::yield();
  }
}

/// The pools grow on the device's thread. On a busy host that would otherwise get its turn only
/// after the warm-up, and its allocations would be counted.
void await_other_threads_asleep() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    if (thread.path().filename() == std::to_string(gettid())) {
      continue;
    }
    for (std::string status; std::getline(std::ifstream(thread.path() / "stat"), status) &&
                             status.find(") S ") == std::string::npos;) {
      std::this_thread::yield();
    }
  }
}

/// Serves both ends, and answers each message with a new one.
class Rally final : public Dispatcher {
 public:
  explicit Rally(const Traffic& traffic) : traffic_(traffic) {
    std::minstd_rand random;
    std::uniform_int_distribution<size_t> size(traffic.min_bytes, traffic.max_bytes);
    const Buffer bytes = Buffer::copy_of(std::string(traffic.max_bytes, 'x'));
    std::ranges::generate(payloads_, [&] { return bytes.slice(0, size(random)); });
  }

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

  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override {
    if (traffic_.queued) {
      ++arrived_;
    }
    return !traffic_.queued;
  }

  /// Awaits a whole batch, and keeps the worker away until it is answered.
  bool ms_dispatch(MessagePtr& message) override {
    if (received_ % kDepth == 0 && received_ < kWarmUpMessages + traffic_.messages) {
      spin_until(arrived_, received_ + kDepth);
      message->connection()->post([this, end = received_ + kDepth] { spin_until(answered_, end); });
    }
    ms_fast_dispatch(std::move(message));
    ++answered_;
    return true;
  }

  void ms_fast_dispatch(MessagePtr message) override {
    if (!traffic_.queued && received_ < kWarmUpMessages && received_ % kDepth == 0) {
      await_other_threads_asleep();
    }
    if (++received_ == kWarmUpMessages) {
      first_ = totals();
    }
    if (received_ < kWarmUpMessages + traffic_.messages) {
      send(*message->connection());
    } else if (received_ == kWarmUpMessages + traffic_.messages) {
      result_.set_value(costs_until(totals()));
    }
  }

  void send(Connection& connection) {
    MessagePtr message = make_message(1);
    message->data.append(payloads_[received_ % payloads_.size()]);
    SendOptions options;
    if (traffic_.tagged) {
      options.tag = received_ + 1;
      options.expires_at = expiry_ += Duration(1);
    }
    connection.send_message(std::move(message), std::move(options)).error.check();
  }

  Totals totals() const { return {read_meter(), standin::counters()}; }

  Costs costs_until(const Totals& last) const {
    const auto each = [this](uint64_t total) {
      return static_cast<double>(total) / static_cast<double>(traffic_.messages);
    };
    return {.allocations = each(last.meter.allocations - first_.meter.allocations),
            .locks = each(last.meter.locks - first_.meter.locks),
            .doorbells = each(last.verbs.doorbells - first_.verbs.doorbells),
            .send_completions = each(last.verbs.send_completions - first_.verbs.send_completions)};
  }

  const Traffic traffic_;
  std::array<Buffer, 256> payloads_;
  mutable std::atomic<uint64_t> arrived_ = 0;
  std::atomic<uint64_t> answered_ = 0;
  uint64_t received_ = 0;
  TimePoint expiry_ = std::chrono::steady_clock::now() + std::chrono::hours(1);
  Totals first_;
  std::promise<Costs> result_;
};

}  // namespace

Costs count_costs(const Traffic& traffic) {
  Config config;
  config.set("ms_type", "async+rdma").check();
  config.set("ms_async_op_threads", "1").check();
  config.set("ms_async_polling_us", traffic.queued ? "0" : "1000").check();
  const std::shared_ptr<WorkerPool> workers = *WorkerPool::create({.config = config});

  Rally rally(traffic);
  const auto make = [&](EntityType type, Policy policy) {
    policy.throttle_bytes = traffic.throttled ? 500 << 20 : 0;
    policy.throttle_messages = traffic.throttled ? 256 : 0;
    std::unique_ptr<Messenger> messenger =
        *Messenger::create({.name = {type, 0}, .config = config, .workers = workers});
    messenger->set_default_policy(policy);
    messenger->add_dispatcher_tail(rally);
    return messenger;
  };
  const auto listener =
      make(EntityType::osd, traffic.lossy ? Policy::stateless_server() : Policy::stateful_server());
  const auto dialler =
      make(EntityType::client, traffic.lossy ? Policy::lossy_client() : Policy::lossless_client());
  listener->bind("127.0.0.1:0").check();
  listener->start().check();
  dialler->start().check();
  rally.serve(dialler->connect_to(EntityType::osd, listener->addresses()));
  return rally.await();
}

}  // namespace msgr::test
