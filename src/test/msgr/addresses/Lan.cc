#include "test/msgr/addresses/Lan.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

int checked_call(int result, const char* action) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), action);
  }
  return result;
}

int open_own_namespace() {
  return checked_call(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open");
}

/// A user's PATH may lack the folders of administrators' programs.
Finished run_ip(const Words& arguments) {
  return run(Words{"sh", "-c", R"(PATH=$PATH:/usr/sbin:/sbin exec ip "$@")", "ip"} + arguments);
}

}  // namespace

Lan::Lan(int hosts) : home_(open_own_namespace()) {
  for (int i = 0; i <= hosts; ++i) {
    checked_call(unshare(CLONE_NEWNET), "run this under unshare --map-root-user --net");
    namespaces_.push_back(open_own_namespace());
  }
  enter(0);
  std::string wiring = "link add name switch up type bridge mcast_snooping 0\n";
  for (int host = 1; host <= hosts; ++host) {
    wiring += fmt::format(
        "link add name port{0} index {0}00 up master switch type veth "
        "peer name eth0 index {0}1 netns /proc/{1}/fd/{2}\n",
        host, getpid(), namespaces_.at(host));
  }
  ip(wiring);
  for (int host = 1; host <= hosts; ++host) {
    enter(host);
    ip(fmt::format(
        "link set lo up\n link set eth0 addrgenmode none\n link set eth0 up\n"
        "address add 192.0.2.{0}/24 dev eth0\n address add 2001:db8::{0}/64 dev eth0 nodad\n"
        "address add fe80::{0}/64 dev eth0 nodad\n",
        host));
  }
}

Lan::~Lan() {
  setns(home_, CLONE_NEWNET);
  close(home_);
  for (const int descriptor : namespaces_) {
    close(descriptor);
  }
}

void Lan::enter(int host) const {
  checked_call(setns(namespaces_.at(host), CLONE_NEWNET), "setns");
}

void Lan::ip(const std::string& lines) {
  const TempFolder folder;
  if (const Finished done = run_ip({"-batch", folder.write("lines", lines)}); done.status != 0) {
    throw std::runtime_error("ip failed: " + done.err);
  }
}

}  // namespace msgr::test
