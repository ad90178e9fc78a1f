#include "msg/async/rdma/device/Netlink.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <netlink/route/link.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "msg/os/SystemError.h"

namespace msgr::rdma {
namespace {

using NetlinkSocket = std::unique_ptr<nl_sock, void (*)(nl_sock*)>;
using NetlinkMessage = std::unique_ptr<nl_msg, void (*)(nl_msg*)>;
using ReplyVisitor = std::function<void(nlmsghdr*)>;

std::vector<uint8_t> link_address_bytes(const nl_addr* address) {
  if (address == nullptr) {
    return {};
  }
  const auto* first = static_cast<const uint8_t*>(nl_addr_get_binary_addr(address));
  return {first, first + nl_addr_get_len(address)};
}

// A veth or a tunnel has a link too, but its packets do not leave through that link as they are.
unsigned lower_interface(rtnl_link* link) {
  const char* type = rtnl_link_get_type(link);
  const std::string_view kind = type != nullptr ? type : "";
  int32_t other_namespace = 0;
  const bool stacked = kind == "vlan" || kind == "macvlan" || kind == "ipvlan";
  return stacked && rtnl_link_get_link_netnsid(link, &other_namespace) != 0
             ? rtnl_link_get_link(link)
             : 0;
}

Error add_links(Interfaces& interfaces) {
  const NetlinkSocket socket(nl_socket_alloc(), nl_socket_free);
  nl_cache* cache = nullptr;
  int status = socket ? nl_connect(socket.get(), NETLINK_ROUTE) : -NLE_NOMEM;
  if (status == 0) {
    status = rtnl_link_alloc_cache(socket.get(), AF_UNSPEC, &cache);
  }
  if (status != 0) {
    return {Errc::io_error,
            fmt::format("cannot list the network interfaces: {}", nl_geterror(status))};
  }
  const std::unique_ptr<nl_cache, void (*)(nl_cache*)> owner(cache, nl_cache_free);
  for (nl_object* item = nl_cache_get_first(cache); item != nullptr;
       item = nl_cache_get_next(item)) {
    auto* link = reinterpret_cast<rtnl_link*>(item);
    interfaces.all.push_back({.index = static_cast<unsigned>(rtnl_link_get_ifindex(link)),
                              .name = rtnl_link_get_name(link),
                              .lower = lower_interface(link),
                              .master = static_cast<unsigned>(rtnl_link_get_master(link)),
                              .link_address = link_address_bytes(rtnl_link_get_addr(link)),
                              .broadcast = link_address_bytes(rtnl_link_get_broadcast(link))});
  }
  return {};
}

Error add_addresses(Interfaces& interfaces) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return explain_errno(errno, "cannot list this host's IP addresses");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    const std::string_view label = entry->ifa_name;
    const auto holder =
        std::ranges::find(interfaces.all, label.substr(0, label.find(':')), &Interface::name);
    if ((family == AF_INET || family == AF_INET6) && holder != interfaces.all.end()) {
      holder->ips.push_back(to_gid(SocketAddress::from_native(
          entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6))));
    }
  }
  return {};
}

NetlinkMessage device_request(rdma_nldev_command command, int flags) {
  return {nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), flags), nlmsg_free};
}

// The kernel answers within the call that sends, so nothing waits here.
bool ask_kernel(nl_sock* socket, nl_msg* request, ReplyVisitor visit) {
  const auto on_reply = [](nl_msg* reply, void* visitor) -> int {
    (*static_cast<ReplyVisitor*>(visitor))(nlmsg_hdr(reply));
    return NL_OK;
  };
  return request != nullptr &&
         nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, on_reply, &visit) == 0 &&
         nl_send_auto(socket, request) >= 0 && nl_recvmsgs_default(socket) == 0;
}

std::optional<unsigned> number_in(nlmsghdr* reply, rdma_nldev_attr name) {
  const nlattr* attribute = nlmsg_find_attr(reply, 0, name);
  return attribute != nullptr ? std::optional(nla_get_u32(attribute)) : std::nullopt;
}

}  // namespace

Result<Interfaces> read_interfaces() {
  Interfaces interfaces;
  if (Error error = add_links(interfaces)) {
    return error;
  }
  if (Error error = add_addresses(interfaces)) {
    return error;
  }
  return interfaces;
}

std::optional<unsigned> read_port_interface(const std::string& device, unsigned port) {
  const NetlinkSocket socket(nl_socket_alloc(), nl_socket_free);
  if (!socket || nl_connect(socket.get(), NETLINK_RDMA) != 0) {
    return std::nullopt;
  }
  nl_socket_disable_auto_ack(socket.get());

  std::optional<unsigned> device_index;
  ask_kernel(socket.get(), device_request(RDMA_NLDEV_CMD_GET, NLM_F_DUMP).get(),
             [&](nlmsghdr* reply) {
               const nlattr* name = nlmsg_find_attr(reply, 0, RDMA_NLDEV_ATTR_DEV_NAME);
               if (name != nullptr && nla_strcmp(name, device.c_str()) == 0) {
                 device_index = number_in(reply, RDMA_NLDEV_ATTR_DEV_INDEX);
               }
             });

  std::optional<unsigned> interface;
  const NetlinkMessage request = device_request(RDMA_NLDEV_CMD_PORT_GET, 0);
  if (device_index && request &&
      nla_put_u32(request.get(), RDMA_NLDEV_ATTR_DEV_INDEX, *device_index) == 0 &&
      nla_put_u32(request.get(), RDMA_NLDEV_ATTR_PORT_INDEX, port) == 0) {
    ask_kernel(socket.get(), request.get(), [&](nlmsghdr* reply) {
      interface = number_in(reply, RDMA_NLDEV_ATTR_NDEV_INDEX).value_or(0);
    });
  }
  return interface;
}

}  // namespace msgr::rdma
