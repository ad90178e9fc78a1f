#include "msg/async/address/BindPlan.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>

#include "msg/async/address/Interfaces.h"
#include "msg/config/Values.h"
#include "msg/internal/AddressScope.h"

namespace msgr {
namespace {

using SocketAddresses = std::vector<SocketAddress>;

std::optional<SocketAddress> first_of_family(const SocketAddresses& addresses, int family) {
  const auto found = std::ranges::find(addresses, family, &SocketAddress::family);
  return found == addresses.end() ? std::nullopt : std::optional(*found);
}

class BindPlanner {
 public:
  BindPlanner(Network network, const Config& config, const Logger& log)
      : config_(config), log_(log) {
    if (network == Network::cluster_network) {
      public_option_ = "cluster_addr";
      network_option_ = has_value("cluster_network") ? "cluster_network" : network_option_;
    } else {
      public_option_ = has_value("public_addrv") ? "public_addrv" : public_option_;
      bind_addresses_ = read_addresses("public_bind_addr");
    }
    public_addresses_ = read_addresses(public_option_);
  }

  bool has_work() const {
    return !public_addresses_.empty() || !bind_addresses_.empty() || has_value(network_option_);
  }

  BindPlan plan(const AddressList& given, SocketAddresses interfaces) {
    interfaces_ = std::move(interfaces);
    if (public_addresses_.empty() && bind_addresses_.empty()) {
      bind_addresses_ = find_in_networks();
      bind_option_ = network_option_;
    }
    BindPlan plan;
    for (const Address& address : given) {
      add(address, plan);
    }
    if (plan.listen_if_busy == plan.listen) {
      plan.listen_if_busy.clear();
      plan.publish_if_busy.clear();
    }
    for (const auto& [option, addresses] :
         {std::pair(public_option_, &public_addresses_), {bind_option_, &bind_addresses_}}) {
      if (!addresses->empty() && !used_family_) {
        warn(option,
             fmt::format("is not used, as {} is of the other IP version", to_string(given)));
      }
    }
    return plan;
  }

 private:
  /// Ceph prints an address that is not set as a dash.
  bool has_value(std::string_view option) const {
    const std::string value = config_.get(option);
    return !value.empty() && value != "-" && value != "[]";
  }

  void warn(std::string_view option, std::string_view problem) const {
    log_.write(LogLevel::warning, fmt::format("{}: {} = {} {}", config_.source(option), option,
                                              config_.get(option), problem));
  }

  /// The nonce is the program's to choose, and a msgr1 port is not ours.
  SocketAddresses read_addresses(std::string_view option) const {
    if (!has_value(option)) {
      return {};
    }
    Result<AddressList> parsed = parse_address_list(config_.get(option));
    if (!parsed) {
      warn(option, "is not used: " + parsed.error().message());
      return {};
    }
    const auto is_v1 = [](const Address& address) { return address.kind == Address::Kind::v1; };
    if (!std::ranges::all_of(*parsed, is_v1)) {
      std::erase_if(*parsed, is_v1);
    }
    SocketAddresses sockets;
    for (const Address& address : *parsed) {
      sockets.push_back(unmapped(is_v1(address) ? address.socket.with_port(0) : address.socket));
    }
    return sockets;
  }

  /// This host's addresses in the networks, in the order of those.
  SocketAddresses find_in_networks() const {
    SocketAddresses found;
    bool readable = false;
    for (const std::string& word : list_words(config_.get(network_option_))) {
      const std::optional<Subnet> subnet = Subnet::parse(word);
      if (!subnet) {
        warn(network_option_,
             fmt::format("has '{}', which is not a network such as 192.0.2.0/24", word));
        continue;
      }
      readable = true;
      std::ranges::copy_if(interfaces_, std::back_inserter(found),
                           [&](const SocketAddress& own) { return subnet->contains(own); });
    }
    if (readable && found.empty()) {
      warn(network_option_, "matches no interface of this host, and is not used");
    }
    return found;
  }

  void add(const Address& given, BindPlan& plan) {
    const auto at = [&](const SocketAddress& socket) {
      return Address{socket, given.nonce, given.kind};
    };
    const auto inside = first_of_family(bind_addresses_, given.socket.family());
    auto outside = first_of_family(public_addresses_, given.socket.family());
    if (inside && !outside && !public_addresses_.empty()) {
      outside = public_addresses_.front();  // A proxy may change the family.
    }
    used_family_ |= inside || outside || !given.socket.is_wildcard();

    if (!given.socket.is_wildcard() && !(inside && same_ip(*inside, given.socket))) {
      if (outside && *outside != given.socket && *outside != given.socket.with_port(0)) {
        warn(public_option_, fmt::format("is answered but not published, as the program binds {}; "
                                         "bind a wildcard to publish it",
                                         given.socket.to_string()));
      }
      plan.listen.push_back(given);
      plan.publish.push_back(given);
      plan.listen_if_busy.push_back(given);
      plan.publish_if_busy.push_back(given);
      plan.aliases.push_back(outside ? at(*outside) : given);
      return;
    }

    SocketAddress listen = given.socket;
    if (const auto wanted = inside ? inside : outside;
        wanted && belongs_to_host(*wanted, interfaces_)) {
      listen = *wanted;
    } else if (inside) {
      warn(bind_option_, "is no address of this host, and is not used");
      listen = listen.with_port(inside->port());
    } else if (outside) {
      warn(public_option_, "is no address of this host, so it is taken for a forwarded one");
      listen = listen.with_port(outside->port());
    }
    listen = given.socket.port() != 0 ? listen.with_port(given.socket.port()) : listen;

    // Unless a port is forwarded, the one to publish is the one that is listened on.
    const bool direct = outside && belongs_to_host(*outside, interfaces_) &&
                        (!inside || inside->port() == outside->port());
    if (direct && outside->port() != 0 && outside->port() != listen.port()) {
      warn(public_option_,
           fmt::format("is published with the port {}, which the program binds", listen.port()));
      outside = outside->with_port(0);
    }
    const SocketAddress publish = outside.value_or(listen);
    plan.listen.push_back(at(listen));
    plan.publish.push_back(at(publish));

    // Nothing is forwarded to a port that was picked freely.
    const SocketAddress spare = listen.with_port(given.socket.port());
    plan.listen_if_busy.push_back(at(spare));
    plan.publish_if_busy.push_back(at(spare == listen ? publish
                                      : direct        ? publish.with_port(0)
                                                      : spare));
    plan.aliases.push_back(at(given.socket.with_port(0)));
  }

  const Config& config_;
  const Logger& log_;
  std::string_view public_option_ = "public_addr";
  std::string_view bind_option_ = "public_bind_addr";
  std::string_view network_option_ = "public_network";
  SocketAddresses public_addresses_;
  SocketAddresses bind_addresses_;
  SocketAddresses interfaces_;
  bool used_family_ = false;
};

}  // namespace

BindPlan plan_bind(const BindOptions& given, Network network, const Config& config,
                   const Logger& log, const ListInterfaces& interfaces) {
  if (given.public_addresses.empty()) {
    if (BindPlanner planner(network, config, log); planner.has_work()) {
      return planner.plan(given.addresses, interfaces());
    }
  }
  return {given.addresses, given.public_addresses};
}

}  // namespace msgr
