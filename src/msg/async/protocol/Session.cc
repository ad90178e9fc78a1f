#include "msg/async/protocol/Session.h"

#include <algorithm>

namespace msgr::protocol {
namespace {

/// The address that is compared when both ends dial at once.
const Address& racing_address(const AddressList& addresses) {
  const auto v2 = std::ranges::find(addresses, Address::Kind::v2, &Address::kind);
  return v2 != addresses.end() ? *v2 : addresses.front();
}

uint64_t make_cookie(uint64_t random) { return random == 0 ? 1 : random; }

Verdict refuse_with(Refusal refusal) {
  return {.action = Verdict::Action::refuse, .refusal = refusal};
}

}  // namespace

const AddressList& addresses_of(const Request& request) {
  return std::visit([](const auto& frame) -> const AddressList& { return frame.addresses; },
                    request);
}

uint64_t socket_id_of(const Request& request) {
  const auto* ident = std::get_if<ClientIdent>(&request);
  const uint64_t global_seq =
      ident != nullptr ? ident->identity.global_seq : std::get<Reconnect>(request).global_seq;
  const Address& dialler = addresses_of(request).front();
  return global_seq ^ (uint64_t{dialler.nonce} << 32U) ^ (uint64_t{dialler.socket.port()} << 16U);
}

bool Session::receive(uint64_t seq) {
  if (seq <= last_received_) {
    return false;
  }
  last_received_ = seq;
  return true;
}

/// RETRY_GLOBAL raises only this session's floor, so a peer cannot inflate the messenger's counter.
uint64_t Session::next_global_seq(uint64_t now) {
  global_seq_floor_ = std::max(now, global_seq_floor_ + 1);
  return global_seq_floor_;
}

Identity Session::own_identity(int64_t number, uint64_t cookie, uint64_t now) {
  return {.number = number,
          .global_seq = next_global_seq(now),
          .features_supported = policy_.features_supported,
          .features_required = policy_.features_required,
          .flags = policy_.lossy ? Identity::kLossy : 0,
          .cookie = cookie};
}

Request Session::make_request(ClientIdent ident, uint64_t now, uint64_t random) {
  if (established()) {
    outstanding_ = Outstanding::reconnect;
    return Reconnect{std::move(ident.addresses), client_cookie_, server_cookie_,
                     next_global_seq(now),       ++connect_seq_, last_received_};
  }
  if (client_cookie_ == 0 && !policy_.lossy) {
    client_cookie_ = make_cookie(random);
  }
  outstanding_ = Outstanding::ident;
  ident.identity = own_identity(ident.identity.number, client_cookie_, now);
  return ident;
}

bool Session::expects(Tag tag) const {
  switch (tag) {
    case Tag::wait:
      return outstanding_ != Outstanding::nothing;
    case Tag::server_ident:
    case Tag::missing_features:
      return outstanding_ == Outstanding::ident;
    case Tag::reconnect_ok:
    case Tag::reset:
    case Tag::retry:
    case Tag::retry_global:
      return outstanding_ == Outstanding::reconnect;
    default:
      return false;
  }
}

void Session::on_server_ident(const Identity& identity, uint64_t now) {
  outstanding_ = Outstanding::nothing;
  lossy_ = (identity.flags & Identity::kLossy) != 0;
  server_cookie_ = lossy_ ? 0 : make_cookie(identity.cookie);
  peer_global_seq_ = identity.global_seq;
  established_at_ = now;
  confirmed_ = true;
}

void Session::on_reconnect_ok() {
  won_connect_seq_ = connect_seq_;
  outstanding_ = Outstanding::nothing;
  confirmed_ = true;
}

/// The client cookie is kept. The server may yet accept a delayed copy of our old ident, and would
/// then take an ident with a new cookie to mean that we have restarted.
bool Session::on_reset() {
  outstanding_ = Outstanding::nothing;
  won_connect_seq_.reset();
  server_cookie_ = connect_seq_ = last_received_ = 0;
  return std::exchange(confirmed_, false);
}

Verdict Session::judge(const Request& request, const AddressList& own, uint64_t accepted_at) const {
  // When both ends dial, the lower address wins. Our dial counts only once it has sent its
  // request, since before that it may never get through.
  const bool own_dial_wins = outstanding_ != Outstanding::nothing &&
                             racing_address(own) < racing_address(addresses_of(request));
  if (const auto* ident = std::get_if<ClientIdent>(&request)) {
    return judge_ident(*ident, own_dial_wins, accepted_at);
  }
  return judge_reconnect(std::get<Reconnect>(request), own_dial_wins);
}

Verdict Session::judge_ident(const ClientIdent& ident, bool own_dial_wins,
                             uint64_t accepted_at) const {
  // A low global_seq marks a leftover from an earlier dial, but only on a socket that is older than
  // the session. On a newer socket it means that the peer has restarted and counts from the start.
  if (ident.identity.global_seq < peer_global_seq_ && accepted_at < established_at_) {
    return {.action = Verdict::Action::drop};
  }
  if (established() &&
      (confirmed_ || (policy_.server && ident.identity.cookie != client_cookie_))) {
    return {.peer_restarted = true};
  }
  if (own_dial_wins) {
    return refuse_with(Wait{});
  }
  // A lossy dial that has not got through has written nothing, so its queue can use this socket.
  return {.action =
              lossy_ && established_at_ != 0 ? Verdict::Action::replace : Verdict::Action::adopt};
}

Verdict Session::judge_reconnect(const Reconnect& reconnect, bool own_dial_wins) const {
  if (lossy_) {
    return refuse_with(Reset{true});
  }
  if (reconnect.client_cookie != client_cookie_) {
    return refuse_with(Reset{policy_.resetcheck});
  }
  if (!established()) {
    // The peer may have accepted our ident already. This reset ends that session, so the answer
    // that is still on its way to us must not be used.
    Verdict verdict = refuse_with(Reset{false});
    verdict.abandon_own_dial = outstanding_ != Outstanding::nothing;
    return verdict;
  }
  if (reconnect.server_cookie != server_cookie_) {
    // One end lost the session and then accepted a delayed copy of the ident, with a new cookie.
    return refuse_with(Reset{false});
  }
  if (reconnect.global_seq < peer_global_seq_) {
    return refuse_with(RetryGlobal{peer_global_seq_});
  }
  // If the peer has already accepted our own RECONNECT with this connect_seq, then this request
  // lost that race, and the peer has closed its socket.
  if (reconnect.connect_seq < connect_seq_ || reconnect.connect_seq == won_connect_seq_) {
    return refuse_with(Retry{connect_seq_});
  }
  if (reconnect.connect_seq == connect_seq_ && own_dial_wins) {
    return refuse_with(Wait{});
  }
  return {};
}

Identity Session::accept(const ClientIdent& ident, int64_t own_number, uint64_t now,
                         uint64_t random) {
  outstanding_ = Outstanding::nothing;
  confirmed_ = false;
  lossy_ = policy_.lossy;
  client_cookie_ = ident.identity.cookie;
  server_cookie_ = lossy_ ? 0 : make_cookie(random);
  won_connect_seq_.reset();
  connect_seq_ = last_received_ = 0;
  peer_global_seq_ = ident.identity.global_seq;
  established_at_ = now;
  return own_identity(own_number, server_cookie_, now);
}

void Session::accept(const Reconnect& reconnect) {
  outstanding_ = Outstanding::nothing;
  confirmed_ = true;
  connect_seq_ = reconnect.connect_seq;
  peer_global_seq_ = reconnect.global_seq;
}

Recovery Session::on_fault(const Fault& fault) {
  outstanding_ = Outstanding::nothing;
  if (lossy_ && fault.was_ready) {
    return Recovery::close;
  }
  if (policy_.server || !fault.can_dial ||
      (policy_.standby && !fault.has_work && !fault.told_to_wait)) {
    return Recovery::standby;
  }
  return fault.was_ready ? Recovery::redial : Recovery::back_off;
}

}  // namespace msgr::protocol
