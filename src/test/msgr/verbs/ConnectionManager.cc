// Connecting through librdmacm, for queue pairs that the user has created itself.
#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "test/msgr/verbs/CmFabric.h"

namespace msgr::standin {
namespace {

using CmState = CmId::State;

// InfiniBand's messages have a fixed size, so private data arrives padded to these.
constexpr size_t kRequestDataBytes = 56;
constexpr size_t kReplyDataBytes = 196;

// The id behind a handle; null, with the call's error set, unless it is in one of these states.
CmId* open_id(Call& call, rdma_cm_id* handle, std::initializer_list<CmState> states) {
  if (!cm_fabric().ids.contains(handle)) {
    return call.refuse(Breach::bad_handle, "the id is null or has been destroyed");
  }
  auto* id = static_cast<CmId*>(handle);
  // The caller may not have read the event that tells of either of these.
  if (id->state == CmState::removed) {
    return call.fail(EIO);
  }
  if (std::ranges::find(states, id->state) == states.end()) {
    return id->state == CmState::closed ? call.fail(EINVAL)
                                        : call.refuse(Breach::wrong_state, "out of order");
  }
  return call.error() == 0 ? id : nullptr;
}

// Addresses

void store(const sockaddr& address, sockaddr_storage& to) {
  std::memcpy(&to, &address,
              address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

std::string host_of(const sockaddr_storage& address) {
  const void* bytes = &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  if (address.ss_family == AF_INET) {
    bytes = &reinterpret_cast<const sockaddr_in&>(address).sin_addr;
  }
  char text[INET6_ADDRSTRLEN] = "";
  inet_ntop(address.ss_family, bytes, text, sizeof text);
  return text;
}

bool is_wildcard(const sockaddr_storage& address) {
  const std::string host = host_of(address);
  return host == "0.0.0.0" || host == "::";
}

// Only a RoCE GID holds an address. Any other port stands for every address of the host.
std::optional<CmPlace> find_place(const sockaddr_storage& address) {
  need_devices();
  const ibv_gid wanted = parse_gid(host_of(address));
  std::optional<CmPlace> best;
  int best_rank = 0;
  for (const auto& card : fabric().devices) {
    for (uint32_t port = 1; card->present && card->port(port) != nullptr; ++port) {
      for (const Gid& gid : card->port(port)->gids) {
        const ibv_gid own = parse_gid(gid.address);
        int rank = 0;
        if (gid.type == IBV_GID_TYPE_IB) {
          rank = card->port(port)->state == IBV_PORT_ACTIVE ? 2 : 1;
        } else if (gid.routable && std::ranges::equal(own.raw, wanted.raw)) {
          rank = gid.type == IBV_GID_TYPE_ROCE_V2 ? 4 : 3;
        }
        if (rank > best_rank) {
          best_rank = rank;
          best = {card, static_cast<uint8_t>(port), static_cast<uint8_t>(gid.index), own};
        }
      }
    }
  }
  return best;
}

bool is_port_taken(const CmId& asking, in_port_t port) {
  return std::ranges::any_of(cm_fabric().ids, [&](const auto& entry) {
    return entry.first != &asking && entry.first->route.addr.src_sin.sin_port == port;
  });
}

void bind_id(Call& call, CmId& id, const sockaddr& address) {
  store(address, id.route.addr.src_storage);
  in_port_t& port = id.route.addr.src_sin.sin_port;  // It lies at one offset in both families.
  if (port != 0 && is_port_taken(id, port)) {
    call.fail(EADDRINUSE);
    return;
  }
  for (uint32_t next = cm_fabric().ids_made; port == 0 || is_port_taken(id, port); ++next) {
    port = htons(32768 + next % 32768);
  }
  if (const std::optional<CmPlace> place = find_place(id.route.addr.src_storage);
      is_wildcard(id.route.addr.src_storage)) {
    id.state = CmState::bound;
  } else if (place) {
    place_cm_id(id, *place);
    id.state = CmState::bound;
  } else {
    call.fail(ENODEV);
  }
}

CmId* find_listener(const rdma_addr& addresses) {
  for (const auto& [handle, id] : cm_fabric().ids) {
    const rdma_addr& own = id->route.addr;
    if (id->state == CmState::listening && own.src_sin.sin_port == addresses.dst_sin.sin_port &&
        (is_wildcard(own.src_storage) ||
         host_of(own.src_storage) == host_of(addresses.dst_storage))) {
      return id.get();
    }
  }
  return nullptr;
}

// The exchange

// Checks and keeps what rdma_connect or rdma_accept was given.
bool take_offer(Call& call, CmId& id, const rdma_conn_param* given, size_t max_data_bytes) {
  const Device& card = *id.place.card;
  const int max_initiated = card.spec.max_initiated_reads.value_or(card.spec.max_rd_atomic);
  if (given == nullptr || given->responder_resources > card.spec.max_rd_atomic ||
      given->initiator_depth > max_initiated ||
      (!id.is_iwarp() && given->private_data_len > max_data_bytes)) {
    call.refuse(Breach::bad_argument, "the parameters are missing or beyond the device's limits");
    return false;
  }
  id.offer = {*given, {}};
  if (given->private_data != nullptr) {
    id.offer.private_data.assign(static_cast<const char*>(given->private_data),
                                 given->private_data_len);
  }
  if (!id.is_iwarp()) {
    id.offer.private_data.resize(max_data_bytes);
    return true;
  }
  const auto found = card.qps.find(given->qp_num);
  if (found == card.qps.end() || has_cm_id(*found->second)) {
    call.refuse(Breach::bad_argument, "no such QP on the id's device, or another id has it");
  } else if (found->second->attr.qp_state > IBV_QPS_INIT) {
    call.fail(EINVAL);
  } else {
    id.qp_serial = found->second->serial;
  }
  return call.error() == 0;
}

// Tells `to` of its peer's offer.
CmEvent& pass_offer(CmId& to, rdma_cm_event_type type) {
  to.peer_place = to.peer->place;
  to.peer_offer = to.peer->offer;
  to.peer_first_packet = to.peer->first_packet;
  CmEvent& event = raise_cm_event(to, type);
  event.private_data = to.peer_offer.private_data;
  rdma_conn_param& seen = event.param.conn = to.peer_offer.numbers;
  std::swap(seen.initiator_depth, seen.responder_resources);
  seen.private_data = event.private_data.empty() ? nullptr : event.private_data.data();
  seen.private_data_len = event.private_data.size();
  return event;
}

void send_request(CmId& dialler) {
  constexpr int kInvalidServiceId = 8;
  CmId* listener = find_listener(dialler.route.addr);
  const auto waits_at_listener = [&](const auto& entry) {
    return entry.second->listen_id == listener && !entry.second->fetched;
  };
  dialler.state = CmState::closed;
  const Behaviour& behaviour = fabric().behaviour;
  const bool is_cut = !reaches(dialler.place, dialler.peer_place);
  if (behaviour.hold_connection_requests || (is_cut && behaviour.retry_for_ever)) {
    dialler.state = CmState::request_waiting;
  } else if (is_cut) {
    raise_cm_event(dialler, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  } else if (listener == nullptr ||
             std::ranges::count_if(cm_fabric().events, waits_at_listener) >= listener->backlog) {
    raise_cm_event(dialler, RDMA_CM_EVENT_REJECTED,
                   dialler.is_iwarp() ? -ECONNREFUSED : kInvalidServiceId);
  } else {
    CmId& request = make_cm_id(listener->channel, listener->context);
    place_cm_id(request, dialler.peer_place);
    request.route.addr.src_storage = dialler.route.addr.dst_storage;
    request.route.addr.dst_storage = dialler.route.addr.src_storage;
    request.traffic_class = dialler.traffic_class;
    request.listener = listener;
    request.state = CmState::requested;
    request.peer = &dialler;
    dialler.state = CmState::connecting;
    dialler.peer = &request;
    pass_offer(request, RDMA_CM_EVENT_CONNECT_REQUEST).listen_id = listener;
  }
}

bool peer_is_in_reach(const CmId& id) {
  return id.peer != nullptr && reaches(id.place, id.peer->place);
}

void accept_on_iwarp(Call& call, CmId& request) {
  Qp* dialling = peer_is_in_reach(request) ? qp_of(*request.peer) : nullptr;
  if (dialling == nullptr || dialling->attr.qp_state == IBV_QPS_ERR) {
    request.qp_serial = 0;
    hang_up(request);
    call.fail(ECONNRESET);
    return;
  }
  Qp& accepting = *qp_of(request);
  for (CmId* end : {&request, request.peer}) {
    ibv_qp_attr& attr = qp_of(*end)->attr;
    const rdma_conn_param& own = end->offer.numbers;
    attr.port_num = end->port_num;
    attr.max_dest_rd_atomic = own.responder_resources;
    attr.max_rd_atomic =
        std::min(own.initiator_depth, end->peer->offer.numbers.responder_resources);
    end->state = CmState::connected;
  }
  open_stream(*dialling, accepting);
  raise_cm_event(request, RDMA_CM_EVENT_ESTABLISHED);
  pass_offer(*request.peer, RDMA_CM_EVENT_ESTABLISHED);
}

// Attributes for ibv_modify_qp. Each returns the mask.

int receiving_attributes(const CmId& id, ibv_qp_attr& attr) {
  const PortSpec& far = id.peer_place.port_spec();
  attr.ah_attr.port_num = id.port_num;
  attr.ah_attr.dlid = far.lid;
  if (far.link_layer == IBV_LINK_LAYER_ETHERNET) {
    attr.ah_attr.is_global = 1;
    attr.ah_attr.grh = {id.peer_place.gid, 0, id.place.gid_index, 64, id.traffic_class};
  }
  attr.path_mtu = std::min(id.place.port_spec().mtu, far.mtu);
  attr.dest_qp_num = id.peer_offer.numbers.qp_num;
  attr.rq_psn = id.first_packet;
  attr.max_dest_rd_atomic = id.peer_offer.numbers.initiator_depth;
  return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

// The dialler chooses both ends' retry count, and each end chooses the other's RNR retries.
int sending_attributes(const CmId& id, ibv_qp_attr& attr) {
  const bool dialled = id.state == CmState::answered;
  attr.sq_psn = id.peer_first_packet;
  attr.retry_cnt = std::min<uint8_t>((dialled ? id.offer : id.peer_offer).numbers.retry_count, 7);
  attr.rnr_retry = std::min<uint8_t>(id.peer_offer.numbers.rnr_retry_count, 7);
  attr.max_rd_atomic = id.peer_offer.numbers.responder_resources;
  attr.timeout = id.ack_timeout;
  return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT;
}

}  // namespace

void send_waiting_requests() {
  for (const auto& [handle, id] : cm_fabric().ids) {
    if (id->state == CmState::request_waiting) {
      send_request(*id);
    }
  }
}

}  // namespace msgr::standin

using namespace msgr::standin;

__be16 rdma_get_src_port(rdma_cm_id* id) { return id->route.addr.src_sin.sin_port; }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return id->route.addr.dst_sin.sin_port; }

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, size_t optlen) {
  Call call("rdma_set_option");
  if (CmId* opened = open_id(call, id,
                             {CmState::idle, CmState::bound, CmState::address_resolved,
                              CmState::route_resolved, CmState::requested})) {
    if (level != RDMA_OPTION_ID ||
        (optname != RDMA_OPTION_ID_TOS && optname != RDMA_OPTION_ID_ACK_TIMEOUT)) {
      call.fail(ENOSYS);
    } else if (optlen != 1) {
      call.refuse(Breach::bad_argument, "the option takes one byte");
    } else {
      (optname == RDMA_OPTION_ID_TOS ? opened->traffic_class : opened->ack_timeout) =
          *static_cast<uint8_t*>(optval);
    }
  }
  return call.minus_one_if_failed();
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  Call call("rdma_bind_addr");
  if (CmId* opened = open_id(call, id, {CmState::idle})) {
    bind_id(call, *opened, *addr);
  }
  return call.minus_one_if_failed();
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  Call call("rdma_listen");
  if (CmId* opened = open_id(call, id, {CmState::bound})) {
    opened->state = CmState::listening;
    opened->backlog = backlog > 0 ? backlog : 1024;
  }
  return call.minus_one_if_failed();
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  Call call("rdma_resolve_addr");
  CmId* opened = open_id(call, id, {CmState::idle, CmState::bound});
  if (opened != nullptr && opened->state == CmState::idle) {
    sockaddr_storage wildcard{};
    wildcard.ss_family = dst_addr->sa_family;
    bind_id(call, *opened, src_addr != nullptr ? *src_addr : reinterpret_cast<sockaddr&>(wildcard));
  }
  if (opened == nullptr || call.error() != 0) {
    return -1;
  }
  store(*dst_addr, id->route.addr.dst_storage);
  if (const std::optional<CmPlace> far = find_place(id->route.addr.dst_storage)) {
    if (!opened->place.card) {
      place_cm_id(*opened, *far);
    }
    opened->peer_place = *far;
    opened->state = CmState::address_resolved;
    raise_cm_event(*opened, RDMA_CM_EVENT_ADDR_RESOLVED);
  } else {
    raise_cm_event(*opened, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
  }
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  Call call("rdma_resolve_route");
  if (CmId* opened = open_id(call, id, {CmState::address_resolved})) {
    opened->state = CmState::route_resolved;
    raise_cm_event(*opened, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }
  return call.minus_one_if_failed();
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  Call call("rdma_init_qp_attr");
  const CmId* opened = open_id(
      call, id,
      {CmState::address_resolved, CmState::route_resolved, CmState::requested, CmState::answered});
  if (opened == nullptr) {
    return -1;
  }
  const ibv_qp_state state = qp_attr->qp_state;
  const bool knows_peer = opened->state >= CmState::requested;
  *qp_attr = {};
  qp_attr->qp_state = state;
  qp_attr->port_num = id->port_num;
  qp_attr->qp_access_flags = knows_peer ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0;
  if (opened->is_iwarp()) {
    *qp_attr_mask = IBV_QP_PORT | (state == IBV_QPS_RTS ? 0 : IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);
  } else if (state == IBV_QPS_INIT) {
    *qp_attr_mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  } else if (knows_peer && state == IBV_QPS_RTR) {
    *qp_attr_mask = receiving_attributes(*opened, *qp_attr);
  } else if (knows_peer && state == IBV_QPS_RTS) {
    *qp_attr_mask = sending_attributes(*opened, *qp_attr);
  } else {
    call.refuse(Breach::wrong_state, "the id cannot tell that state's attributes yet");
  }
  return call.minus_one_if_failed();
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  Call call("rdma_connect");
  CmId* opened = open_id(call, id, {CmState::route_resolved});
  if (opened != nullptr && take_offer(call, *opened, conn_param, kRequestDataBytes)) {
    send_request(*opened);
  }
  return call.minus_one_if_failed();
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  Call call("rdma_accept");
  CmId* opened = open_id(call, id, {CmState::requested});
  if (opened == nullptr || !take_offer(call, *opened, conn_param, kReplyDataBytes)) {
    return -1;
  }
  if (opened->is_iwarp()) {
    accept_on_iwarp(call, *opened);
  } else {
    opened->state = CmState::accepted;
    if (peer_is_in_reach(*opened)) {
      opened->peer->state = CmState::answered;
      pass_offer(*opened->peer, RDMA_CM_EVENT_CONNECT_RESPONSE);
    }
  }
  return call.minus_one_if_failed();
}

int rdma_reject(rdma_cm_id* id, const void* /*private_data*/, uint8_t /*private_data_len*/) {
  Call call("rdma_reject");
  if (CmId* opened = open_id(call, id, {CmState::requested, CmState::answered})) {
    hang_up(*opened);
  }
  return call.minus_one_if_failed();
}

int rdma_establish(rdma_cm_id* id) {
  Call call("rdma_establish");
  if (CmId* opened = open_id(call, id, {CmState::answered})) {
    opened->state = CmState::connected;
    if (peer_is_in_reach(*opened)) {
      opened->peer->state = CmState::connected;
      raise_cm_event(*opened->peer, RDMA_CM_EVENT_ESTABLISHED);
    }
  }
  return call.minus_one_if_failed();
}

// Off iWARP this leaves the QP as it is, since the id does not know it.
int rdma_disconnect(rdma_cm_id* id) {
  Call call("rdma_disconnect");
  CmId* opened = open_id(call, id, {CmState::accepted, CmState::connected, CmState::closed});
  if (opened != nullptr && opened->state != CmState::closed) {
    hang_up(*opened);
    raise_cm_event(*opened, RDMA_CM_EVENT_DISCONNECTED);
    run_stalled();
  }
  return call.minus_one_if_failed();
}
