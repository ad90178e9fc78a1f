#include "msg/async/rdma/queues/CmConnection.h"

#include <fmt/core.h>

#include <cstring>

#include "msg/os/QuietThread.h"

namespace msgr::rdma {
namespace {

constexpr int kResolveTimeoutMs = 2000;

sockaddr* native_of(const SocketAddress& address) {
  return const_cast<sockaddr*>(address.native());  // librdmacm only reads it.
}

}  // namespace

CmConnection::~CmConnection() {
  if (connecting_.joinable()) {
    connecting_.join();
  }
}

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

// iWARP runs on a TCP port, but librdmacm chooses one without regard to those that the host uses.
// So the host chooses, and a socket keeps the port until the connection ends.
Result<SocketAddress> CmConnection::choose_port(const SocketAddress& local) {
  const SocketAddress any = local.with_port(0);
  if (!context_.device().is_iwarp()) {
    return any;
  }
  tcp_port_ = SocketHandle(socket(any.native()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // The option lets siw's own socket share the port.
  if (!tcp_port_ || bind(tcp_port_.get(), any.native(), any.native_length()) != 0 ||
      !tcp_port_.set_option(SOL_SOCKET, SO_REUSEADDR, 1)) {
    return Error::from_errno(errno, "cannot reserve a TCP port for iWARP");
  }
  return tcp_port_.local_address();
}

Error CmConnection::listen(const SocketAddress& local, QueuePairHello& hello) {
  cookie_ = context_.worker().random();
  if (Error error = open(listener_)) {
    return error;
  }
  const Result<SocketAddress> own = choose_port(local);
  if (!own) {
    return own.error();
  }
  if (Error error = check(rdma_bind_addr(listener_.get(), native_of(*own)), "rdma_bind_addr")) {
    return error;
  }
  if (Error error = check(rdma_listen(listener_.get(), 1), "rdma_listen")) {
    return error;
  }
  hello.flags |= QueuePairHello::use_cm;
  hello.cm_port = ntohs(rdma_get_src_port(listener_.get()));
  hello.cm_cookie = cookie_;
  return {};
}

Error CmConnection::dial(const SocketAddress& local, const SocketAddress& peer, uint64_t cookie) {
  cookie_ = cookie;
  dialling_ = true;
  if (Error error = open(id_)) {
    return error;
  }
  const Result<SocketAddress> own = choose_port(local);
  if (!own) {
    return own.error();
  }
  return check(rdma_resolve_addr(id_.get(), native_of(*own), native_of(peer), kResolveTimeoutMs),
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
    awaits_reply_ = awaits_reply_ && copy.event == RDMA_CM_EVENT_ADDR_CHANGE;
    error = is_request ? accept(Id(copy.id), has_cookie) : handle(copy.event, copy.status);
  } else if (errno != EAGAIN && errno != EINTR) {
    error = check(-1, "rdma_get_cm_event");
    awaits_reply_ = false;
  }
  if (!error || awaits_reply_) {
    watch_->want_readable();
  }
  if (error) {
    report_(error);
  }
}

Error CmConnection::handle(rdma_cm_event_type type, int status) {
  if (pair_.is_stopped() && type != RDMA_CM_EVENT_DEVICE_REMOVAL) {
    return {};
  }
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (Error error = check_device()) {
        return error;
      }
      return check(rdma_resolve_route(id_.get(), kResolveTimeoutMs), "rdma_resolve_route");
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      if (Error error = move_to({IBV_QPS_INIT})) {
        return error;
      }
      return connect();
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
      listener_.reset();  // No sooner: with it, irdma resets the connections not yet accepted.
      if (std::exchange(dialling_, false)) {
        report_({});
      }
      return {};
    case RDMA_CM_EVENT_DISCONNECTED:
      return {Errc::connection_lost, "the peer disconnected"};
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return on_device_removed();
    case RDMA_CM_EVENT_ADDR_CHANGE:
      // The kernel raises it only if a bond's failover has changed the hardware address in use.
      // The new path may well work, so the code is not one that makes async+auto avoid RDMA.
      return {Errc::connection_lost, "the bond that carried the connection through " +
                                         context_.device().name() +
                                         " has failed over to another port"};
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return {};
    default:
      return {Errc::unreachable, fmt::format("librdmacm reports {} ({}); check the path with rping",
                                             rdma_event_str(type), status)};
  }
}

Error CmConnection::connect() {
  rdma_conn_param offered = parameters();
  if (!context_.device().is_iwarp()) {
    return check(rdma_connect(id_.get(), &offered), "rdma_connect");
  }
  // siw makes its TCP connection within the call, which takes minutes if a firewall drops it.
  auto call = [id = id_.get(), offered, &worker = context_.worker(),
               weak = std::weak_ptr(self_)]() mutable {
    const int result = rdma_connect(id, &offered);
    const int number = errno;
    worker.post([weak, result, number] {
      if (const std::shared_ptr<CmConnection*> self = weak.lock()) {
        (*self)->on_connect_returned(result, number);
      }
    });
  };
  Result<std::thread> thread = start_quiet_thread("msgr-iwarp", std::move(call));
  if (!thread) {
    return thread.error();
  }
  connecting_ = *std::move(thread);
  awaits_reply_ = true;
  return {};
}

void CmConnection::on_connect_returned(int result, int number) {
  connecting_.join();  // It has only to return.
  if (result == 0) {
    return;
  }
  awaits_reply_ = false;
  if (number == ECONNREFUSED || number == ETIMEDOUT || number == EHOSTUNREACH ||
      number == ENETUNREACH) {
    report_({Errc::unreachable,
             Error::from_errno(number, "cannot reach the peer's iWARP port").message() +
                 "; each connection uses a new TCP port, which firewalls must pass"});
  } else {
    report_(verbs_error(number, "rdma_connect", context_.device().name()));
  }
}

// Some kernels hold up the removal until the ids are gone.
Error CmConnection::on_device_removed() {
  const ibv_context* removed = (id_ ? id_ : listener_)->verbs;
  const std::string name = removed != nullptr ? ibv_get_device_name(removed->device) : "a device";
  listener_.reset();
  if (!connecting_.joinable()) {
    id_.reset();
  }
  if (name == context_.device().name()) {
    context_.device().declare_failed();
  }
  return {Errc::device_failed, name + " is being removed; see the kernel's log"};
}

Error CmConnection::accept(Id request, bool has_cookie) {
  if (!has_cookie || id_ || pair_.is_stopped()) {
    rdma_reject(request.get(), nullptr, 0);
    return {};
  }
  id_ = std::move(request);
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
    attributes.qp_access_flags = pair_.remote_access();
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
          .srq = static_cast<uint8_t>(pair_.uses_srq()),
          .qp_num = pair_.number()};
}

}  // namespace msgr::rdma
