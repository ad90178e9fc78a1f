#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "msg/Messenger.h"
#include "msg/async/Connect.h"
#include "msg/async/Drain.h"
#include "msg/async/FaultInjection.h"
#include "msg/async/Listeners.h"
#include "msg/async/Reconfigurer.h"
#include "msg/async/Registration.h"
#include "msg/async/address/BindRetry.h"
#include "msg/async/address/Interfaces.h"
#include "msg/async/address/PeerAddresses.h"
#include "msg/async/admin/AdminServices.h"
#include "msg/async/connection/AsyncConnection.h"
#include "msg/async/loop/AsyncWorkerPool.h"
#include "msg/async/loop/LoopWait.h"
#include "msg/ceph/MonitorService.h"
#include "msg/internal/ConfiguredLogger.h"
#include "msg/os/ExitHalt.h"
#include "msg/stats/Snapshot.h"

namespace msgr {
namespace {

/// As in Ceph, whose daemons take small nonces from their process ids.
constexpr uint32_t kRebindNonceStep = 1'000'000;

/// The option that names this messenger's stack.
std::string_view stack_option(const MessengerOptions& options) {
  const std::string_view own =
      options.network == Network::cluster_network ? "ms_cluster_type" : "ms_public_type";
  return options.config.get(own).empty() ? "ms_type" : own;
}

/// Workers and stacks read only their pool's Config, which is easy to miss.
void warn_of_pool_options(const Config& own, const Config& of_pool, const Logger& log) {
  for (const Option& option : Config::options()) {
    const std::string_view name = option.name;
    if ((name.starts_with("ms_async_") || name.starts_with("ms_tcp_")) && own.is_set(name) &&
        own.get(name) != of_pool.get(name)) {
      log.write(LogLevel::warning,
                std::string(name) + " has no effect here; set it in the Config of the WorkerPool");
    }
  }
}

/// A peer's next socket may reach another of the messengers, so none may remember a peer.
Error check_shareable(EntityType peer, const Policy& policy) {
  if (policy.lossy && policy.server && !policy.register_lossy_clients) {
    return {};
  }
  return {Errc::not_supported,
          fmt::format("with share_port, {} must be Policy::stateless_server(), since a peer that "
                      "comes back may reach another messenger",
                      peer == EntityType::any
                          ? "the default policy"
                          : fmt::format("the policy for {} peers", to_string(peer)))};
}

/// Waits until a messenger on the application's event loops has stopped, or exit() forbids it.
void wait_for_loops(const MessengerCore& core) {
  using std::chrono::milliseconds;
  std::vector<std::shared_ptr<Worker>> workers;
  workers.reserve(core.slots.size());
  for (const WorkerSlot& slot : core.slots) {
    workers.push_back(slot.worker);
  }
  LoopWait loops(workers);
  bool warned = false;
  Duration pause{};
  while (!core.dispatch_queue->wait_for_stop(pause) && !ExitHalt::forbids_waiting()) {
    if (const std::optional<size_t> stalled = warned ? std::nullopt : loops.find_stalled()) {
      warned = true;
      core.log.write(
          LogLevel::warning,
          fmt::format("waiting for the messenger to stop, but the event loop of worker {} has run "
                      "nothing for {} s; keep that loop running, on another thread than the one "
                      "that waits, or use shutdown_then(done)",
                      *stalled, LoopWait::kPatience.count()));
    }
    // Until shutdown(), a loop that has not run may be about to, and must get its own callbacks.
    pause = !core.stopping && !core.draining ? milliseconds(100)
                                             : milliseconds(loops.run_borrowed() ? 0 : 2);
  }
}

class AsyncMessenger final : public Messenger {
 public:
  AsyncMessenger(std::shared_ptr<MessengerCore> core, std::shared_ptr<AsyncWorkerPool> pool,
                 std::shared_ptr<NetworkStack> stack, Network network)
      : core_(std::move(core)),
        network_(network),
        on_application_loops_(!pool->has_threads()),
        parts_(new Parts{std::move(pool), std::move(stack)}) {
    parts_->admin = std::make_unique<monitoring::AdminServices>(*this, *parts_->pool);
    parts_->monitors = ceph::MonitorService::create(*core_->auth,
                                                    {.name = core_->name,
                                                     .config = core_->settings.at_creation,
                                                     .network = network,
                                                     .log = core_->log,
                                                     .workers = parts_->pool},
                                                    core_->fork_guard);
  }

