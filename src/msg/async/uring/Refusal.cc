#include "msg/async/uring/Refusal.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <cerrno>
#include <fstream>

#include "msg/os/SystemError.h"

namespace msgr::uring {
namespace {

/// 0 too on a kernel that lacks the sysctl.
int disabling_sysctl() {
  int value = 0;
  std::ifstream("/proc/sys/kernel/io_uring_disabled") >> value;
  return value;
}

std::string kernel_release() {
  utsname names{};
  uname(&names);
  return names.release;
}

std::string cause_of_denial(std::string_view call) {
  const int sysctl = call == "io_uring_setup" ? disabling_sysctl() : 0;
  if (sysctl == 1) {
    return "the sysctl kernel.io_uring_disabled is 1; join the group that kernel.io_uring_group "
           "names, set the sysctl to 0";
  }
  if (sysctl != 0) {
    return fmt::format("the sysctl kernel.io_uring_disabled is {}; set it to 0", sysctl);
  }
  return fmt::format(
      "a seccomp filter or a security module forbids {}, as containers do by default; allow "
      "io_uring_setup, io_uring_enter and io_uring_register",
      call);
}

}  // namespace

Error explain_refusal(int number, std::string_view call) {
  const auto refusal = [](Errc code, const std::string& cause_and_remedy) {
    return Error(code, "cannot use io_uring: " + cause_and_remedy + ", or use async+posix");
  };
  switch (number) {
    case EPERM:
    case EACCES:
      return refusal(Errc::permission_denied, cause_of_denial(call));
    case ENOSYS:
      return refusal(Errc::not_supported,
                     fmt::format("the kernel lacks {}, or a container's seccomp filter hides it; "
                                 "allow it on a kernel that has CONFIG_IO_URING",
                                 call));
    case EINVAL:
      return refusal(
          Errc::not_supported,
          fmt::format("Linux {} is too old for what msgr asks of {}; use Linux 6.1 or later",
                      kernel_release(), call));
    case ENOMEM:
      return refusal(Errc::no_resources,
                     "there is no memory for its queues; raise the limit on locked memory "
                     "(ulimit -l, or LimitMEMLOCK in a systemd unit)");
    default:
      return explain_errno(number, fmt::format("cannot use io_uring: {}", call));
  }
}

}  // namespace msgr::uring
