#include "msg/async/rdma/queues/CmConnection.h"

#include <fmt/core.h>

#include <cstring>

namespace msgr::rdma {
namespace {

constexpr int kResolveTimeoutMs = 2000;

sockaddr* native_of(const SocketAddress& address) {
  return const_cast<sockaddr*>(address.native());  // librdmacm only reads it.
}

}  // namespace

Error CmConnection::check(int result, std::string_view call) const {
  return result == 0 ? Error() : verbs_error(errno, call, context_.device().name());
}

Error CmConnection::open(Id& id) {
  channel_.reset(rdma_create_event_channel());
  if (!channel_) {
    const Error error = Error::from_errno(errno, "librdmacm cannot start");
    return {error.code(), error.message() +
                              "; load the rdma_ucm module, or turn ms_async_rdma_cm "
                              "off at both ends"};
  }
  if (Error error =
          watch_events(context_.worker(), channel_->fd, [this] { read_event(); }, watch_)) {
    return error;
  }
  rdma_cm_id* made = nullptr;
  if (Error error =
          check(rdma_create_id(channel_.get(), &made, nullptr, RDMA_PS_TCP), "rdma_create_id")) {
    return error;
  }
  id.reset(made);
  uint8_t service = context_.settings().traffic_class;
  return service == 0 ? Error()
                      : check(rdma_set_option(made, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service,
                                              sizeof service),
                              "rdma_set_option");
}

Result<uint16_t> CmConnection::listen(const SocketAddress& local, uint64_t cookie) {
  cookie_ = cookie;
  if (Error error = open(listener_)) {
    return error;
  }
  if (Error error =
          check(rdma_bind_addr(listener_.get(), native_of(local.with_port(0))), "rdma_bind_addr")) {
    return error;
  }
  if (Error error = check(rdma_listen(listener_.get(), 1), "rdma_listen")) {
    return error;
  }
  return ntohs(rdma_get_src_port(listener_.get()));
}

Error CmConnection::dial(const SocketAddress& local, const SocketAddress& peer, uint64_t cookie) {
  cookie_ = cookie;
  dialling_ = true;
  if (Error error = open(id_)) {
    return error;
  }
  return check(rdma_resolve_addr(id_.get(), native_of(local.with_port(0)), native_of(peer),
                                 kResolveTimeoutMs),
               "rdma_resolve_addr");
}

// Each event is acknowledged before anything else happens, since destroying an id waits for that.
void CmConnection::read_event() {
  rdma_cm_event* event = nullptr;
  Error error;
  if (rdma_get_cm_event(channel_.get(), &event) == 0) {
    const rdma_cm_event copy = *event;
    const rdma_conn_param& given = copy.param.conn;
    const bool is_request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
    const bool has_cookie = is_request && given.private_data_len >= sizeof cookie_ &&
                            std::memcmp(given.private_data, &cookie_, sizeof cookie_) == 0;
    rdma_ack_cm_event(event);
    error = is_request ? accept(Id(copy.id), has_cookie) : handle(copy.event, copy.status);
  } else if (errno != EAGAIN && errno != EINTR) {
    error = check(-1, "rdma_get_cm_event");
  }
  if (error) {
    report_(error);
  } else {
    watch_->want_readable();
  }
}

Error CmConnection::handle(rdma_cm_event_type type, int status) {
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (Error error = check_device()) {
        return error;
      }
      return check(rdma_resolve_route(id_.get(), kResolveTimeoutMs), "rdma_resolve_route");
    case RDMA_CM_EVENT_ROUTE_RESOLVED: {
      if (Error error = move_to({IBV_QPS_INIT})) {
        return error;
      }
      rdma_conn_param offered = parameters();
      return check(rdma_connect(id_.get(), &offered), "rdma_connect");
    }
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      if (Error error = move_to({IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})) {
        return error;
      }
      if (Error error = check(rdma_establish(id_.get()), "rdma_establish")) {
        return error;
      }
      [[fallthrough]];
    case RDMA_CM_EVENT_ESTABLISHED:  // On iWARP, the driver has moved the queue pair itself.
      pair_.note_connected();
      if (std::exchange(dialling_, false)) {
        report_({});
      }
      return {};
    case RDMA_CM_EVENT_DISCONNECTED:
      return {Errc::connection_lost, "the peer disconnected"};
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return {};
    default:
      return {Errc::unreachable, fmt::format("librdmacm reports {} ({}); check the path with rping",
                                             rdma_event_str(type), status)};
  }
}

Error CmConnection::accept(Id request, bool has_cookie) {
  if (!has_cookie || id_) {
    rdma_reject(request.get(), nullptr, 0);
    return {};
  }
  id_ = std::move(request);
  listener_.reset();
  if (Error error = check_device()) {
    return error;
  }
  if (Error error = move_to({IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})) {
    return error;
  }
  pair_.note_connected();
  rdma_conn_param accepted = parameters();
  return check(rdma_accept(id_.get(), &accepted), "rdma_accept");
}

Error CmConnection::check_device() const {
  if (id_->verbs == nullptr ||
      context_.device().name() != ibv_get_device_name(id_->verbs->device)) {
    return {Errc::no_device, "librdmacm routes the connection through another device than " +
                                 context_.device().name() +
                                 "; leave ms_async_rdma_device_name empty"};
  }
  return {};
}

Error CmConnection::move_to(std::initializer_list<ibv_qp_state> states) {
  for (const ibv_qp_state state : states) {
    if (state != IBV_QPS_INIT && context_.device().is_iwarp()) {
      break;
    }
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (Error error =
            check(rdma_init_qp_attr(id_.get(), &attributes, &mask), "rdma_init_qp_attr")) {
      return error;
    }
    // Each of these counts only where the mask names it.
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    attributes.path_mtu = std::min(attributes.path_mtu, terms_.mtu);
    attributes.max_rd_atomic = attributes.max_dest_rd_atomic = terms_.read_depth;
    attributes.min_rnr_timer = kRnrTimer;
    attributes.timeout = context_.settings().ack_timeout;
    if (Error error = pair_.modify(attributes, mask)) {
      return error;
    }
  }
  return {};
}

rdma_conn_param CmConnection::parameters() const {
  return {.private_data = &cookie_,
          .private_data_len = sizeof cookie_,
          .responder_resources = terms_.read_depth,
          .initiator_depth = terms_.read_depth,
          .flow_control = 0,
          .retry_count = kRetries,
          .rnr_retry_count = kRnrRetries,
          .srq = static_cast<uint8_t>(context_.srq() != nullptr),
          .qp_num = pair_.number()};
}

}  // namespace msgr::rdma
