#include "msg/os/SystemError.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace msgr {
namespace {

struct ErrnoMeaning {
  int number;
  Errc code;
  std::string_view remedy{};
};

constexpr auto kErrnoMeanings = std::to_array<ErrnoMeaning>({
    {EADDRINUSE, Errc::address_in_use,
     "; stop the process that has the port (ss -ltnp shows it), or choose another"},
    {EADDRNOTAVAIL, Errc::address_unavailable,
     "; use an address of this host (ip address lists them)"},
    {ECONNREFUSED, Errc::refused, "; check that the daemon is running and listens on that address"},
    {ENETUNREACH, Errc::unreachable, "; check the address, the routes and any firewall"},
    {EHOSTUNREACH, Errc::unreachable, "; check the address, the routes and any firewall"},
    {ENETDOWN, Errc::unreachable},
    {EHOSTDOWN, Errc::unreachable},
    {ETIMEDOUT, Errc::timed_out},
    {ECONNRESET, Errc::connection_lost},
    {ECONNABORTED, Errc::connection_lost},
    {ENOTCONN, Errc::connection_lost},
    {EPIPE, Errc::connection_lost},
    {ENOMEM, Errc::no_resources},
    {ENOBUFS, Errc::no_resources},
    {EMFILE, Errc::no_resources,
     "; raise the limit on open files (ulimit -n, or LimitNOFILE in a systemd unit)"},
    {ENFILE, Errc::no_resources, "; raise the sysctl fs.file-max"},
    {EACCES, Errc::permission_denied},
    {EPERM, Errc::permission_denied},
    {ENODEV, Errc::no_device},
    {EAFNOSUPPORT, Errc::not_supported,
     "; enable that IP version on this host, or use an address of the other"},
    {EOPNOTSUPP, Errc::not_supported},
});

ErrnoMeaning meaning_of_errno(int number) {
  const auto* found = std::ranges::find(kErrnoMeanings, number, &ErrnoMeaning::number);
  return found != kErrnoMeanings.end() ? *found : ErrnoMeaning{number, Errc::io_error};
}

}  // namespace

Error Error::from_errno(int number, std::string_view action) {
  return {meaning_of_errno(number).code,
          std::string(action) + ": " + std::generic_category().message(number)};
}

Error explain_errno(int number, std::string_view action) {
  const Error plain = Error::from_errno(number, action);
  return {plain.code(), plain.message() + std::string(meaning_of_errno(number).remedy)};
}

}  // namespace msgr
