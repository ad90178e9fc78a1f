#include "tools/common/Wakeup.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

namespace msgr::tool {
namespace {

int divert_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

}  // namespace

Wakeup::Wakeup()
    : signals_(divert_stop_signals()), wake_ups_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (signals_ < 0 || wake_ups_ < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot wait for signals");
  }
}

Wakeup::~Wakeup() {
  close(signals_);
  close(wake_ups_);
}

void Wakeup::wake() const { eventfd_write(wake_ups_, 1); }

bool Wakeup::sleep(std::optional<Duration> longest) const {
  using std::chrono::milliseconds;
  std::array<pollfd, 2> events = {{{signals_, POLLIN, 0}, {wake_ups_, POLLIN, 0}}};
  poll(events.data(), events.size(),
       longest ? static_cast<int>(std::chrono::ceil<milliseconds>(*longest).count()) : -1);
  eventfd_t ignored = 0;
  eventfd_read(wake_ups_, &ignored);
  // The signal is left pending, so every later call sees it too.
  return events[0].revents == 0;
}

}  // namespace msgr::tool
