#include "msg/async/address/BindRetry.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "msg/async/address/Interfaces.h"
#include "msg/config/Values.h"
#include "msg/internal/AddressScope.h"

namespace msgr {
namespace {

/// The options are text, so that a file with a bad value for them still opens.
template <typename Read>
auto read_or_default(const Config& config, const Logger& log, std::string_view option, Read read) {
  if (const auto value = read(config.get(option))) {
    return *value;
  }
  const std::string_view fallback = Config::find_option(option)->default_value;
  log.write(LogLevel::warning,
            fmt::format("{}: {} cannot be '{}', so it is taken as {}", config.source(option),
                        option, config.get(option), fallback));
  return *read(fallback);
}

/// The kernel lists an IPv6 address while it checks for duplicates, but lets nobody bind it.
bool waits_for_tentative_address(const BindPlan& plan) {
  const std::vector<SocketAddress> own = interface_addresses();
  const auto is_listed = [&](const Address& address) {
    return belongs_to_host(address.socket, own);
  };
  const auto may_be_tentative = [](const Address& address) {
    return address.socket.family() == AF_INET6 &&
           scope_of(destination_of(address.socket)) != AddressScope::loopback;
  };
  return std::ranges::all_of(plan.listen, is_listed) &&
         std::ranges::any_of(plan.listen, may_be_tentative);
}

}  // namespace

BindRetry::BindRetry(const Config& config, const Logger& log)
    : log_(log),
      asked_for_(config.is_set("ms_bind_retry_count") || config.is_set("ms_bind_retry_delay")) {
  const uint64_t tries = read_or_default(config, log, "ms_bind_retry_count", read_integer);
  const Duration delay = read_or_default(config, log, "ms_bind_retry_delay", parse_duration);
  patience_ = delay * static_cast<double>(std::max<uint64_t>(tries, 1) - 1);
}

Error BindRetry::wait_after(const Error& failure, const BindPlan& plan) {
  // Far more often than the options ask, so that a daemon starts as soon as it can.
  constexpr std::chrono::milliseconds kPause{50};
  const bool unavailable = failure.code() == Errc::address_unavailable;
  const bool tentative = unavailable && waits_for_tentative_address(plan);
  const bool may_pass = unavailable || failure.code() == Errc::address_in_use;
  if (const bool worth_waiting = tentative || (asked_for_ && may_pass); !worth_waiting) {
    return failure;
  }
  Error cause = failure;
  if (tentative) {
    cause = {failure.code(),
             fmt::format("cannot listen on {}: the IPv6 address is still tentative, or another "
                         "host has it (ip address shows which)",
                         to_string(plan.listen))};
  }
  const auto now = std::chrono::steady_clock::now();
  if (now - first_failure_.value_or(now) >= patience_) {
    return cause;
  }
  if (!first_failure_) {
    first_failure_ = now;
    log_.write(LogLevel::warning,
               fmt::format("{}; trying again for {:g} s (ms_bind_retry_count, ms_bind_retry_delay)",
                           cause.message(), patience_.count()));
  }
  std::this_thread::sleep_for(kPause);
  return {};
}

}  // namespace msgr
