#pragma once

#include <future>

#include "msg/CompletionToken.h"

namespace msgr {

/// A completion token that makes an operation return a std::future of what its callback would get:
///
///     Result<Reply<Written>> reply = channel.call<Written>(Write{...}, as_future).get();
///
/// Never wait for the future on a worker, which is what completes it.
inline constexpr struct AsFuture {
} as_future;

template <>
struct TokenAdapter<AsFuture> {
  static constexpr bool kAdapts = true;

  template <typename Value, typename Operation>
  static std::future<Value> start(Operation operation, AsFuture /*token*/) {
    std::promise<Value> promise;
    std::future<Value> future = promise.get_future();
    operation([promise = std::move(promise)](Value value) mutable {
      promise.set_value(std::move(value));
    });
    return future;
  }
};

}  // namespace msgr
