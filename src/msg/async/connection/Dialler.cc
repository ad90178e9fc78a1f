#include "msg/async/connection/Dialler.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/async/address/PeerAddresses.h"
#include "msg/async/protocol/Crc32c.h"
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

void Dialler::set_options(const ConnectOptions& options, const std::optional<HostName>& host) {
  source_ = options.source;
  anonymous_ = options.anonymous;
  if (host) {
    named_ = std::make_unique<NamedPeer>(*host, *core_.resolver, status_);
  }
}

void Dialler::dial(std::shared_ptr<Activity> activity, WorkerSlot& slot, bool after_failure) {
  MSGR_ASSERT(!is_dialling() && slot.worker->is_current());
  requests_ = 0;
  after_failure_ = after_failure;
  if (named_) {
    return named_->find_next(
        *slot.worker, [this, activity = std::move(activity), &slot](const Result<Address>& found) {
          if (!found) {
            return owner_.on_link_lost(found.error(), false);
          }
          target_ = *found;
          open_socket(activity, slot);
        });
  }
  AddressList targets = status_.info().peer_addresses;
  std::erase_if(targets, [](const Address& address) { return !is_diallable(address); });
  // The address that worked is tried first.
  auto target = std::ranges::find(targets, target_);
  if (target != targets.end() && after_failure) {
    ++target;
  }
  target_ = target == targets.end() ? targets.front() : *target;
  open_socket(std::move(activity), slot);
}

void Dialler::open_socket(std::shared_ptr<Activity> activity, WorkerSlot& slot) {
  if (status_.debugging()) {
    status_.debug("dialling {} with {}", target_.to_string(), core_.stack_type);
  }
  DialOptions options{
      .peer = target_.socket, .source = source_, .daemon = core_.name.type != EntityType::client};
  if (!options.source && core_.settings.bind_before_connect) {
    options.source = core_.addresses.source(options.peer);
  }
  link_ = Link::start(std::move(activity), slot, core_.stack->connect(*slot.worker, options),
                      Link::Target{target_, status_.peer_type()}, *this);
}

Error Dialler::pending_lookup() const {
  return named_ && named_->is_searching()
             ? Error(Errc::unknown_host,
                     "the lookup of " + named_->host().name + " has had no answer")
             : Error();
}

void Dialler::close() {
  link_.reset();
  if (named_) {
    named_->stop_searching();
  }
}

/// Anyone can claim our addresses, but not the other end of our socket.
bool Dialler::has_reached(const IncomingDial& incoming) const {
  return link_ && link_->greeting().seen_as.socket == incoming.info.peer_socket &&
         socket_id_ == socket_id_of(incoming.request);
}

/// A Ceph daemon that is dialled by another address than its own hangs up without a word.
Error Dialler::explained(const Error& reason) const {
  const protocol::Greeting& peer = link_->greeting();
  if (requests_ == 0 || !is_plain_hang_up(reason) || !peer.peer_is_ceph ||
      peer.auth_method != kCephxName || !takes_tickets(peer.peer_type)) {
    return reason;
  }
  return {target_.nonce == 0 ? Errc::wrong_peer : reason.code(),
          reason.message() +
              "; Ceph does that if the address does not end in its present /NONCE, which "
              "`ceph osd dump` and the like show"};
}

void Dialler::on_link_failed(const Error& reason, bool hopeless) {
  // A banner has no checksum, so what it says may be an accident on the way. It cannot end a
  // session, and ends a lossless dial only by saying the same twice.
  if (hopeless && !session_.lossy() && !link_->has_read_a_frame()) {
    hopeless =
        !parties_.peer_name && after_failure_ && status_.last_error().message() == reason.message();
  }
  if (!named_) {
    return owner_.on_link_lost(explained(reason), hopeless);
  }
  // The name may lead elsewhere later, and its address may have passed to another daemon already.
  if (parties_.peer_name && reason.code() == Errc::wrong_peer) {
    hopeless = false;
  }
  const NamedPeer::Failure telling = named_->on_failure({explained(reason), hopeless});
  if (has_untried_address()) {
    return owner_.on_link_lost(reason, false);
  }
  // A session that exists does not end because of an address that may never have been its peer's.
  owner_.on_link_lost(telling.reason, parties_.peer_name ? hopeless : telling.hopeless);
}

