#include "msg/os/SystemError.h"

#include <cerrno>

namespace msgr {
namespace {

std::string_view remedy_for_errno(int number) {
  switch (number) {
    case EMFILE:
      return "; raise the limit on open files (ulimit -n, or LimitNOFILE in a systemd unit)";
    case ENFILE:
      return "; raise the sysctl fs.file-max";
    case EADDRINUSE:
      return "; stop the process that has the port (ss -ltnp shows it), or choose another";
    case EADDRNOTAVAIL:
      return "; use an address of this host (ip address lists them)";
    case EAFNOSUPPORT:
      return "; enable that IP version on this host, or use an address of the other";
    case ECONNREFUSED:
      return "; check that the daemon is running and listens on that address";
    case ENETUNREACH:
    case EHOSTUNREACH:
      return "; check the address, the routes and any firewall";
    default:
      return "";
  }
}

}  // namespace

Error explain_errno(int number, std::string_view action) {
  const Error plain = Error::from_errno(number, action);
  return {plain.code(), plain.message() + std::string(remedy_for_errno(number))};
}

}  // namespace msgr
