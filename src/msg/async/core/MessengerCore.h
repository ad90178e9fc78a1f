#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "msg/Dispatcher.h"
#include "msg/Log.h"
#include "msg/async/Stack.h"
#include "msg/async/address/OwnAddresses.h"
#include "msg/async/address/Resolver.h"
#include "msg/async/core/ConnectionTable.h"
#include "msg/async/core/MessengerSettings.h"
#include "msg/async/core/Samplers.h"
#include "msg/async/core/SharedCounters.h"
#include "msg/async/core/SharedLatencies.h"
#include "msg/async/dispatch/DispatchQueue.h"
#include "msg/async/dispatch/PolicyTable.h"
#include "msg/async/dispatch/SendBudget.h"
#include "msg/async/loop/HandshakeLimit.h"
#include "msg/os/ForkGuard.h"

namespace msgr {

class AuthRegistry;
class Greeter;
struct MessengerCore;

/// One messenger's state on one worker.
struct alignas(kCacheLineBytes) WorkerSlot {
  std::shared_ptr<Worker> worker;
  Changing<bool> logs_messages;
  alignas(kCacheLineBytes) SharedCounters counters;
  SharedLatencies latencies;

  // Only the worker touches the rest.
  /// Passes from one FrameWriter to the next, so that none allocates and no idle one holds memory.
  Buffer spare_chunk;
  DispatchSampler fast_sampler;
  SendSampler send_sampler;
  std::optional<HandshakeLimit> handshake_limit;  // Set with `worker`.
  /// The sockets that belong to no connection, oldest first.
  std::list<std::shared_ptr<Greeter>> lobby;
  /// Those of them that have sent more than a built-in method needs.
  std::list<Greeter*> long_handshakes;
};

/// Held by the messenger until shutdown(), and by every listener, socket and open connection. When
/// the last holder lets go, the messenger's work on the workers is over.
struct Activity {
  explicit Activity(std::shared_ptr<MessengerCore> active) : core(std::move(active)) {}
  ~Activity();
  const std::shared_ptr<MessengerCore> core;
};

/// What the parts of one messenger share. Connection handles keep it alive after the messenger
/// has gone, but the stack and the dispatchers may be used only while an Activity is held.
struct MessengerCore {
  MessengerCore(EntityName own_name, const Config& config, Logger logger)
      : name(own_name), settings{config}, log(std::move(logger)) {}

  /// Unique and growing. It starts from the wall clock, so it also grows across restarts.
  uint64_t tick() { return ticks.fetch_add(1, std::memory_order_acq_rel) + 1; }
  size_t index_of(const WorkerSlot& slot) const { return &slot - slots.data(); }
  WorkerSlot& next_slot() {
    return slots[turn->fetch_add(1, std::memory_order_relaxed) % slots.size()];
  }

  const EntityName name;
  MessengerSettings settings;
  const Logger log;

  // Fixed by the time the messenger starts.
  std::shared_ptr<AuthRegistry> auth;
  std::shared_ptr<const ForkGuard> fork_guard;
  std::shared_ptr<std::atomic<size_t>> turn;
  NetworkStack* stack = nullptr;
  std::string stack_type;
  std::vector<WorkerSlot> slots;
  std::vector<Dispatcher*> dispatchers;
  bool answers_calls = false;
  std::weak_ptr<Activity> activity;

  OwnAddresses addresses;
  const std::shared_ptr<Resolver> resolver = std::make_shared<Resolver>();
  PolicyTable policies;
  ConnectionTable connections;
  const std::shared_ptr<DispatchQueue> dispatch_queue =
      std::make_shared<DispatchQueue>(settings.dispatch_throttle_bytes);
  /// Two halves, so that peers which announce huge messages do not hold up ordinary ones.
  Throttle ordinary_receive_budget{settings.receive_budget_bytes / 2, 0};
  Throttle huge_receive_budget{settings.receive_budget_bytes / 2, 0};

  std::mutex loopback_mutex;
  std::weak_ptr<AsyncConnection> loopback;

  std::atomic<bool> shares_port = false;
  std::atomic<bool> started = false;
  std::atomic<bool> draining = false;
  std::atomic<bool> stopping = false;
  std::atomic<uint64_t> ticks = 0;
  std::atomic<uint64_t> reconfigured_at = 0;  // A tick.
  std::atomic<size_t> handshakes = 0;
  SendBudget send_budget{settings.total_send_queue_bytes};
  alignas(kCacheLineBytes) DispatchSampler queued_sampler;  // The dispatch thread's.
};

inline Activity::~Activity() { core->dispatch_queue->finish(); }

}  // namespace msgr
