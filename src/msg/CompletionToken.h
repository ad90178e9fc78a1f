#pragma once

#include <type_traits>
#include <utility>

#include "msg/Callback.h"

namespace msgr {

/// Lets an operation report to something other than a plain callback, such as a coroutine.
/// <msg/Asio.h> specialises it for Asio's completion tokens. A specialisation has:
///
///     static constexpr bool kAdapts = true;
///     template <typename Value, typename Operation>
///     static auto start(Operation operation, Token token);
///
/// `operation(callback)` begins the work, and may be called once, now or later. It returns a Task
/// that cancels the work from any thread. `callback(Value)` runs exactly once, cancelled or not.
template <typename Token>
struct TokenAdapter {
  static constexpr bool kAdapts = false;
};

namespace detail {

template <typename Value, typename Operation, typename Token>
// NOLINTNEXTLINE(performance-unnecessary-value-param): most operations are mutable.
auto start_with_token(Operation operation, Token&& token) {
  using Adapter = TokenAdapter<std::decay_t<Token>>;
  if constexpr (Adapter::kAdapts) {
    return Adapter::template start<Value>(std::move(operation), std::forward<Token>(token));
  } else {
    operation(Callback<void(Value)>(std::forward<Token>(token)));
  }
}

}  // namespace detail
}  // namespace msgr
