#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace msgr {

template <typename Signature>
class Callback;

namespace detail {

inline bool is_empty_function(const void* /*other*/) { return false; }
template <typename Function>
bool is_empty_function(Function* const* function) {
  return *function == nullptr;
}
template <typename Signature>
bool is_empty_function(const std::function<Signature>* function) {
  return !*function;
}
template <typename Signature>
bool is_empty_function(const Callback<Signature>* function) {
  return !*function;
}

}  // namespace detail

/// Like std::function, but move-only, so it can capture a MessagePtr. A Callback made from a null
/// pointer, an empty std::function or an empty Callback is itself empty.
template <typename Return, typename... Args>
class Callback<Return(Args...)> {
 public:
  Callback() = default;
  Callback(std::nullptr_t) {}

  template <typename Function>
    requires(!std::is_same_v<Function, Callback> &&
             std::is_invocable_r_v<Return, Function&, Args...>)
  Callback(Function function)
      : target_(detail::is_empty_function(std::addressof(function))
                    ? nullptr
                    : new Holder<Function>(std::move(function))) {}

  explicit operator bool() const { return target_ != nullptr; }
  /// It must not be empty.
  Return operator()(Args... args) const { return target_->call(std::forward<Args>(args)...); }

 private:
  struct Target {
    virtual ~Target() = default;
    virtual Return call(Args... args) = 0;
  };

  template <typename Function>
  struct Holder final : Target {
    explicit Holder(Function held) : function(std::move(held)) {}
    Return call(Args... args) override {
      return static_cast<Return>(function(std::forward<Args>(args)...));
    }
    Function function;
  };

  std::unique_ptr<Target> target_;
};

using Task = Callback<void()>;

}  // namespace msgr
