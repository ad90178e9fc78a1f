#include "msg/async/loop/Reactor.h"

#include <cstdlib>  // Before `system` is a macro.
#include <memory_resource>
#include <utility>  // Asio 1.74 needs it and does not include it.

// A program that links the static library may have another version of Asio and Boost.System, or
// other settings for them, and the linker would mix the two. So these copies go by other names.
// NOLINTBEGIN(*-identifier-naming)
#define asio msgr_asio
#define system msgr_system
// NOLINTEND(*-identifier-naming)

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/intrusive/list.hpp>

#include "msg/os/SystemError.h"

namespace msgr {
namespace {

namespace asio = boost::asio;
namespace intrusive = boost::intrusive;
using Executor = asio::io_context::executor_type;
using AsioDescriptor = asio::posix::basic_stream_descriptor<Executor>;
using AsioTimer =
    asio::basic_waitable_timer<std::chrono::steady_clock,
                               asio::wait_traits<std::chrono::steady_clock>, Executor>;

/// A completion handler whose operation Asio allocates from a pool, not from the heap.
template <typename Function>
struct PooledHandler {
  using allocator_type = std::pmr::polymorphic_allocator<std::byte>;
  allocator_type get_allocator() const noexcept { return pool; }
  void operator()(const boost::system::error_code& error) { function(error); }

  std::pmr::memory_resource* pool;
  Function function;
};

struct Watched;

/// One direction of a watch. It goes from the reactor's wanted list to Asio, and from there to the
/// ready list.
struct Interest : intrusive::list_base_hook<intrusive::link_mode<intrusive::auto_unlink>> {
  Interest(Watched& whole, AsioDescriptor::wait_type direction, Task callback)
      : owner(whole), type(direction), task(std::move(callback)) {}

  Watched& owner;
  AsioDescriptor::wait_type type;
  Task task;
  bool with_asio = false;
};
using InterestList = intrusive::list<Interest, intrusive::constant_time_size<false>>;

/// Shared with Asio's handlers, which may outlive the Watch.
struct Watched : std::enable_shared_from_this<Watched> {
  Watched(const Executor& executor, int number, Task on_readable, Task on_writable)
      : descriptor(executor),
        native(number),
        read(*this, AsioDescriptor::wait_read, std::move(on_readable)),
        write(*this, AsioDescriptor::wait_write, std::move(on_writable)) {}

  /// Registers the descriptor with the kernel, and returns 0 or an errno value.
  int attach() {
    try {
      descriptor.assign(native);
      return 0;
    } catch (const boost::system::system_error& failure) {
      return failure.code().value();
    }
  }

  AsioDescriptor descriptor;
  int native;
  /// Reads to go before the kernel is told that writability no longer matters; 0 if it knows.
  unsigned reads_until_reset = 0;
  bool cancelled = false;
  Interest read;
  Interest write;
};

class AsioWatch final : public Watch {
 public:
  AsioWatch(std::shared_ptr<Watched> watched, InterestList& wanted)
      : watched_(std::move(watched)), wanted_(wanted) {}

  ~AsioWatch() override {
    watched_->cancelled = true;
    watched_->descriptor.release();
    for (Interest* interest : {&watched_->read, &watched_->write}) {
      interest->unlink();
      interest->task = {};
    }
  }

  void want_readable() override { want(watched_->read); }
  void want_writable() override { want(watched_->write); }

 private:
  void want(Interest& interest) {
    if (!interest.with_asio && !interest.is_linked()) {
      wanted_.push_back(interest);
    }
  }

  std::shared_ptr<Watched> watched_;
  InterestList& wanted_;
};

class AsioReactor final : public Reactor {
 public:
  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                       Task on_writable) override {
    auto watched = std::make_shared<Watched>(io_.get_executor(), descriptor, std::move(on_readable),
                                             std::move(on_writable));
    if (const int problem = watched->attach()) {
      return explain_errno(problem, "cannot watch a descriptor");
    }
    return std::unique_ptr<Watch>(std::make_unique<AsioWatch>(std::move(watched), wanted_));
  }