  ~AsyncMessenger() override {
    if (forked()) {
      // The descriptors are shared with the parent, whose traffic must go on.
      static_cast<void>(parts_.release());  // NOLINT(bugprone-unused-return-value)
      return;
    }
    shutdown();
    if (would_wait_for_itself()) {
      core_->log.write(LogLevel::error,
                       "a Messenger was destroyed in a callback, where it would wait for itself; "
                       "call shutdown_then(done) there, and destroy it in `done`");
      std::abort();
    }
    wait_until_stopped();
    parts_->admin.reset();
    if (ExitHalt::forbids_waiting()) {
      ExitHalt::keep(std::move(parts_));
      ExitHalt::keep(core_);
    }
  }

  void set_default_policy(const Policy& policy) override { set_policy(EntityType::any, policy); }
  void set_policy(EntityType peer, const Policy& policy) override {
    if (core_->shares_port && stage_ == Stage::running) {
      if (const Error error = check_shareable(peer, policy)) {
        throw std::logic_error(error.message());
      }
    }
    core_->policies.set(peer, policy);
  }
  Policy policy(EntityType peer) const override { return core_->policies.get(peer).policy; }

  void add_dispatcher_head(Dispatcher& dispatcher) override { add_dispatcher(dispatcher, true); }
  void add_dispatcher_tail(Dispatcher& dispatcher) override { add_dispatcher(dispatcher, false); }

  Error bind(const BindOptions& options) override {
    if (forked()) {
      return ForkGuard::error();
    }
    const Config& config = core_->settings.at_creation;
    BindPlan plan = plan_bind(options, network_, config, core_->log, interface_addresses);
    if (options.share_port) {
      plan.share_port = true;
      plan.listen_if_busy.clear();  // Another port would be shared with nobody.
    }
    BindRetry retry(config, core_->log);
    while (true) {
      Error failure = try_to_bind(plan);
      if (!failure) {
        return {};
      }
      Error error = on_a_worker() ? failure : retry.wait_after(failure, plan);
      if (error.code() == Errc::address_in_use && !plan.listen_if_busy.empty()) {
        // Several messengers of one program may share the options, and only one gets their port.
        core_->log.write(
            LogLevel::warning,
            error.message() + "; only an option names that port, so a free one is taken");
        plan.listen = std::exchange(plan.listen_if_busy, {});
        plan.publish = std::exchange(plan.publish_if_busy, {});
      } else if (error) {
        return error;
      }
    }
  }

  Error rebind(const std::vector<uint16_t>& avoid_ports) override {
    if (forked()) {
      return ForkGuard::error();
    }
    std::unique_lock lock(mutex_);
    if (!parts_->listeners) {
      return {Errc::wrong_state, "rebind() needs a messenger that is bound and not shut down"};
    }
    if (core_->shares_port) {
      return {Errc::not_supported,
              "rebind() cannot move the other messengers that share the port; make new ones"};
    }
    BindPlan plan = bind_plan_;
    for (AddressList* addresses : {&plan.listen, &plan.publish, &plan.aliases}) {
      for (Address& address : *addresses) {
        address = {address.socket.with_port(0), address.nonce + kRebindNonceStep};
      }
    }
    const std::vector<AsyncConnection::Ref> old = core_->connections.all();
    if (Error error = listen(plan, avoid_ports)) {
      return error;
    }
    lock.unlock();
    for (const AsyncConnection::Ref& connection : old) {
      connection->mark_down({});
    }
    return {};
  }

  Error start() override {
    if (forked()) {
      return ForkGuard::error();
    }
    const std::lock_guard lock(mutex_);
    if (stage_ != Stage::created) {
      return {Errc::wrong_state, "a messenger starts only once, and not after shutdown()"};
    }
    const auto answering = std::ranges::count_if(core_->dispatchers, &Dispatcher::ms_answers_calls);
    if (answering > 1) {
      return {
          Errc::invalid_argument,
          "two dispatchers answer calls (ms_answers_calls()), and a messenger can have only one"};
    }
    core_->answers_calls = answering == 1;
    for (const Dispatcher* dispatcher : core_->dispatchers) {
      for (const std::string& warning : dispatcher->ms_setup_warnings()) {
        core_->log.write(LogLevel::warning, warning);
      }
    }
    for (const auto& [peer, policy] : core_->policies.all()) {
      if (Error error = core_->shares_port ? check_shareable(peer, policy) : Error()) {
        return error;
      }
    }
    if (Error error = core_->stack->prepare()) {
      return error;
    }
    if (Error error = parts_->pool->start()) {
      return error;
    }
    if (Error error = parts_->admin->open(core_->log)) {
      return error;
    }
    if (Error error = start_dispatching()) {
      parts_->admin->close();
      return error;
    }
    Worker& worker = *core_->slots.front().worker;
    core_->ticks = static_cast<uint64_t>(Duration(worker.wall_clock().time_since_epoch()).count());
    core_->activity = parts_->activity = std::make_shared<Activity>(core_);
    if (parts_->monitors) {
      parts_->monitors->start(parts_->listeners && core_->auth->accepts_tickets());
    }
    if (parts_->listeners) {
      core_->auth->review_listener(parts_->listeners->bound());
      parts_->listeners->start(parts_->activity);
    } else {
      core_->addresses.set({}, {{{}, static_cast<uint32_t>(worker.random()), Address::Kind::any}});
    }
    stage_ = Stage::running;
    core_->started = true;
    parts_->admin->start_commands(parts_->activity);
    return {};
  }

