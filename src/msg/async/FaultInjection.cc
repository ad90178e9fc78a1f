#include "msg/async/FaultInjection.h"

#include <algorithm>

#include "msg/async/loop/WrappedListener.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

/// The `ms_inject_*` options.
struct FaultPlan {
  uint64_t failure_one_in = 0;
  double delay_probability = 0;
  Duration max_delay{};
  std::vector<EntityType> delayed_types{};
  Duration internal_delay{};
};

class FaultySocket final : public ConnectedSocket, private SocketEvents {
 public:
  FaultySocket(std::unique_ptr<ConnectedSocket> inner, Worker& worker,
               std::shared_ptr<const FaultPlan> plan)
      : inner_(std::move(inner)),
        worker_(worker),
        plan_(std::move(plan)),
        delays_reads_(plan_->delayed_types.empty()) {}

  void start(SocketEvents& events) override {
    events_ = &events;
    end_of_delay_ = worker_.make_timer([this] { set_delayed(false); });
    if (plan_->internal_delay == Duration::zero()) {
      inner_->start(*this);
    } else {
      after_internal_delay([this] { inner_->start(*this); });
    }
  }

  void send(BufferList& bytes) override {
    if (ended_) {
      return;
    }
    if (bytes.empty() || !failure_is_due()) {
      inner_->send(bytes);
      return;
    }
    // Some of the bytes get out, so that the cut can fall anywhere in a frame.
    BufferList prefix = bytes.slice(0, worker_.random() % bytes.size());
    const size_t offered = prefix.size();
    inner_->send(prefix);
    bytes.drop_front(offered - prefix.size());
    break_socket();
  }

  void receive_into(BufferList destination) override {
    if (!ended_) {
      inner_->receive_into(std::move(destination));
    }
  }
  void set_receiving(bool receiving) override {
    receiving_ = receiving;
    set_delayed(delayed_);
  }
  void shutdown() override {
    if (!ended_) {
      inner_->shutdown();
    }
  }
  void close() override {
    ended_ = true;
    if (held_back_) {
      held_back_->cancel();
    }
    inner_->close();
  }

  SocketInfo info() const override { return inner_->info(); }
  RemoteMemory* remote_memory() override { return inner_->remote_memory(); }
  void watch_for_better_path() override { inner_->watch_for_better_path(); }
  void mark_section(uint64_t offset, size_t size) override { inner_->mark_section(offset, size); }
  Buffer section_memory(uint64_t offset, size_t size) override {
    return inner_->section_memory(offset, size);
  }
  void on_session_ready(const SessionHints& hints) override {
    delays_reads_ |= std::ranges::count(plan_->delayed_types, hints.peer_type) > 0;
    inner_->on_session_ready(hints);
  }

 private:
  void on_connected() override { events_->on_connected(); }
  void on_writable() override { events_->on_writable(); }
  void on_better_path() override { events_->on_better_path(); }
  void on_data(Bytes bytes) override {
    if (survives_read()) {
      events_->on_data(bytes);
    }
  }
  void on_placed(size_t size) override {
    if (survives_read()) {
      events_->on_placed(size);
    }
  }
  void on_closed(Error reason) override {
    if (plan_->internal_delay == Duration::zero()) {
      ended_ = true;
      events_->on_closed(std::move(reason));
    } else {
      report_later(std::move(reason));
    }
  }

  bool failure_is_due() {
    return plan_->failure_one_in != 0 && worker_.random() % plan_->failure_one_in == 0;
  }

  /// From 0 up to, but without, 1.
  double random_fraction() { return static_cast<double>(worker_.random() >> 11U) * 0x1p-53; }

  /// A delay holds back the reads that follow, so that no bytes need to be kept.
  bool survives_read() {
    if (failure_is_due()) {
      break_socket();
      return false;
    }
    if (delays_reads_ && plan_->delay_probability > 0 &&
        random_fraction() < plan_->delay_probability) {
      end_of_delay_->set(worker_.now() + std::chrono::duration_cast<Duration>(plan_->max_delay *
                                                                              random_fraction()));
      set_delayed(true);
    }
    return true;
  }

  void set_delayed(bool delayed) {
    delayed_ = delayed;
    if (!ended_) {
      inner_->set_receiving(receiving_ && !delayed_);
    }
  }

  void break_socket() {
    inner_->close();
    report_later({Errc::connection_lost,
                  "the socket was broken on purpose; set ms_inject_socket_failures to 0 to stop"});
  }

  void report_later(Error reason) {
    ended_ = true;
    after_internal_delay([this, reason = std::move(reason)] { events_->on_closed(reason); });
  }

  void after_internal_delay(Task task) {
    held_back_ = worker_.make_timer(std::move(task));
    held_back_->set(worker_.now() + plan_->internal_delay);
  }

  std::unique_ptr<ConnectedSocket> inner_;
  Worker& worker_;
  std::shared_ptr<const FaultPlan> plan_;
  SocketEvents* events_ = nullptr;
  std::unique_ptr<Timer> held_back_;  // The opening, and later the closing.
  std::unique_ptr<Timer> end_of_delay_;
  bool delays_reads_;
  bool delayed_ = false;
  bool receiving_ = true;
  bool ended_ = false;
};

class FaultyStack final : public NetworkStack {
 public:
  FaultyStack(std::shared_ptr<NetworkStack> inner, FaultPlan plan)
      : inner_(std::move(inner)), plan_(std::make_shared<FaultPlan>(std::move(plan))) {}

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return with_faults(inner_->listen(address));
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return with_faults(inner_->listen_shared(address));
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<FaultySocket>(inner_->connect(worker, options), worker, plan_);
  }

  Error prepare() override { return inner_->prepare(); }
  void drain(Worker& worker, Task done) override { inner_->drain(worker, std::move(done)); }
  Buffer allocate(size_t size) override { return inner_->allocate(size); }
  Error pin(const Buffer& memory) override { return inner_->pin(memory); }
  StackStats stats() const override { return inner_->stats(); }

 private:
  Result<std::unique_ptr<ServerSocket>> with_faults(
      Result<std::unique_ptr<ServerSocket>> listener) const {
    const auto wrap = [plan = plan_](Worker& worker, auto socket, auto& user) {
      user->on_accepted(worker, std::make_unique<FaultySocket>(std::move(socket), worker, plan));
    };
    if (listener) {
      *listener = std::make_unique<WrappedListener>(std::move(*listener), wrap);
    }
    return listener;
  }

  std::shared_ptr<NetworkStack> inner_;
  std::shared_ptr<const FaultPlan> plan_;
};

}  // namespace

Result<std::shared_ptr<NetworkStack>> with_fault_injection(std::shared_ptr<NetworkStack> inner,
                                                           const Config& config) {
  FaultPlan plan{.failure_one_in = config.get_uint("ms_inject_socket_failures"),
                 .delay_probability = config.get_real("ms_inject_delay_probability"),
                 .max_delay = config.get_duration("ms_inject_delay_max"),
                 .internal_delay = config.get_duration("ms_inject_internal_delays")};
  for (const std::string& word : list_words(config.get("ms_inject_delay_type"))) {
    const Result<EntityType> type = parse_entity_type(word);
    if (!type) {
      return Error(Errc::invalid_argument, "ms_inject_delay_type: " + type.error().message());
    }
    plan.delayed_types.push_back(*type);
  }
  if (plan.failure_one_in == 0 && plan.delay_probability == 0 &&
      plan.internal_delay == Duration::zero()) {
    return inner;
  }
  return {std::make_shared<FaultyStack>(std::move(inner), std::move(plan))};
}

}  // namespace msgr
