#include "msg/async/address/Resolver.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>

#include "msg/os/QuietThread.h"

namespace msgr {
namespace {

/// So that a few names whose servers are silent hold up no others.
constexpr size_t kMostResolverThreads = 16;

Resolver::Answer ask_the_system(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int problem = getaddrinfo(name.c_str(), nullptr, &hints, &first); problem != 0) {
    const std::string cause =
        problem == EAI_SYSTEM ? std::generic_category().message(errno) : gai_strerror(problem);
    return {.error = {Errc::unknown_host, fmt::format("cannot find the host {}: {}", name, cause)},
            .name_is_gone = problem == EAI_NONAME || problem == EAI_NODATA};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  Resolver::Answer answer;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const SocketAddress address = SocketAddress::from_native(entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(answer.addresses, address) == 0) {
      answer.addresses.push_back(address);
    }
  }
  return answer;
}

}  // namespace

void Resolver::look_up(const std::string& name, Listener listener) {
  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = listeners_.try_emplace(name);
  entry->second.push_back(std::move(listener));
  if (!is_new) {
    return;
  }
  waiting_.push_back(name);
  if (threads_ == kMostResolverThreads) {
    return;
  }
  Result<std::thread> thread =
      start_quiet_thread("msgr-resolver", [self = shared_from_this()] { self->work(); });
  if (thread) {
    ++threads_;
    thread->detach();
  } else if (threads_ == 0) {
    waiting_.pop_back();
    answer(lock, name, {.error = thread.error()});
  }
}

void Resolver::work() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const std::string name = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    const Answer found = ask_the_system(name);
    lock.lock();
    answer(lock, name, found);
  }
  --threads_;
}

void Resolver::answer(std::unique_lock<std::mutex>& lock, const std::string& name,
                      const Answer& answer) {
  std::vector<Listener> listeners = std::move(listeners_.extract(name).mapped());
  lock.unlock();
  for (Listener& listener : listeners) {
    std::exchange(listener, {})(answer);
  }
  lock.lock();
}

}  // namespace msgr
