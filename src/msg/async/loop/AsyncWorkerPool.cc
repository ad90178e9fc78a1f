#include "msg/async/loop/AsyncWorkerPool.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <thread>

#include "msg/async/loop/EpollWorker.h"
#include "msg/async/loop/LoopWait.h"
#include "msg/config/Values.h"
#include "msg/internal/ConfiguredLogger.h"
#include "msg/internal/Text.h"
#include "msg/os/Stripes.h"

namespace msgr {
namespace {

Result<std::vector<unsigned>> parse_cores(const std::string& text) {
  std::vector<unsigned> cores;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t dash = item.find('-');
    const std::optional<uint64_t> first = read_integer(item.substr(0, dash));
    const std::optional<uint64_t> last =
        dash == std::string::npos ? first : read_integer(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= CPU_SETSIZE) {
      return Error(
          Errc::invalid_argument,
          fmt::format("ms_async_affinity_cores cannot be '{}'; it must list cores, as in 0,2,4-7",
                      printable(text)));
    }
    for (uint64_t core = *first; core <= *last; ++core) {
      cores.push_back(static_cast<unsigned>(core));
    }
  }
  return cores;
}

}  // namespace

Result<std::shared_ptr<WorkerPool>> WorkerPool::create(WorkerPoolOptions options) {
  Logger log = make_logger(options.log, options.config);
  Result<std::shared_ptr<AsyncWorkerPool>> pool =
      AsyncWorkerPool::create(std::move(options), std::move(log));
  if (!pool) {
    return pool.error();
  }
  return std::shared_ptr<WorkerPool>(*std::move(pool));
}

Result<std::shared_ptr<AsyncWorkerPool>> AsyncWorkerPool::create(WorkerPoolOptions options,
                                                                 Logger log) {
  const Config& config = options.config;
  const Result<std::vector<unsigned>> cores = parse_cores(config.get("ms_async_affinity_cores"));
  if (!cores) {
    return cores.error();
  }
  if (std::ranges::count(options.workers, nullptr) > 0) {
    return Error(Errc::invalid_argument, "workers holds a null pointer; remove it");
  }
  for (const auto& [name, factory] : options.stacks) {
    if (!factory) {
      return Error(Errc::invalid_argument,
                   fmt::format("the stack '{}' has an empty factory; remove it", printable(name)));
    }
  }
  std::vector<std::shared_ptr<ThreadWorker>> threads;
  if (options.workers.empty()) {
    for (size_t i = 0; i < config.get_uint("ms_async_op_threads"); ++i) {
      threads.push_back(ThreadWorker::create(
          {.name = fmt::format("msgr-worker-{}", i),
           .core = cores->empty() ? std::nullopt : std::optional((*cores)[i % cores->size()]),
           .polling = std::chrono::microseconds(config.get_uint("ms_async_polling_us"))}));
    }
    options.workers.assign(threads.begin(), threads.end());
  }
  options.stacks.merge(builtin_stacks());
  // A forked child has none of the threads and shares the descriptors, so it must leave all be.
  return std::shared_ptr<AsyncWorkerPool>(
      new AsyncWorkerPool({config, std::move(log), std::move(options.workers)},
                          std::move(options.stacks), std::move(threads)),
      [](AsyncWorkerPool* pool) {
        if (pool->fork_guard()->in_child()) {
          return;
        }
        std::unique_ptr<AsyncWorkerPool> owner(pool);
        if (ExitHalt::forbids_waiting()) {
          ExitHalt::keep(std::move(owner));
        }
      });
}

AsyncWorkerPool::AsyncWorkerPool(StackContext context,
                                 std::map<std::string, StackFactory> factories,
                                 std::vector<std::shared_ptr<ThreadWorker>> threads)
    : context_(std::move(context)),
      factories_(std::move(factories)),
      threads_(std::move(threads)) {}

AsyncWorkerPool::~AsyncWorkerPool() {
  drain_stacks();
  for (const std::shared_ptr<ThreadWorker>& thread : threads_) {
    thread->post([] { ExitHalt::watch_this_thread(false); });
    thread->stop();
  }
}

