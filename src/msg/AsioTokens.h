#pragma once

// The part of <msg/Asio.h> that adapts Asio's completion tokens.

#include <atomic>
#include <concepts>
#include <list>
#include <mutex>
#include <utility>  // Asio 1.74 needs it and does not include it.

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 107700
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

#include "msg/AsioWorker.h"
#include "msg/CompletionToken.h"
#include "msg/Messenger.h"

namespace msgr {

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

/// Keeps the handlers that wait to be posted to one execution context. If that is destroyed first,
/// they are destroyed unrun with it, like those of Asio's own operations.
class WaitingHandlers final : public boost::asio::execution_context::service {
 public:
  using key_type = WaitingHandlers;
  static inline boost::asio::execution_context::id id;

  explicit WaitingHandlers(boost::asio::execution_context& context) : service(context) {}

  /// The result calls `post`, unless the context has gone. Any thread may call it, once.
  template <typename Value, typename Post>
  Callback<void(Value)> keep(Post post) {
    auto owned = std::make_shared<Post>(std::move(post));
    const std::lock_guard lock(list_->mutex);
    if (list_->ended) {
      return [](const Value& /*unheard*/) {};
    }
    const auto place = list_->posts.insert(list_->posts.end(), std::move(owned));
    return [list = list_, place](Value value) {
      const std::lock_guard context_stays(list->mutex);
      if (!list->ended) {
        const auto taken = std::static_pointer_cast<Post>(std::move(*place));
        list->posts.erase(place);
        (*taken)(std::move(value));
      }
    };
  }

 private:
  struct List {
    // A strand that has shut down destroys what is posted to it, which may begin other operations.
    std::recursive_mutex mutex;
    std::list<std::shared_ptr<void>> posts;
    bool ended = false;
  };

  void shutdown() override {
    // First, since a handler may own a messenger, which must then run its workers itself.
    if (boost::asio::has_service<AsioDrivers>(context())) {
      boost::asio::use_service<AsioDrivers>(context()).shutdown();
    }
    std::list<std::shared_ptr<void>> unrun;  // Outlives the lock.
    const std::lock_guard lock(list_->mutex);
    list_->ended = true;
    unrun.swap(list_->posts);
  }

  const std::shared_ptr<List> list_ = std::make_shared<List>();
};

template <typename Executor>
boost::asio::execution_context& context_of(const Executor& executor) {
  if constexpr (requires { executor.context(); }) {
    return executor.context();
  } else {
    return boost::asio::query(executor, boost::asio::execution::context);
  }
}

/// A callback that runs `handler` on its executor, which has work until then.
template <typename Value, typename Handler>
Callback<void(Value)> callback_for(Handler handler) {
  const auto executor = boost::asio::get_associated_executor(handler);
  constexpr bool kInline = kRunsAnywhere<std::remove_const_t<decltype(executor)>>;
  auto run = [handler = std::move(handler),
              work = boost::asio::make_work_guard(executor)](Value value) mutable {
    auto complete = [handler = std::move(handler), value = std::move(value)]() mutable {
      std::move(handler)(std::move(value));
    };
    if constexpr (kInline) {
      boost::asio::dispatch(work.get_executor(), std::move(complete));
    } else {
      // Never inline. Outside msgr's callbacks a handler may throw, or destroy the messenger.
      boost::asio::post(work.get_executor(), std::move(complete));
    }
  };
  if constexpr (kInline) {
    return run;
  } else {
    return boost::asio::use_service<WaitingHandlers>(context_of(executor))
        .template keep<Value>(std::move(run));
  }
}

template <typename Value, typename Operation, typename Handler>
// NOLINTNEXTLINE(performance-unnecessary-value-param): most operations are mutable.
void start_for_handler(Operation operation, Handler handler) {
  const std::shared_ptr<Canceller> canceller = connect_slot(handler);
  Task cancel = operation(Callback<void(Value)>(
      [report = callback_for<Value>(std::move(handler)), canceller](Value value) {
        if (canceller) {
          canceller->finish();
        }
        report(std::move(value));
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

/// Messenger::shutdown(), which completes with an empty Error after the messenger's last callback.
/// It may be destroyed then, although stopped() may lag on other threads. Cancelling ends only the
/// wait, with `Errc::cancelled`.
template <typename Token>
auto async_shutdown(Messenger& messenger, Token&& token) {
  return detail::start_unstoppable(
      [&messenger](Completion done) {
        messenger.shutdown_then([done = std::move(done)] { done({}); });
      },
      "the wait for a shutdown was cancelled, but the shutdown goes on",
      std::forward<Token>(token));
}

}  // namespace msgr
