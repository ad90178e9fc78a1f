#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "msg/Export.h"

namespace msgr {

/// The kind of a failure. Later releases may add kinds, so give a switch a default. Calls and
/// streams send these numbers to their peers, so a new kind goes at the end.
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
  cancelled,            ///< A call or a stream was given up.
  no_such_method,       ///< The peer has no handler for a call or a stream.
  unanswered,           ///< The handler dropped its Responder.
  application,          ///< The application's own, or a kind that only a newer peer knows.
  peer_left,            ///< The peer has shut down in good order, with Messenger::drain().
  unknown_host,         ///< A host name could not be resolved.
  no_ticket,            ///< No monitor gave a cephx ticket, or the peer did not take it.
};

MSGR_API std::string_view to_string(Errc code);

/// An expected failure: a code for programs, and a sentence that names the cause and the remedy. It
/// converts to true if something went wrong: `if (Error error = messenger->start()) ...`.
class [[nodiscard]] MSGR_API Error {
 public:
  /// Whether the handler of a failed call ran. Every other Error says `maybe`.
  enum class Ran {
    maybe,
    no,   ///< It has not run and never will, so the request is safe to send again.
    yes,  ///< The handler itself reported the failure, or its reply could not be used.
  };

  Error() = default;
  Error(Errc code, std::string message, Ran ran = Ran::maybe)
      : code_(code), ran_(ran), message_(std::move(message)) {}

  /// The error for an `errno` value. Its message is `action`, a colon, and the system's own text.
  static Error from_errno(int number, std::string_view action);

  explicit operator bool() const { return code_ != Errc::ok; }
  Errc code() const { return code_; }
  const std::string& message() const { return message_; }
  Ran ran() const { return ran_; }

  /// For programs that prefer exceptions: throws ErrorException if something went wrong.
  void check() const;

 private:
  Errc code_ = Errc::ok;
  Ran ran_ = Ran::maybe;
  std::string message_;
};

/// An Error as an exception. what() is its message.
class MSGR_API ErrorException : public std::runtime_error {
 public:
  explicit ErrorException(const Error& error)
      : std::runtime_error(error.message()), code_(error.code()), ran_(error.ran()) {}

  Errc code() const { return code_; }
  Error error() const { return {code_, what(), ran_}; }

 private:
  Errc code_;
  Error::Ran ran_;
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

  /// The accessors throw ErrorException if there is no value.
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
