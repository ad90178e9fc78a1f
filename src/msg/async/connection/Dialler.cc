#include "msg/async/connection/Dialler.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/async/address/PeerAddresses.h"
#include "msg/os/Assert.h"

namespace msgr {
namespace {

constexpr unsigned kMaxRequestsPerSocket = 32;

bool is_diallable(const Address& address) {
  return address.kind == Address::Kind::v2 && address.socket.port() != 0;
}

}  // namespace

bool has_diallable(const AddressList& addresses) {
  return std::ranges::any_of(addresses, is_diallable);
}

void Dialler::set_options(const ConnectOptions& options) {
  source_ = options.source;
  anonymous_ = options.anonymous;
}

void Dialler::dial(std::shared_ptr<Activity> activity, WorkerSlot& slot, bool after_failure) {
  MSGR_ASSERT(!link_ && slot.worker->is_current());
  AddressList targets = status_.info().peer_addresses;
  std::erase_if(targets, [](const Address& address) { return !is_diallable(address); });
  // The address that worked is tried first.
  auto target = std::ranges::find(targets, target_);
  if (target != targets.end() && after_failure) {
    ++target;
  }
  target_ = target == targets.end() ? targets.front() : *target;
  requests_ = 0;
  after_failure_ = after_failure;

  DialOptions options{
      .peer = target_.socket, .source = source_, .daemon = core_.name.type != EntityType::client};
  if (!options.source && core_.settings.bind_before_connect) {
    options.source = core_.addresses.source(options.peer);
  }
  link_ = Link::start(std::move(activity), slot, core_.stack->connect(*slot.worker, options),
                      Link::Target{target_, status_.peer_type()}, *this);
}

/// Anyone can claim our addresses, but not the other end of our socket.
bool Dialler::has_reached(const IncomingDial& incoming) const {
  return link_ && link_->greeting().seen_as.socket == incoming.info.peer_socket &&
         socket_id_ == socket_id_of(incoming.request);
}

void Dialler::on_link_failed(const Error& reason, bool hopeless) {
  // A banner has no checksum, so what it says may be an accident on the way. It cannot end a
  // session, and ends a lossless dial only by saying the same twice.
  if (hopeless && !session_.lossy() && !link_->has_read_a_frame()) {
    hopeless =
        !parties_.peer_name && after_failure_ && status_.last_error().message() == reason.message();
  }
  owner_.on_link_lost(reason, hopeless);
}

void Dialler::on_authenticated() {
  if (status_.peer_type() == EntityType::any) {
    owner_.on_peer_type(link_->greeting().peer_type);
  }
  if (const Error error = parties_.check_peer(link_->info(), status_.peer_type())) {
    // Another name has the address. Our peer may yet return, unless its key has been removed.
    owner_.on_link_lost(error, parties_.peer_name && core_.auth->has_lost_key(*parties_.peer_name));
    return;
  }
  send_request();
}

void Dialler::send_request() {
  // The close may wait behind this turn while a successor dials from another worker. Taking the
  // number first makes any request that still goes out the older one, which the peer drops.
  const uint64_t global_seq = core_.tick();
  if (status_.marked_down) {
    return;
  }
  if (++requests_ > kMaxRequestsPerSocket) {
    owner_.on_link_lost({Errc::protocol_error, "the peer keeps asking for another try"}, false);
    return;
  }
  Worker& worker = link_->worker();
  const SocketInfo socket = link_->socket().info();
  const SocketAddress seen =
      core_.settings.learn_addr_from_peer ? link_->greeting().seen_as.socket : SocketAddress();
  AddressList own = parties_.own_addresses =
      core_.addresses.introduce({socket.local, socket.peer}, seen, parties_.own_addresses);
  if (anonymous_) {
    // Under the messenger's own address it would displace the named connection at the peer.
    while (anonymous_nonce_ == 0) {
      anonymous_nonce_ = static_cast<uint32_t>(worker.random());
    }
    own = {{own.front().socket.with_port(0), anonymous_nonce_, Address::Kind::any}};
  }
  const protocol::Request request = session_.make_request(
      {std::move(own), target_, {.number = core_.name.number}}, global_seq, worker.random());
  socket_id_ = socket_id_of(request);
  std::visit([this](const auto& frame) { protocol::write(link_->writer(), frame); }, request);
  link_->flush_soon();
}

Error Dialler::on_control(protocol::Tag tag, Bytes payload) {
  using namespace protocol;
  if (!session_.expects(tag)) {
    return unexpected_frame(tag);
  }
  switch (tag) {
    case Tag::server_ident:
      return with_frame<ServerIdent>(
          payload, [this](const ServerIdent& ident) { return on_server_ident(ident); });
    case Tag::missing_features:
      return with_frame<MissingFeatures>(payload, [](const MissingFeatures& missing) {
        return Error(
            Errc::missing_features,
            fmt::format(
                "the peer requires the features {:#x}, which Policy::features_supported lacks",
                missing.value));
      });
    case Tag::reconnect_ok:
      return with_frame<ReconnectOk>(payload, [this](const ReconnectOk& ok) {
        session_.on_reconnect_ok();
        owner_.on_resumed(ok.value);
        status_.count(&Counters::reconnects, 1);
        owner_.on_link_ready(std::move(link_), status_.info(), socket_id_);
      });
    case Tag::reset:
      return with_frame<Reset>(payload, [this](const Reset& reset) {
        if (session_.on_reset()) {
          owner_.on_peer_restarted(reset.value || session_.policy().resetcheck);
        }
        send_request();
      });
    case Tag::retry:
      return with_frame<Retry>(payload, [this](const Retry& retry) {
        session_.on_retry(retry.value);
        send_request();
      });
    case Tag::retry_global:
      return with_frame<RetryGlobal>(payload, [this](const RetryGlobal& retry) {
        session_.on_retry_global(retry.value);
        send_request();
      });
    default:
      owner_.on_race_lost();
      return {};
  }
}

Error Dialler::on_server_ident(const protocol::ServerIdent& ident) {
  if (std::ranges::find(ident.addresses, target_) == ident.addresses.end()) {
    return {Errc::wrong_peer, "the peer that answered calls itself " + to_string(ident.addresses)};
  }
  session_.on_server_ident(ident.identity, core_.tick());
  const SocketInfo socket = link_->socket().info();
  ConnectionInfo peer;
  peer.peer_name.number = ident.identity.number;
  peer.peer_addresses =
      addresses_of_acceptor(ident.addresses, target_, {socket.local, socket.peer});
  peer.features = session_.policy().features_supported & ident.identity.features_supported;
  core_.connections.add_session(status_.id(), peer.peer_addresses, session_.cookies());
  owner_.on_link_ready(std::move(link_), peer, socket_id_);
  return {};
}

}  // namespace msgr
