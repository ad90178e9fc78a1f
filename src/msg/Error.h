#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "msg/Export.h"

namespace msgr {

/// The kind of a failure. Later releases may add kinds, so give a switch a default.
enum class Errc {
  ok = 0,
  invalid_argument,     ///< A bad address, option or parameter.
  wrong_state,          ///< The call is not possible now, such as a second start().
  not_supported,        ///< This build, stack or peer lacks the ability.
  forked,               ///< Used in a child that was forked after start().
  address_in_use,       ///< Another socket has the port.
  address_unavailable,  ///< No local interface has the address.
  no_device,            ///< No usable RDMA device serves the address.
  device_failed,        ///< The RDMA device or one of its queues reported an error.
  no_resources,         ///< Out of memory, locked memory or descriptors.
  refused,              ///< Nothing listens at the address.
  unreachable,          ///< No route to the peer.
  timed_out,            ///< A deadline passed, or the peer fell silent.
  end_of_stream,        ///< The peer closed its end in good order.
  connection_lost,      ///< The socket broke.
  closed,               ///< Closed here: mark_down() or shutdown().
  replaced,             ///< A newer connection from the same address took over.
  peer_restarted,       ///< The peer no longer knows the session.
  wrong_peer,           ///< Another daemon, or another type of daemon, answered.
  stack_mismatch,       ///< The two ends use different stacks, such as RDMA and TCP.
  missing_features,     ///< One end requires what the other lacks.
  protocol_error,       ///< The peer broke the protocol.
  corrupt,              ///< A checksum or authentication tag did not match.
  malformed,            ///< Bytes do not decode.
  permission_denied,    ///< Authentication failed, or access is not allowed.
  too_large,            ///< A message or frame is over its size limit.
  over_limit,           ///< Turned away by a limit on connections or memory.
  queue_full,           ///< The send queue is full.
  stale_key,            ///< A remote key was revoked, or its socket is gone.
  io_error,             ///< Any other failure of the system.
};

MSGR_API std::string_view to_string(Errc code);

/// An expected failure: a code for programs, and a sentence that names the cause and the remedy. It
/// converts to true if something went wrong: `if (Error error = messenger->start()) ...`.
class [[nodiscard]] MSGR_API Error {
 public:
  Error() = default;
  Error(Errc code, std::string message) : code_(code), message_(std::move(message)) {}

  /// The error for an `errno` value. Its message is `action`, a colon, and the system's own text.
  static Error from_errno(int number, std::string_view action);

  explicit operator bool() const { return code_ != Errc::ok; }
  Errc code() const { return code_; }
  const std::string& message() const { return message_; }

  /// For programs that prefer exceptions: throws std::runtime_error if something went wrong.
  void check() const;

 private:
  Errc code_ = Errc::ok;
  std::string message_;
};

namespace detail {
[[noreturn]] MSGR_API void throw_missing_value(const Error& error);
}

/// A value, or the Error that prevented it. Unlike an Error, it converts to true on success.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  const Error& error() const { return error_; }

  /// The accessors throw std::runtime_error, with the error's message, if there is no value.
  T& value() & { return checked(*this); }
  const T& value() const& { return checked(*this); }
  T value() && { return std::move(checked(*this)); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  template <typename Self>
  static auto& checked(Self& self) {
    if (!self.value_) {
      detail::throw_missing_value(self.error_);
    }
    return *self.value_;
  }

  std::optional<T> value_;
  Error error_;
};

}  // namespace msgr
