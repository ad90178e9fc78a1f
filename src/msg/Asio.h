#pragma once

// msgr on Boost.Asio: a Worker on your io_context, and Asio's completion tokens. All of it is
// compiled with your own Boost, 1.74 or later; cancellation slots need 1.77. docs/embedding.md is
// the manual.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <concepts>
#include <mutex>
#include <optional>
#include <utility>  // Asio 1.74 needs it and does not include it.
#include <vector>

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 107700
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

#include "msg/CompletionToken.h"
#include "msg/Messenger.h"
#include "msg/async/LoopWorker.h"

namespace msgr {

// The worker.

namespace detail {

/// Calls a LoopWorker's run_once() from an io_context. It waits for the descriptor only while the
/// worker is in use, since that wait keeps io_context::run() from returning.
class AsioDriver final : public LoopDriver, public std::enable_shared_from_this<AsioDriver> {
 public:
  explicit AsioDriver(boost::asio::io_context& io) : link_(std::in_place, io) {}

  Error attach(const std::shared_ptr<LoopWorker>& worker) {
    constexpr std::string_view kAction = "cannot add a worker to the io_context";
    worker_ = worker;
    const int copy = fcntl(worker->descriptor(), F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
      return Error::from_errno(errno, kAction);
    }
    boost::system::error_code failure;
    link_->descriptor.assign(copy, failure);
    if (failure) {
      ::close(copy);
      return Error::from_errno(failure.value(), kAction);
    }
    return {};
  }

  /// The io_context is being destroyed.
  void detach() {
    const std::lock_guard lock(mutex_);
    link_.reset();
  }

  void wake() override {
    const std::lock_guard lock(mutex_);
    if (link_ && !posted_.exchange(true)) {
      boost::asio::post(link_->strand, [self = shared_from_this()] {
        self->posted_ = false;
        self->run();
      });
    }
  }

  bool may_run_here() const override {
    const std::lock_guard lock(mutex_);
    return !link_ || link_->io.stopped() || link_->io.get_executor().running_in_this_thread();
  }

 private:
  using Executor = boost::asio::io_context::executor_type;
  using Descriptor = boost::asio::posix::basic_stream_descriptor<Executor>;

  struct Link {
    explicit Link(boost::asio::io_context& context)
        : io(context), strand(context.get_executor()), descriptor(context.get_executor()) {}
    boost::asio::io_context& io;
    boost::asio::strand<Executor> strand;
    Descriptor descriptor;
  };

  void run() {
    const std::shared_ptr<LoopWorker> worker = worker_.lock();
    if (worker) {
      worker->run_once();
    }
    if (!worker || !worker->in_use()) {
      link_->descriptor.cancel();
    } else if (!std::exchange(waiting_, true)) {
      auto on_readable = [self = shared_from_this()](const boost::system::error_code& /*error*/) {
        self->waiting_ = false;
        self->run();
      };
      link_->descriptor.async_wait(Descriptor::wait_read,
                                   boost::asio::bind_executor(link_->strand, on_readable));
    }
  }

  std::weak_ptr<LoopWorker> worker_;
  mutable std::mutex mutex_;  // For `link_`. Handlers need none, as they end before detach().
  std::optional<Link> link_;
  std::atomic<bool> posted_ = false;
  bool waiting_ = false;  // The strand's.
};

/// Detaches the drivers when their io_context is destroyed. That may destroy messengers too, such
/// as one in a suspended coroutine, and they then run their workers themselves.
class AsioDrivers final : public boost::asio::execution_context::service {
 public:
  using key_type = AsioDrivers;
  static inline boost::asio::execution_context::id id;

  explicit AsioDrivers(boost::asio::execution_context& context) : service(context) {}

  void add(const std::shared_ptr<AsioDriver>& driver) {
    const std::lock_guard lock(mutex_);
    std::erase_if(drivers_, [](const auto& known) { return known.expired(); });
    drivers_.push_back(driver);
  }

