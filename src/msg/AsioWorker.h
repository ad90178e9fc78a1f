#pragma once

// The part of <msg/Asio.h> that runs a worker on an io_context.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <optional>
#include <utility>  // Asio 1.74 needs it and does not include it.
#include <vector>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>

#include "msg/async/LoopWorker.h"

namespace msgr {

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
    // NOLINTNEXTLINE(bugprone-unused-return-value): it returns `failure` too.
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

  bool caller_may_run_worker() const override {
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
    try {
      if (worker) {
        worker->run_once();
      }
    } catch (...) {
      wake();  // The work is still to do, for a thread that may do it.
      throw;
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

  void shutdown() override {
    for (const std::weak_ptr<AsioDriver>& known : drivers_) {
      if (const std::shared_ptr<AsioDriver> driver = known.lock()) {
        driver->detach();
      }
    }
  }

 private:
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

}  // namespace msgr
