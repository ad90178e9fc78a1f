// Many connections to one `msgr serve`, for the figures on scale.
//
// bench_crowd ADDRESS [OPTION=VALUE...] reads commands, and answers each with a line:
//   open N            opens N more connections, and uses each once
//   churn SECONDS     keeps a 64-byte request in flight on each; prints the number answered
//   probe SECONDS     makes 64-byte round trips on the first; prints their 99th percentile in µs
//   crowd SECONDS     the same, while the second keeps four requests of 4 MiB in flight

#include <msg/Messenger.h>

#include <algorithm>
#include <iostream>
#include <latch>
#include <stdexcept>

namespace {

using namespace msgr;
using Clock = std::chrono::steady_clock;

constexpr uint16_t kSinkType = 0x7002;

/// All connections share one worker, which alone touches a round while it runs.
class Crowd final : private Dispatcher {
 public:
  Crowd(const Address& server, const Config& config)
      : server_(server), messenger_(*Messenger::create({.config = config})) {
    messenger_->add_dispatcher_tail(*this);
    messenger_->start().check();
  }
  ~Crowd() override { messenger_.reset(); }

  size_t open(size_t count) {
    constexpr size_t kAtOnce = 25;
    while (count > 0) {
      std::vector<Flow> flows;
      for (; count > 0 && flows.size() < kAtOnce; --count) {
        connections_.push_back(
            messenger_->connect_to(EntityType::osd, server_, {.anonymous = true}));
        flows.push_back({connections_.back(), small_});
      }
      run(std::move(flows), 0);
    }
    return connections_.size();
  }

  uint64_t churn(double seconds) {
    std::vector<Flow> flows;
    flows.reserve(connections_.size());
    for (const ConnectionRef& connection : connections_) {
      flows.push_back({connection, small_});
    }
    run(std::move(flows), seconds);
    return answered_;
  }

  double probe(double seconds, size_t bulk_requests) {
    const Buffer bulk = messenger_->allocate(size_t{4} << 20U);
    std::ranges::fill(bulk.bytes(), std::byte{1});
    std::vector<Flow> flows(1 + bulk_requests, {connections_.at(1), bulk});
    flows[0] = {connections_[0], small_, true};
    run(std::move(flows), seconds);
    const auto place =
        round_trips_.begin() + static_cast<ptrdiff_t>(round_trips_.size() * 99 / 100);
    std::ranges::nth_element(round_trips_, place);
    return std::chrono::duration<double, std::micro>(*place).count();
  }

 private:
  /// One request at a time. Its index is the tid.
  struct Flow {
    ConnectionRef connection;
    Buffer payload;
    bool timed = false;
    Clock::time_point sent_at{};
  };

  void run(std::vector<Flow> flows, double seconds) {
    flows_ = std::move(flows);
    answered_ = 0;
    round_trips_.clear();
    ends_at_ =
        Clock::now() + std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
    running_ = std::make_shared<std::latch>(flows_.size());
    connections_.front()->post([this] {
      for (size_t index = 0; index < flows_.size(); ++index) {
        send(index);
      }
    });
    running_->wait();
  }

  void send(size_t index) {
    Flow& flow = flows_[index];
    MessagePtr request = make_message(kSinkType);
    request->tid = index;
    request->data = flow.payload;
    if (flow.timed) {
      flow.sent_at = Clock::now();
    }
    if (const SendResult sent = flow.connection->send_message(std::move(request)); !sent) {
      ms_handle_reset(flow.connection, sent.error);
    }
  }

  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return true; }

  void ms_fast_dispatch(MessagePtr reply) override {
    ++answered_;
    if (const Flow& flow = flows_.at(reply->tid); flow.timed) {
      round_trips_.push_back(Clock::now() - flow.sent_at);
    }
    if (reply->received_at() < ends_at_) {
      send(reply->tid);
    } else {
      std::shared_ptr(running_)->count_down();
    }
  }

  void ms_handle_reset(const ConnectionRef& /*connection*/, const Error& reason) override {
    std::cerr << reason.message() << '\n';
    std::_Exit(1);
  }

  const Address server_;
  std::unique_ptr<Messenger> messenger_;
  const Buffer small_ = Buffer::copy_of(std::string(64, 'x'));
  std::vector<ConnectionRef> connections_;

  std::vector<Flow> flows_;
  Clock::time_point ends_at_;
  uint64_t answered_ = 0;
  std::vector<Duration> round_trips_;
  std::shared_ptr<std::latch> running_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string_view> words(argv, argv + argc);
  if (words.size() < 2) {
    throw std::invalid_argument("usage: bench_crowd ADDRESS [OPTION=VALUE...]");
  }
  Config config;
  for (const std::string_view word : std::span(words).subspan(2)) {
    const size_t equals = word.find('=');
    config.set(word.substr(0, equals), word.substr(equals + 1)).check();
  }
  config.set("ms_async_op_threads", "1").check();
  Crowd crowd(*Address::parse(words[1]), config);

  std::cout << std::unitbuf << std::fixed;
  std::string command;
  for (double amount = 0; std::cin >> command >> amount;) {
    if (command == "open") {
      std::cout << crowd.open(static_cast<size_t>(amount)) << '\n';
    } else if (command == "churn") {
      std::cout << crowd.churn(amount) << '\n';
    } else if (command == "probe" || command == "crowd") {
      std::cout << crowd.probe(amount, command == "crowd" ? 4 : 0) << '\n';
    } else {
      throw std::invalid_argument("unknown command " + command);
    }
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