  void shutdown() override {
    if (forked()) {
      return;
    }
    if (ExitHalt::forbids_waiting()) {
      core_->dispatch_queue->release_waiters();
      return;
    }
    std::unique_lock lock(mutex_);
    if (stage_.exchange(Stage::shut_down) == Stage::shut_down) {
      return;
    }
    core_->stopping = true;
    core_->connections.close();
    parts_->listeners.reset();
    parts_->admin->close();
    const std::shared_ptr<Activity> activity = std::move(parts_->activity);
    // Once the lock is gone, only these locals keep another thread's destructor waiting.
    const std::shared_ptr<MessengerCore> core = core_;
    lock.unlock();
    if (!activity) {
      core->dispatch_queue->finish();
      return;
    }
    if (parts_->monitors) {
      parts_->monitors->shutdown([activity] {});
    }
    for (WorkerSlot& slot : core->slots) {
      slot.worker->post([activity, &slot] { Greeter::close_all(slot); });
    }
    mark_down_all();
  }

  void drain(Duration timeout, Completion done) override {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!threads_are_gone()) {
      lock.lock();
    }
    if (!lock || stage_ != Stage::running) {
      lock = {};
      return Messenger::drain(timeout, std::move(done));
    }
    if (!drain_) {
      core_->draining = true;
      parts_->listeners.reset();
      drain_ = std::make_shared<Drain>(parts_->activity, [this] { shutdown(); });
    }
    if (done) {
      Task report = [drain = drain_, done = std::move(done)] { done(drain->result()); };
      core_->dispatch_queue->run_at_end(report);
    }
    drain_->run(timeout);
  }

  void wait() override {
    if (threads_are_gone()) {
      return;
    }
    if (would_wait_for_itself()) {
      throw std::logic_error(
          "Messenger::wait() was called from a callback, and would wait for itself");
    }
    if (!core_->stopping && !core_->draining && on_a_worker()) {
      throw std::logic_error(
          "Messenger::wait() was called before shutdown() on the thread of its event loop, and "
          "would block that loop; run the loop instead");
    }
    wait_until_stopped();
  }

  bool stopped() const override { return threads_are_gone() || core_->dispatch_queue->stopped(); }

  ConnectionRef connect_to(EntityType type, const AddressList& addresses,
                           const ConnectOptions& options) override {
    return find_or_dial(core_, type, addresses, options);
  }

  ConnectionRef connect_to_host(EntityType type, std::string_view host_and_port,
                                const ConnectOptions& options) override {
    return find_or_dial(core_, type, host_and_port, options);
  }

  ConnectionRef loopback() override { return find_or_make_loopback(core_); }

  std::vector<ConnectionRef> connections() const override {
    std::vector<ConnectionRef> open;
    for (AsyncConnection::Ref& connection : core_->connections.all()) {
      if (connection->state() != ConnectionState::closed) {
        open.push_back(std::move(connection));
      }
    }
    return open;
  }

  void mark_down(const AddressList& addresses) override {
    if (const AsyncConnection::Ref connection =
            forked() ? nullptr : core_->connections.find(addresses_to_dial(addresses))) {
      connection->mark_down({});
    }
  }

  void mark_down_all() override {
    if (!forked()) {
      for (const AsyncConnection::Ref& connection : core_->connections.all()) {
        connection->mark_down({});
      }
    }
  }

  Buffer allocate(size_t size) override {
    if (forked()) {
      throw std::logic_error(ForkGuard::error().message());
    }
    return core_->stack->allocate(size);
  }

  Result<Buffer> register_memory(MutableBytes memory, Task on_release) override {
    Buffer buffer = Registration::attach(Buffer::wrap(memory, std::move(on_release)));
    if (Error error = forked()         ? ForkGuard::error()
                      : buffer.empty() ? Error()
                                       : core_->stack->pin(buffer)) {
      return error;
    }
    return buffer;
  }

