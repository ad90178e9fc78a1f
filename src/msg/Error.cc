#include "msg/Error.h"

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace msgr {
namespace {

Errc kind_of_errno(int number) {
  switch (number) {
    case EADDRINUSE:
      return Errc::address_in_use;
    case EADDRNOTAVAIL:
      return Errc::address_unavailable;
    case ECONNREFUSED:
      return Errc::refused;
    case ENETUNREACH:
    case ENETDOWN:
    case EHOSTUNREACH:
    case EHOSTDOWN:
      return Errc::unreachable;
    case ETIMEDOUT:
      return Errc::timed_out;
    case ECONNRESET:
    case ECONNABORTED:
    case ENOTCONN:
    case EPIPE:
      return Errc::connection_lost;
    case ENOMEM:
    case ENOBUFS:
    case EMFILE:
    case ENFILE:
      return Errc::no_resources;
    case EACCES:
    case EPERM:
      return Errc::permission_denied;
    case ENODEV:
      return Errc::no_device;
    case EAFNOSUPPORT:
    case EOPNOTSUPP:
      return Errc::not_supported;
    default:
      return Errc::io_error;
  }
}

}  // namespace

std::string_view to_string(Errc code) {
  switch (code) {
    case Errc::ok:
      return "ok";
    case Errc::invalid_argument:
      return "invalid_argument";
    case Errc::wrong_state:
      return "wrong_state";
    case Errc::not_supported:
      return "not_supported";
    case Errc::forked:
      return "forked";
    case Errc::address_in_use:
      return "address_in_use";
    case Errc::address_unavailable:
      return "address_unavailable";
    case Errc::no_device:
      return "no_device";
    case Errc::device_failed:
      return "device_failed";
    case Errc::no_resources:
      return "no_resources";
    case Errc::refused:
      return "refused";
    case Errc::unreachable:
      return "unreachable";
    case Errc::timed_out:
      return "timed_out";
    case Errc::end_of_stream:
      return "end_of_stream";
    case Errc::connection_lost:
      return "connection_lost";
    case Errc::closed:
      return "closed";
    case Errc::replaced:
      return "replaced";
    case Errc::peer_restarted:
      return "peer_restarted";
    case Errc::wrong_peer:
      return "wrong_peer";
    case Errc::stack_mismatch:
      return "stack_mismatch";
    case Errc::missing_features:
      return "missing_features";
    case Errc::protocol_error:
      return "protocol_error";
    case Errc::corrupt:
      return "corrupt";
    case Errc::malformed:
      return "malformed";
    case Errc::permission_denied:
      return "permission_denied";
    case Errc::too_large:
      return "too_large";
    case Errc::over_limit:
      return "over_limit";
    case Errc::queue_full:
      return "queue_full";
    case Errc::stale_key:
      return "stale_key";
    case Errc::io_error:
      return "io_error";
  }
  return "unknown";
}

Error Error::from_errno(int number, std::string_view action) {
  return {kind_of_errno(number),
          std::string(action) + ": " + std::generic_category().message(number)};
}

void Error::check() const {
  if (*this) {
    throw std::runtime_error(message_);
  }
}

void detail::throw_missing_value(const Error& error) { throw std::runtime_error(error.message()); }

}  // namespace msgr
