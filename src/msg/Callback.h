#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace msgr {

template <typename Signature>
class Callback;

/// Like std::function, but it may own what cannot be copied, such as a message.
template <typename Return, typename... Args>
class Callback<Return(Args...)> {
 public:
  Callback() = default;

  template <typename Function>
    requires(!std::is_same_v<Function, Callback> &&
             std::is_invocable_r_v<Return, Function&, Args...>)
  Callback(Function function) : target_(new Holder<Function>(std::move(function))) {}

  explicit operator bool() const { return target_ != nullptr; }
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
