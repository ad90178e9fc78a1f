#include "msg/Error.h"

#include <array>

namespace msgr {

std::string_view to_string(Errc code) {
  // In the order of Errc, which a unit test checks.
  static constexpr auto kNames = std::to_array<std::string_view>({
      "ok",
      "invalid_argument",
      "wrong_state",
      "not_supported",
      "forked",
      "address_in_use",
      "address_unavailable",
      "no_device",
      "device_failed",
      "no_resources",
      "refused",
      "unreachable",
      "timed_out",
      "end_of_stream",
      "connection_lost",
      "closed",
      "replaced",
      "peer_restarted",
      "wrong_peer",
      "stack_mismatch",
      "missing_features",
      "protocol_error",
      "corrupt",
      "malformed",
      "permission_denied",
      "too_large",
      "over_limit",
      "queue_full",
      "stale_key",
      "io_error",
      "cancelled",
      "no_such_method",
      "unanswered",
      "application",
      "peer_left",
      "unknown_host",
      "no_ticket",
  });
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "unknown";
}

void Error::check() const {
  if (*this) {
    throw ErrorException(*this);
  }
}

void detail::throw_missing_value(const Error& error) { throw ErrorException(error); }

}  // namespace msgr