void Dialler::on_authenticated() {
  if (status_.peer_type() == EntityType::any) {
    owner_.on_peer_type(link_->greeting().peer_type);
  }
  if (const Error error = parties_.check_peer(link_->info(), status_.peer_type())) {
    // Another name has the address. Our peer may yet return, unless its key has been removed.
    owner_.on_link_lost(error, parties_.peer_name && !parties_.by_cephx &&
                                   core_.auth->has_lost_key(*parties_.peer_name));
    return;
  }
  send_request();
}

AddressList Dialler::addresses_to_claim() {
  const SocketInfo socket = link_->socket().info();
  const SocketAddress seen =
      core_.settings.learn_addr_from_peer ? link_->greeting().seen_as.socket : SocketAddress();
  const AddressList& own = parties_.own_addresses =
      core_.addresses.introduce({socket.local, socket.peer}, seen, parties_.own_addresses);
  // Under the messenger's own address, these two kinds would displace the connection that the peer
  // may have with that address.
  if (anonymous_) {
    while (anonymous_nonce_ == 0) {
      anonymous_nonce_ = static_cast<uint32_t>(link_->worker().random());
    }
    return {{own.front().socket.with_port(0), anonymous_nonce_, Address::Kind::any}};
  }
  if (named_) {
    // The same after a restart, so that the peer notices that.
    Address name = undiallable_name(own.front(), own.front().socket);
    name.nonce = protocol::crc32c(name.nonce, as_bytes(named_->host().to_string()));
    return {name};
  }
  return own;
}

/// Once a CRUSH map has a multi-step retry rule, Ceph 19 and later turn away clients that lack this
/// bit. It is not in kCephFeatures, which programs may require of peers that run an earlier
/// release.
uint64_t Dialler::features_to_offer() const {
  constexpr uint64_t kCrushMultiStepRetry = uint64_t{1} << 38U;
  const uint64_t features = session_.policy().features_supported;
  const bool is_ceph =
      link_->greeting().peer_type == EntityType::mon || link_->greeting().peer_is_ceph;
  return is_ceph && features == kCephFeatures ? features | kCrushMultiStepRetry : features;
}

void Dialler::hand_over(const ConnectionInfo& peer) {
  if (named_) {
    named_->on_connected();
  }
  owner_.on_link_ready(std::move(link_), peer, socket_id_);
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
  const int64_t number = link_->greeting().own_number.value_or(core_.name.number);
  protocol::Request request = session_.make_request(
      {addresses_to_claim(), target_, {.number = number}}, global_seq, link_->worker().random());
  if (auto* ident = std::get_if<protocol::ClientIdent>(&request)) {
    ident->identity.features_supported = features_to_offer();
  }
  link_->debug([&] {
    return std::holds_alternative<protocol::Reconnect>(request) ? "asking to resume the session"
                                                                : "asking for a new session";
  });
  socket_id_ = socket_id_of(request);
  std::visit([this](const auto& frame) { protocol::write(link_->writer(), frame); }, request);
  link_->flush_soon();
}

Error Dialler::on_control(protocol::Tag tag, Bytes payload) {
  using namespace protocol;
  link_->debug([tag] { return "received " + name_of(tag); });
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
        ConnectionInfo peer = status_.info();
        if (named_) {
          peer.peer_addresses = {target_};
        }
        hand_over(peer);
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
  peer.features = features_to_offer() & ident.identity.features_supported;
  core_.connections.add_session(status_.id(), peer.peer_addresses, session_.cookies());
  hand_over(peer);
  return {};
}

}  // namespace msgr