 private:
  void shutdown() override {
    for (const std::weak_ptr<AsioDriver>& known : drivers_) {
      if (const std::shared_ptr<AsioDriver> driver = known.lock()) {
        driver->detach();
      }
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<AsioDriver>> drivers_;
};

}  // namespace detail

struct AsioWorkerOptions {
  /// One thread runs the io_context, so a send from one of your own handlers is queued directly.
  /// If a second thread comes to run the worker, its io_context::run() throws std::logic_error.
  bool single_thread = false;
};

/// A worker that runs on `io`, for WorkerPoolOptions::workers. It keeps io.run() from returning
/// while a messenger runs on it. If several threads run `io`, its callbacks run on any of them, one
/// at a time. It may outlive `io`.
inline Result<std::shared_ptr<LoopWorker>> make_asio_worker(boost::asio::io_context& io,
                                                            const AsioWorkerOptions& options = {}) {
  std::shared_ptr<detail::AsioDriver> driver;
  try {
    driver = std::make_shared<detail::AsioDriver>(io);
  } catch (const boost::system::system_error& failure) {
    return Error::from_errno(failure.code().value(), "cannot add a worker to the io_context");
  }
  // After the driver, so that it is shut down before the services that the driver uses.
  boost::asio::use_service<detail::AsioDrivers>(static_cast<boost::asio::execution_context&>(io))
      .add(driver);
  Result<std::shared_ptr<LoopWorker>> worker =
      LoopWorker::create({.single_thread = options.single_thread, .driver = driver});
  if (Error error = worker ? driver->attach(*worker) : worker.error()) {
    return error;
  }
  return worker;
}

// Completion tokens.

namespace detail {

template <typename Token>
using AsioHandlerOf = typename boost::asio::async_result<Token, void(int)>::completion_handler_type;

/// Something that means more to Asio than a function to call.
template <typename Token>
concept AsioToken = !requires { requires std::same_as<AsioHandlerOf<Token>, Token>; } || requires {
  typename Token::executor_type;
} || requires { typename Token::cancellation_slot_type; };

template <typename First, typename Second>
inline constexpr bool kSameTemplate = false;
template <template <typename...> typename Template, typename... First, typename... Second>
inline constexpr bool kSameTemplate<Template<First...>, Template<Second...>> = true;

/// The executors of a handler that names none, and of use_future. Posting to one of them would
/// start Asio's own pool of threads.
template <typename Executor>
inline constexpr bool kRunsAnywhere =
    kSameTemplate<Executor, boost::asio::system_executor> ||
    kSameTemplate<Executor,
                  boost::asio::associated_executor_t<AsioHandlerOf<boost::asio::use_future_t<>>>>;

/// Holds a Task that runs at most once, and never after finish(). Thread-safe.
class Canceller {
 public:
  void arm(Task cancel) {
    const std::lock_guard lock(mutex_);
    if (!finished_) {
      cancel_ = std::move(cancel);
    }
  }
  /// Returns the Task, for the caller to run or drop.
  Task finish() {
    const std::lock_guard lock(mutex_);
    finished_ = true;
    return std::move(cancel_);
  }

