#include "msg/async/rdma/device/Verbs.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <utility>

#include "msg/os/SystemError.h"

namespace msgr::rdma {

Error verbs_error(int number, std::string_view verb, std::string_view device) {
  Error error = explain_errno(number, fmt::format("{} failed on {}", verb, device));
  if (number == ENOMEM) {
    return {Errc::no_resources, fmt::format("{}; {}", error.message(), kRaiseLockedMemory)};
  }
  if (error.code() == Errc::no_resources) {
    return error;
  }
  return {Errc::device_failed, error.message() + "; see `msgr devices` and the kernel's log"};
}

Error make_nonblocking(int descriptor) {
  const int flags = fcntl(descriptor, F_GETFL);
  if (flags < 0 || fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) != 0) {
    return explain_errno(errno, "cannot make an RDMA event descriptor non-blocking");
  }
  return {};
}

Error watch_events(Worker& worker, int descriptor, Task on_readable,
                   std::unique_ptr<Watch>& watch) {
  Result<std::unique_ptr<Watch>> made = worker.watch(descriptor, std::move(on_readable), {});
  if (!made) {
    return made.error();
  }
  watch = *std::move(made);
  watch->want_readable();
  return make_nonblocking(descriptor);
}

}  // namespace msgr::rdma
