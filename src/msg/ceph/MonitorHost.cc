#include "msg/ceph/MonitorHost.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "msg/Address.h"
#include "msg/Log.h"

namespace msgr {

std::vector<std::string> split_mon_host(std::string_view text) {
  std::vector<std::string> monitors(1);
  int depth = 0;
  for (const char letter : text) {
    const bool blank = std::isspace(static_cast<unsigned char>(letter)) != 0;
    const bool separator = depth == 0 && (blank || letter == ',' || letter == ';');
    if (separator || (depth == 0 && letter == '[' && monitors.back().ends_with(']'))) {
      monitors.emplace_back();
    }
    if (!separator) {
      monitors.back() += letter;
    }
    depth += letter == '[' ? 1 : letter == ']' && depth > 0 ? -1 : 0;
  }
  std::erase(monitors, "");
  return monitors;
}

namespace {

constexpr uint16_t kMsgr2Port = 3300;
constexpr uint16_t kMsgr1Port = 6789;

struct MonitorAddress {
  std::string for_msgr2;
  bool guessed = false;
};

/// `[v1:|v2:]HOST[:PORT][/NONCE]`
Result<MonitorAddress> read_monitor_address(std::string_view text) {
  const Result<HostAddress> host = HostAddress::parse(text);
  if (!host || host->address.kind == Address::Kind::none) {
    return Error(Errc::invalid_argument,
                 fmt::format("mon_host has '{}', which is not an address; write HOST or HOST:PORT, "
                             "with an IPv6 address in brackets",
                             printable(text)));
  }
  const auto& [name, address] = *host;
  const uint16_t given = address.socket.port();
  const bool msgr1 =
      address.kind == Address::Kind::v1 || (given == kMsgr1Port && !text.starts_with("v2:"));
  const uint16_t port = msgr1 || given == 0 ? kMsgr2Port : given;
  return MonitorAddress{name.empty() ? Address{address.socket.with_port(port)}.to_string()
                                     : fmt::format("{}:{}", name, port),
                        msgr1};
}

}  // namespace

Result<std::vector<std::string>> monitors_to_dial(std::string_view mon_host) {
  std::vector<std::string> targets;
  for (const std::string& monitor : split_mon_host(mon_host)) {
    const bool is_list =
        monitor.starts_with('[') && monitor.ends_with(']') && !Address::parse(monitor);
    std::vector<MonitorAddress> addresses;
    for (const std::string& text :
         is_list ? split_mon_host(monitor.substr(1, monitor.size() - 2)) : std::vector{monitor}) {
      Result<MonitorAddress> address = read_monitor_address(text);
      if (!address) {
        return address.error();
      }
      addresses.push_back(*std::move(address));
    }
    const bool only_msgr1 = std::ranges::all_of(addresses, &MonitorAddress::guessed);
    for (MonitorAddress& address : addresses) {
      if (only_msgr1 || !address.guessed) {
        targets.push_back(std::move(address.for_msgr2));
      }
    }
  }
  if (targets.empty()) {
    return Error(Errc::invalid_argument, "mon_host names no monitor");
  }
  return targets;
}

}  // namespace msgr