 private:
  std::mutex mutex_;
  Task cancel_;
  bool finished_ = false;
};

/// Null if `handler` has no cancellation slot.
template <typename Handler>
std::shared_ptr<Canceller> connect_slot([[maybe_unused]] const Handler& handler) {
#if BOOST_VERSION >= 107700
  if (auto slot = boost::asio::get_associated_cancellation_slot(handler); slot.is_connected()) {
    const auto canceller = std::make_shared<Canceller>();
    // The weaker types promise that nothing has happened, or that one can go on as before.
    slot.assign([canceller](boost::asio::cancellation_type type) {
      if (!!(type & boost::asio::cancellation_type::terminal)) {
        if (const Task cancel = canceller->finish()) {
          cancel();
        }
      }
    });
    return canceller;
  }
#endif
  return nullptr;
}

template <typename Value, typename Operation, typename Handler>
void start_for_handler(Operation operation, Handler handler) {
  const std::shared_ptr<Canceller> canceller = connect_slot(handler);
  auto work = boost::asio::make_work_guard(boost::asio::get_associated_executor(handler));
  Task cancel = operation(Callback<void(Value)>(
      [handler = std::move(handler), work = std::move(work), canceller](Value value) mutable {
        if (canceller) {
          canceller->finish();
        }
        auto complete = [handler = std::move(handler), value = std::move(value)]() mutable {
          std::move(handler)(std::move(value));
        };
        if constexpr (kRunsAnywhere<decltype(work.get_executor())>) {
          boost::asio::dispatch(work.get_executor(), std::move(complete));
        } else {
          // Never inline. Outside msgr's callbacks a handler may throw, or destroy the messenger.
          boost::asio::post(work.get_executor(), std::move(complete));
        }
        work.reset();
      }));
  if (canceller) {
    canceller->arm(std::move(cancel));
  }
}

template <typename Value, typename Operation, typename Token>
auto start_for_asio(Operation operation, Token token) {
  return boost::asio::async_initiate<Token, void(Value)>(
      [](auto handler, Operation begin) {
        start_for_handler<Value>(std::move(begin), std::move(handler));
      },
      token, std::move(operation));
}

/// For work that cannot be stopped. `begin(Completion)` starts it, and a cancellation only ends the
/// wait, with `note` as its message.
template <typename Begin, typename Token>
auto start_unstoppable(Begin begin, const char* note, Token&& token) {
  struct Waiter {
    void report(const Error& error) {
      if (!reported.exchange(true)) {
        std::exchange(done, {})(error);
      }
    }
    Callback<void(Error)> done;
    std::atomic<bool> reported = false;
  };
  return start_with_token<Error>(
      [begin = std::move(begin), note](Callback<void(Error)> done) mutable -> Task {
        const auto waiter = std::make_shared<Waiter>();
        waiter->done = done ? std::move(done) : [](const Error& /*unheard*/) {};
        begin([waiter](const Error& error) { waiter->report(error); });
        return [waiter, note] { waiter->report({Errc::cancelled, note}); };
      },
      std::forward<Token>(token));
}

}  // namespace detail

/// A handler gets one argument, and a failure is a value in it. It is posted to its associated
/// executor, which has work until then. One without an executor runs where a plain callback would.
/// Only terminal cancellation is acted on.
template <detail::AsioToken Token>
struct TokenAdapter<Token> {
  static constexpr bool kAdapts = true;

  template <typename Value, typename Operation>
  static auto start(Operation operation, Token token) {
    return detail::start_for_asio<Value>(std::move(operation), std::move(token));
  }
};

/// Connection::put() and get(), which complete with an Error. Nothing can stop a transfer that a
/// device has begun, so cancelling ends only the wait, with `Errc::cancelled`. The bytes may still
/// move afterwards, and the transfer holds the local buffers until it is over.
template <typename Token>
auto async_put(ConnectionRef connection, const RemoteKey& key, uint64_t offset, BufferList source,
               Token&& token) {
  return detail::start_unstoppable(
      [connection = std::move(connection), key, offset,
       source = std::move(source)](Completion done) mutable {
        connection->put(key, offset, std::move(source), std::move(done));
      },
      "the wait for a put was cancelled, but its bytes may still arrive",
      std::forward<Token>(token));
}

template <typename Token>
auto async_get(ConnectionRef connection, const RemoteKey& key, uint64_t offset,
               BufferList destination, Token&& token) {
  return detail::start_unstoppable(
      [connection = std::move(connection), key, offset,
       destination = std::move(destination)](Completion done) mutable {
        connection->get(key, offset, std::move(destination), std::move(done));
      },
      "the wait for a get was cancelled, but its bytes may still arrive",
      std::forward<Token>(token));
}

/// Messenger::shutdown(), which completes with an empty Error once the messenger has stopped.
/// Cancelling ends only the wait, with `Errc::cancelled`.
template <typename Token>
auto async_shutdown(Messenger& messenger, Token&& token) {
  return detail::start_unstoppable(
      [&messenger](Completion done) { messenger.shutdown([done = std::move(done)] { done({}); }); },
      "the wait for a shutdown was cancelled, but the shutdown goes on",
      std::forward<Token>(token));
}

}  // namespace msgr
