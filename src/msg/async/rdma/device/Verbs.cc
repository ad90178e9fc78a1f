#include "msg/async/rdma/device/Verbs.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "msg/os/SystemError.h"

namespace msgr::rdma {
namespace {

constexpr std::string_view kLookAtDevice = "see `msgr devices` and the kernel's log";

// `verb` may have words around it.
bool is_charged_to_cgroup(std::string_view verb) {
  return std::ranges::any_of(std::array{"ibv_open_device", "ibv_alloc_", "ibv_create_", "ibv_reg_"},
                             [&](const char* name) { return verb.find(name) != verb.npos; });
}

}  // namespace

Error verbs_error(int number, std::string_view verb, std::string_view device) {
  const std::string action = fmt::format("{} failed on {}", verb, device);
  // bnxt_re returns negative values from posting, and may fail without setting errno.
  number = std::abs(number);
  if (number == 0) {
    return {Errc::device_failed,
            fmt::format("{}, and its driver gave no reason; {}", action, kLookAtDevice)};
  }
  if (number == EAGAIN && is_charged_to_cgroup(verb)) {
    return {Errc::no_resources,
            fmt::format("{}: the limit of this process's RDMA cgroup is reached; raise {} in "
                        "rdma.max of that cgroup or of one above it",
                        action, verb == "ibv_open_device" ? "hca_handle" : "hca_object")};
  }
  Error error = explain_errno(number, action);
  if (number == ENOMEM) {
    return {Errc::no_resources, fmt::format("{}; {}", error.message(), kRaiseLockedMemory)};
  }
  if (error.code() == Errc::no_resources) {
    return error;
  }
  if (verb == "ibv_open_device" && (number == EACCES || number == EPERM || number == ENOENT)) {
    return {Errc::device_failed,
            error.message() +
                "; check that this user, or this container, may open /dev/infiniband/uverbs*"};
  }
  return {Errc::device_failed, fmt::format("{}; {}", error.message(), kLookAtDevice)};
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