  Config config() const override { return reconfigurer_.config(); }
  Error reconfigure(const Config& config) override {
    return reconfigurer_.change([&config](Config& wanted) {
      wanted = config;
      return Error();
    });
  }
  Error set_option(std::string_view name, std::string_view value,
                   std::string_view source) override {
    return reconfigurer_.change([&](Config& wanted) { return wanted.set(name, value, source); });
  }
  void set_throttles(EntityType peer, const Policy& limits) override {
    reconfigurer_.set_throttles(peer, limits);
  }
  Error add_admin_command(AdminCommand command) override {
    return parts_->admin->add_command(std::move(command));
  }

  Result<std::shared_ptr<MonitorClient>> monitor_client() override {
    return parts_->monitors ? Result(parts_->monitors->client())
                            : core_->auth->monitor_keys().error();
  }

  EntityName name() const override { return core_->name; }
  AddressList addresses() const override { return core_->addresses.get(); }

  MessengerStats stats() const override {
    MessengerStats stats;
    for (const WorkerSlot& slot : core_->slots) {
      WorkerStats& worker = stats.workers.emplace_back();
      slot.counters.add_to(worker.counters);
      slot.counters.add_to(stats.counters);
      slot.latencies.add_to(worker.latencies);
      slot.latencies.add_to(stats.latencies);
    }
    stats.network = network_ == Network::cluster_network ? "cluster" : "public";
    stats.stack_type = core_->stack_type;
    stats.stack = core_->stack->stats();
    stats.counters.copied_bytes += stats.stack.copied_bytes;
    stats.connections = core_->connections.size();
    stats.handshakes = core_->handshakes;
    stats.standby_sessions = core_->connections.standby_count();
    stats.send_queue_bytes = core_->send_budget.bytes();
    stats.dispatch_queue_bytes = core_->dispatch_queue->bytes();
    stats.dispatch_queue_messages = core_->dispatch_queue->messages();
    return stats;
  }

 private:
  enum class Stage { created, running, shut_down };

  /// What holds threads and descriptors, in the order of their dependence.
  struct Parts {
    std::shared_ptr<AsyncWorkerPool> pool;
    std::shared_ptr<NetworkStack> stack;
    std::shared_ptr<Activity> activity{};
    std::unique_ptr<Listeners> listeners{};
    std::unique_ptr<monitoring::AdminServices> admin{};
    std::unique_ptr<ceph::MonitorService> monitors{};
    std::unique_ptr<ExitHalt> dispatch_halt{};
  };

  bool forked() const { return core_->fork_guard->in_child(); }
  bool threads_are_gone() const { return forked() || ExitHalt::forbids_waiting(); }

  void add_dispatcher(Dispatcher& dispatcher, bool at_head) {
    const std::lock_guard lock(mutex_);
    if (stage_ != Stage::created) {
      throw std::logic_error("dispatchers must be added before Messenger::start()");
    }
    std::vector<Dispatcher*>& chain = core_->dispatchers;
    chain.insert(at_head ? chain.begin() : chain.end(), &dispatcher);
  }

  bool on_a_worker() const {
    return std::ranges::any_of(core_->slots,
                               [](const WorkerSlot& slot) { return slot.worker->is_current(); });
  }

  bool would_wait_for_itself() const {
    if (ExitHalt::forbids_waiting() || core_->dispatch_queue->reached_end()) {
      return false;
    }
    return core_->dispatch_queue->on_own_thread() || parts_->admin->in_command() ||
           std::ranges::any_of(core_->slots, [](const WorkerSlot& slot) {
             return is_in_callback_of(*slot.worker);
           });
  }

  void shutdown_then(Task done) override {
    if (threads_are_gone() || !done) {
      shutdown();
    } else {
      std::unique_lock lock(mutex_);
      // While this is held the messenger cannot stop, so `done` will not run in this call.
      const std::shared_ptr<Activity> activity = core_->activity.lock();
      const std::shared_ptr<DispatchQueue> queue = core_->dispatch_queue;
      lock.unlock();
      shutdown();
      if (queue->run_at_end(done)) {
        return;
      }
    }
    if (done) {
      done();
    }
  }

  void wait_until_stopped() const {
    // A copy, since a completion, or exit() on another thread, may destroy the messenger meanwhile.
    const std::shared_ptr<MessengerCore> core = core_;
    if (on_application_loops_) {
      wait_for_loops(*core);
    }
    core->dispatch_queue->wait_until_stopped();  // Even if it has stopped, to join its thread.
  }