  bool check() override {
    submit_wanted();
    if (io_.poll_one() > 0) {
      collect_the_rest();
    }
    return !ready_.empty();
  }

  void sleep_until(TimePoint deadline) override {
    submit_wanted();
    // An alarm that is too early stays: one needless wake-up is cheaper than a system call each
    // time a timeout is pushed back.
    if (deadline < alarm_due_) {
      alarm_due_ = deadline;
      alarm_.expires_at(deadline);
      alarm_.async_wait(pooled([this](const boost::system::error_code& error) {
        if (!error) {
          alarm_due_ = TimePoint::max();
        }
      }));
    }
    io_.run_one();
    collect_the_rest();
  }

  void wake() override {
    asio::post(io_, [] {});
  }

  bool run_ready() override {
    const bool any = !ready_.empty();
    while (!ready_.empty()) {
      const Interest& interest = ready_.front();
      ready_.pop_front();
      interest.task();
    }
    return any;
  }

 private:
  static constexpr unsigned kMaxEventsPerTurn = 256;
  static constexpr unsigned kTurnsBetweenProbes = 16;
  static constexpr unsigned kReadsBeforeReset = 8;

  template <typename Function>
  PooledHandler<Function> pooled(Function function) {
    return {&pool_, std::move(function)};
  }

  /// Each wait costs a system call. Making them here, after the turn, lets the replies go first.
  void submit_wanted() {
    while (!wanted_.empty()) {
      Interest& interest = wanted_.front();
      wanted_.pop_front();
      update_registration(interest);
      interest.with_asio = true;
      // A failed wait counts as ready: the owner's next system call tells it why.
      interest.owner.descriptor.async_wait(
          interest.type, pooled([this, &interest, watched = interest.owner.shared_from_this()](
                                    const boost::system::error_code& /*error*/) {
            interest.with_asio = false;
            if (!watched->cancelled) {
              ready_.push_back(interest);
              if (std::exchange(latest_ready_, watched.get()) != watched.get()) {
                lone_turns_ = 0;
              }
            }
          }));
    }
  }

  /// After one wait to write, Asio asks for writability for good, and every later wait to read
  /// wakes the loop once for nothing. Registering afresh ends that.
  static void update_registration(const Interest& interest) {
    Watched& watched = interest.owner;
    if (&interest == &watched.write) {
      watched.reads_until_reset = kReadsBeforeReset;
    } else if (watched.reads_until_reset > 0 && !watched.write.with_asio) {
      if (--watched.reads_until_reset == 0) {
        watched.descriptor.release();
      }
    }
    if (!watched.descriptor.is_open()) {
      watched.attach();  // If it fails, so does the wait.
    }
  }

  /// Asio hands over one event at a time, and only a further epoll_wait shows that none is left.
  /// While one descriptor alone is busy that call is mostly saved, and a leftover opens the next
  /// turn.
  void collect_the_rest() {
    ++lone_turns_;
    if (lone_turns_ > kTurnsBetweenProbes && lone_turns_ % kTurnsBetweenProbes != 0) {
      return;
    }
    for (unsigned events = 0; events < kMaxEventsPerTurn && io_.poll_one() > 0; ++events) {
      lone_turns_ = 0;
    }
  }

  std::pmr::unsynchronized_pool_resource pool_;  // First, as the context frees operations into it.
  asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::executor_work_guard<Executor> keep_running_{io_.get_executor()};
  AsioTimer alarm_{io_.get_executor()};
  TimePoint alarm_due_ = TimePoint::max();
  InterestList wanted_;
  InterestList ready_;
  const Watched* latest_ready_ = nullptr;  // Only compared.
  uint64_t lone_turns_ = 0;
};

}  // namespace

Result<std::shared_ptr<Reactor>> Reactor::create() {
  try {
    return std::shared_ptr<Reactor>(std::make_shared<AsioReactor>());
  } catch (const boost::system::system_error& failure) {
    return explain_errno(failure.code().value(), "cannot make a worker's event loop");
  }
}

}  // namespace msgr
