#include <fmt/core.h>

#include "msg/async/rdma/stream/CmConnection.h"
#include "msg/async/rdma/stream/Endpoint.h"

namespace msgr::rdma {

Endpoint::Endpoint(std::shared_ptr<DeviceContext> device_context, Route route)
    : device_context_(std::move(device_context)),
      route_(std::move(route)),
      service_(device_context_->worker().make_deferred([this] { service(); })),
      timer_(device_context_->worker().make_timer([this] { on_timer(); })),
      pair_(*device_context_),
      share_(device_context_->budget(), flow_),
      queue_(*device_context_, pair_, *service_),
      offers_(*device_context_, queue_, flow_),
      outbound_(*device_context_, queue_, flow_, offers_),
      delivery_(device_context_->tallies().copied_bytes),
      inbound_(*device_context_, queue_, flow_, delivery_),
      one_sided_(*device_context_, queue_, *service_) {}

Endpoint::~Endpoint() = default;

Result<std::shared_ptr<Endpoint>> Endpoint::create(std::shared_ptr<DeviceContext> device_context,
                                                   Route route, bool client) {
  auto endpoint = std::make_shared<Endpoint>(std::move(device_context), std::move(route));
  if (Error error = endpoint->create_queue_pair(client)) {
    endpoint->destroy_queue_pair();
    return error;
  }
  endpoint->device_context_->add(endpoint->pair_.number(), endpoint);
  return endpoint;
}

Error Endpoint::create_queue_pair(bool client) {
  if (Error error = share_.take()) {
    return error;
  }
  if (Error error = client ? share_.count_as_client() : Error()) {
    return error;
  }
  if (Error error = pair_.create(route_)) {
    return error;
  }
  queue_.start();
  Device& device = device_context_->device();
  ReceiveQueue* receives = device_context_->shared_receives();
  if (receives == nullptr) {
    receives = &own_receives_.emplace(device_context_->receive_pool(), device, pair_.get());
  }

  const uint64_t random = device_context_->worker().random();
  const bool use_cm = device_context_->settings().use_cm || device.is_iwarp();
  hello_ = {.flags = static_cast<uint16_t>((use_cm ? QueuePairHello::use_cm : 0) |
                                           (device.can_pull() ? QueuePairHello::can_pull : 0)),
            .fabric = route_.fabric,
            .mtu = static_cast<uint8_t>(route_.mtu),
            .queue_pair = pair_.number(),
            .first_packet = static_cast<uint32_t>(random & 0xffffffU),
            .flow_label = static_cast<uint32_t>((random >> 32U) % 0xfffffU + 1),
            .buffer_bytes = static_cast<uint32_t>(device_context_->settings().buffer_bytes),
            .gid = route_.gid,
            .lid = route_.lid,
            .partition = route_.partition,
            .read_depth = device.read_depth()};
  return share_.fill(*receives);
}

Error Endpoint::check_peer(const QueuePairHello& peer) const {
  if (peer.fabric != route_.fabric) {
    return {
        Errc::unreachable,
        fmt::format("{} uses {} and {} uses {}; see `msgr devices` and ms_async_rdma_roce_ver",
                    local_.host(), to_string(route_.fabric), peer_.host(), to_string(peer.fabric))};
  }
  if (((peer.partition ^ route_.partition) & 0x7fffU) != 0) {
    return {Errc::unreachable,
            fmt::format("the two ends are in the InfiniBand partitions {:#x} and "
                        "{:#x}; use addresses of one IPoIB network",
                        route_.partition, peer.partition)};
  }
  // A peer must not aim our packets at a third host, nor make the kernel search for one.
  if (route_.is_roce() && !device_context_->settings().filter.names_gid() &&
      peer.gid != to_gid(peer_)) {
    return {Errc::unreachable,
            fmt::format("{} names the GID {}, which is not its address; RDMA does not pass NAT, "
                        "and ms_async_rdma_gid_idx must be set at both ends or neither",
                        peer_.host(), gid_text(peer.gid))};
  }
  return {};
}

Error Endpoint::connect(const QueuePairHello& peer, const SideChannel& channel, bool dialler) {
  local_ = channel.local();
  peer_ = channel.peer();
  dialler_ = dialler;
  if (Error error = error_ ? error_ : check_peer(peer)) {
    return error;
  }
  if (!dialler && peer.flow_label != 0) {
    hello_.flow_label = peer.flow_label;
  }
  terms_ = Terms::between(hello_, peer);
  outbound_.configure(terms_, pair_.can_gather());
  inbound_.configure(route_.max_message_bytes);
  one_sided_.configure(route_.max_message_bytes);
  if (terms_.use_cm) {
    return connect_by_cm(peer);
  }
  open_due_ = dialler;
  return pair_.connect(route_, hello_, peer);
}

Error Endpoint::connect_by_cm(const QueuePairHello& peer) {
  cm_ = std::make_unique<CmConnection>(*device_context_, pair_, terms_, [this](const Error& error) {
    if (error) {
      fail(error);
    } else {
      open_due_ = true;
      service_->schedule();
    }
  });
  if (dialler_) {
    return cm_->dial(local_, peer_.with_port(peer.cm_port), peer.cm_cookie);
  }
  hello_.flags |= QueuePairHello::use_cm;
  hello_.cm_cookie = device_context_->worker().random();
  const Result<uint16_t> port = cm_->listen(local_, hello_.cm_cookie);
  hello_.cm_port = port ? *port : 0;
  return port.error();
}

void Endpoint::prove_path(std::unique_ptr<SideChannel> channel, Task on_settled) {
  channel_ = std::move(channel);
  channel_->set_listener(*this);
  on_settled_ = std::move(on_settled);
  service_->schedule();
}

// The dialler sends first, as iWARP requires, and the listener answers.
void Endpoint::try_to_open() {
  if (open_due_ && !open_sent_) {
    open_sent_ = outbound_.send_open();
  }
  if (open_sent_ && open_received_) {
    state_ = State::open;
    opened_ = true;
    settle();
  }
}

void Endpoint::settle() {
  if (const Task on_settled = std::move(on_settled_)) {
    on_settled();
  }
}

void Endpoint::on_record(const Record& record) {
  if (const auto* refusal = std::get_if<Refusal>(&record)) {
    fail(refusal->to_error(peer_.to_string()));
    channel_->close();
  } else {
    on_foreign_bytes();
  }
}

void Endpoint::on_foreign_bytes() {
  fail({Errc::protocol_error, peer_.to_string() + " sent stray bytes on the RDMA side channel"});
}

void Endpoint::on_session_ready(const SessionHints& hints) {
  // The hello's claim to be a daemon was not authenticated.
  if (!dialler_ && hints.peer_type == EntityType::client) {
    if (Error error = share_.count_as_client()) {
      fail(std::move(error));
    }
  }
}

}  // namespace msgr::rdma