  Error try_to_bind(const BindPlan& plan) {
    const std::lock_guard lock(mutex_);
    if (stage_ != Stage::created || parts_->listeners) {
      return {Errc::wrong_state,
              "bind() comes once, before start(); give it every address, or use rebind()"};
    }
    return listen(plan, {});
  }

  Error listen(const BindPlan& plan, const std::vector<uint16_t>& avoid_ports) {
    Result<std::unique_ptr<Listeners>> listeners = Listeners::open(*core_, plan, avoid_ports);
    if (!listeners) {
      return listeners.error();
    }
    bind_plan_ = plan;
    core_->shares_port = plan.share_port;
    parts_->listeners = *std::move(listeners);
    if (parts_->activity) {
      parts_->listeners->start(parts_->activity);
    }
    return {};
  }

  /// Without a core to spare, a spinning dispatch thread would hold up the workers that feed it.
  Duration dispatch_polling() const {
    cpu_set_t cores;
    const bool has_a_core = sched_getaffinity(0, sizeof cores, &cores) == 0 &&
                            static_cast<size_t>(CPU_COUNT(&cores)) >= core_->slots.size() + 2;
    return std::chrono::microseconds(
        has_a_core ? parts_->pool->config().get_uint("ms_async_polling_us") : 0);
  }

  Error start_dispatching() {
    DispatchQueue::Deliver deliver = AsyncConnection::dispatch_queued;
    if (parts_->pool->has_threads()) {
      parts_->dispatch_halt = std::make_unique<ExitHalt>(
          [queue = core_->dispatch_queue, inbox = std::make_shared<Inbox>()](Task halt) {
            queue->push_event(*inbox, halt);
          });
      return core_->dispatch_queue->start(std::move(deliver), dispatch_polling());
    }
    core_->dispatch_queue->start_on(core_->slots.front().worker, std::move(deliver));
    Task release_loops = [in_use = keep_loops_in_use(parts_->pool->workers())] {};
    core_->dispatch_queue->run_at_end(release_loops);
    return {};
  }

  const std::shared_ptr<MessengerCore> core_;
  const Network network_;
  const bool on_application_loops_;
  std::unique_ptr<Parts> parts_;
  std::atomic<Stage> stage_ = Stage::created;
  std::mutex mutex_;
  BindPlan bind_plan_;
  std::shared_ptr<Drain> drain_;
  Reconfigurer reconfigurer_{*core_, mutex_};
};

}  // namespace

Result<std::unique_ptr<Messenger>> Messenger::create(MessengerOptions options) {
  const Logger log = make_logger(options.log, options.config);
  const auto core = std::make_shared<MessengerCore>(options.name, options.config, log);

  Result<std::shared_ptr<AuthRegistry>> auth = AuthRegistry::create(options, log);
  if (!auth) {
    return auth.error();
  }
  core->auth = *std::move(auth);

  Result<std::shared_ptr<AsyncWorkerPool>> pool =
      options.workers ? std::static_pointer_cast<AsyncWorkerPool>(std::move(options.workers))
                      : AsyncWorkerPool::create({.config = options.config}, log);
  if (!pool) {
    return pool.error();
  }
  warn_of_pool_options(options.config, (*pool)->config(), log);
  core->fork_guard = (*pool)->fork_guard();
  if (core->fork_guard->in_child()) {
    return ForkGuard::error();
  }
  core->turn = (*pool)->next_worker();
  core->slots = std::vector<WorkerSlot>((*pool)->size());
  const auto handshake_limits = HandshakeLimit::Limits::from(options.config, core->slots.size());
  for (size_t i = 0; i < core->slots.size(); ++i) {
    core->slots[i].worker = (*pool)->workers()[i];
    core->slots[i].handshake_limit.emplace(*core->slots[i].worker, handshake_limits);
  }

  Result<std::shared_ptr<NetworkStack>> stack =
      (*pool)->stack(options.config, stack_option(options));
  if (stack) {
    stack = with_fault_injection(*stack, options.config);
  }
  if (!stack) {
    return stack.error();
  }
  StackStats stats = (*stack)->stats();
  if (Error error = monitoring::drop_invalid_metrics(stats.metrics)) {
    return error;
  }
  core->stack = stack->get();
  core->stack_type = options.config.get(stack_option(options));
  return std::unique_ptr<Messenger>(
      new AsyncMessenger(core, *std::move(pool), *std::move(stack), options.network));
}

}  // namespace msgr