void AsyncWorkerPool::drain_stacks() {
  const auto undrained = std::make_shared<std::latch>(running_ * stacks_.size());
  const std::shared_ptr<void> in_use = running_ > 0 ? keep_loops_in_use(workers()) : nullptr;
  for (const auto& entry : stacks_) {
    for (size_t i = 0; i < running_; ++i) {
      Worker* worker = context_.workers[i].get();
      worker->post([stack = entry.second, worker, undrained, in_use] {
        stack->drain(*worker, [stack, worker, undrained, in_use] {
          // The stack may not be destroyed from within its own call.
          worker->post([stack, in_use] {});
          undrained->count_down();
        });
      });
    }
  }
  if (has_threads()) {
    undrained->wait();
  } else if (running_ > 0) {
    see_loops_drain(*undrained);
  }
}

/// The stacks and the workers hold each other until the drain has run, and the application's loops
/// may have ended with its messengers. A loop that is still going needs no help, so where waiting
/// is impossible or in vain, the drain is left to it.
void AsyncWorkerPool::see_loops_drain(const std::latch& undrained) {
  if (!std::ranges::all_of(workers(), [](const std::shared_ptr<Worker>& worker) {
        return EpollWorker::from(*worker) != nullptr && !is_in_callback_of(*worker);
      })) {
    return;
  }
  LoopWait loops(workers());
  while (!undrained.try_wait()) {
    if (const std::optional<size_t> stalled = loops.find_stalled()) {
      context_.log.write(LogLevel::warning,
                         fmt::format("the event loop of worker {} is not running, so its stacks "
                                     "stay open; run it until the WorkerPool has been destroyed",
                                     *stalled));
      return;
    }
    if (!loops.run_borrowed()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  loops.run_borrowed();  // For the tasks that let go of the stacks.
}

Result<std::shared_ptr<NetworkStack>> AsyncWorkerPool::stack(const Config& config,
                                                             std::string_view option) {
  std::string type = config.get(option);
  if (!factories_.contains(type)) {
    type = lower_case(type) == "async" ? "async+posix" : lower_case(type);
  }
  const std::lock_guard lock(mutex_);
  if (const auto made = stacks_.find(type); made != stacks_.end()) {
    return made->second;
  }
  const auto factory = factories_.find(type);
  if (factory == factories_.end()) {
    return Error(Errc::invalid_argument,
                 fmt::format("{} cannot be '{}' (from {}); it must be one of: {}", option,
                             printable(config.get(option)), config.source(option),
                             fmt::join(std::views::keys(factories_), ", ")));
  }
  StackContext context = context_;
  context.stacks = factories_;
  Result<std::shared_ptr<NetworkStack>> stack = factory->second(context);
  if (stack && !*stack) {
    return Error(
        Errc::invalid_argument,
        fmt::format("the factory of the stack '{}' returned a null pointer", printable(type)));
  }
  if (stack) {
    stacks_[type] = *stack;
  }
  return stack;
}

Error AsyncWorkerPool::start() {
  const std::lock_guard lock(mutex_);
  // Whether a Worker of the application's own survives a fork is for the application to know.
  const bool ours = has_threads() || std::ranges::any_of(workers(), [](const auto& worker) {
                      return EpollWorker::from(*worker) != nullptr;
                    });
  if (ours && !std::exchange(armed_, true)) {
    fork_guard_->arm();
  }
  for (; running_ < size(); ++running_) {
    if (Error error = has_threads() ? start_thread(running_) : Error()) {
      return error;
    }
    if (EpollWorker* loop = EpollWorker::from(*workers()[running_])) {
      loop->post([index = running_] { ThreadStripe::become_worker(index); });
    }
  }
  return {};
}

Error AsyncWorkerPool::start_thread(size_t index) {
  const std::shared_ptr<ThreadWorker>& thread = threads_[index];
  thread->post([index] {
    ExitHalt::watch_this_thread(true);
    ThreadStripe::become_worker(index);
  });
  if (Error error = thread->start()) {
    return error;
  }
  exit_halts_.emplace_back([thread](Task halt) { thread->post(std::move(halt)); });
  return {};
}

}  // namespace msgr
