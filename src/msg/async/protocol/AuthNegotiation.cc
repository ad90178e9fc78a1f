#include "msg/async/protocol/AuthNegotiation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "msg/auth/Methods.h"
#include "msg/os/OpenSslUse.h"

namespace msgr::protocol {
namespace {

constexpr unsigned kMaxAuthFrames = 32;

template <typename Item>
bool is_listed(const std::vector<Item>& list, Item item) {
  return std::ranges::find(list, item) != list.end();
}

std::string name_of(uint32_t method) {
  return method == kAuthNone    ? "none"
         : method == kAuthCephx ? "cephx"
         : method == kAuthPsk   ? "psk"
                                : fmt::format("{:#x}", method);
}

std::string name_of(ConnectionMode mode) {
  return mode == ConnectionMode::crc      ? "crc"
         : mode == ConnectionMode::secure ? "secure"
                                          : "unknown";
}

template <typename Item>
std::string names_of(const std::vector<Item>& list) {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(list.size(), kMostShown); ++i) {
    text += (i == 0 ? "" : ", ") + name_of(list[i]);
  }
  return "[" + text + "]";
}

void order_methods(std::vector<std::shared_ptr<AuthMethod>>& methods, bool peer_is_ceph,
                   EntityType peer_type) {
  const auto cephx = std::ranges::find(methods, kAuthCephx, &AuthMethod::id);
  if (cephx != methods.end() && peer_is_ceph) {
    // Ceph has no psk, and logs an error each time that it is offered.
    std::erase_if(methods, [](const auto& method) { return method->id() == kAuthPsk; });
  } else if (cephx != methods.end() && takes_tickets(peer_type)) {
    // Two ends that can meet without the monitors never depend on them.
    std::rotate(cephx, cephx + 1, methods.end());
  }
}

}  // namespace

Error AuthNegotiation::start(EntityType peer_type, bool peer_is_ceph) {
  peer_type_ = peer_type;
  choices_ =
      role_ == Role::dialler ? auth_.for_dialling(peer_type) : auth_.for_accepting(peer_type);
  if (role_ == Role::dialler) {
    order_methods(choices_.methods, peer_is_ceph, peer_type);
  }
  if (role_ == Role::dialler && !try_next_method()) {
    return {Errc::permission_denied,
            fmt::format("no configured authentication method suits a peer of type {} in an "
                        "allowed mode; {}",
                        to_string(peer_type), remedy())};
  }
  return {};
}

Error AuthNegotiation::on_frame(Tag tag, Bytes payload) {
  if (++frames_ > kMaxAuthFrames) {
    return {Errc::protocol_error, "authentication has taken too many rounds"};
  }
  if (awaiting_ == Awaiting::frame && role_ == Role::dialler) {
    return on_dialler_frame(tag, payload);
  }
  if (awaiting_ == Awaiting::request && tag == Tag::auth_request) {
    return with_frame<AuthRequest>(payload,
                                   [this](AuthRequest& frame) { return on_request(frame); });
  }
  if (awaiting_ == Awaiting::frame && tag == Tag::auth_request_more) {
    return with_frame<AuthRequestMore>(
        payload, [this](AuthRequestMore& more) { call(std::move(more.value), false); });
  }
  return unexpected_frame(tag);
}

Error AuthNegotiation::on_step(AuthStep step) {
  return role_ == Role::dialler ? on_dialler_step(std::move(step))
                                : on_acceptor_step(std::move(step));
}

Error AuthNegotiation::finish(AuthStep step) {
  exchange_.reset();
  rejection_ = {};
  result_ = std::move(step);
  awaiting_ = Awaiting::nothing;
  return {};
}

std::vector<ConnectionMode> AuthNegotiation::modes_for(const AuthMethod& method) const {
  std::vector<ConnectionMode> modes = choices_.modes;
  if (!method.supports_secure_mode()) {
    std::erase(modes, ConnectionMode::secure);
  }
  return modes;
}

void AuthNegotiation::call(std::string payload, bool peer_done) {
  peer_done_ = peer_done;
  call_ = Call{exchange_.get(), std::move(payload), peer_done};
  awaiting_ = Awaiting::step;
}

// The dialler.

bool AuthNegotiation::try_next_method() {
  while (next_method_ < choices_.methods.size()) {
    const std::shared_ptr<AuthMethod>& method = choices_.methods[next_method_++];
    if (modes_for(*method).empty() || (peer_methods_ && !is_listed(*peer_methods_, method->id()))) {
      continue;
    }
    if (std::unique_ptr<AuthExchange> exchange = method->dial(context())) {
      exchange_ = std::move(exchange);
      method_ = method;
      request_sent_ = key_refused_ = false;
      finished_early_.reset();
      call({}, false);
      return true;
    }
  }
  return false;
}

Error AuthNegotiation::on_dialler_frame(Tag tag, Bytes payload) {
  if (tag == Tag::auth_bad_method) {
    return with_frame<AuthBadMethod>(
        payload, [this](const AuthBadMethod& refusal) { return on_bad_method(refusal); });
  }
  if (tag == Tag::auth_reply_more && !finished_early_) {
    return with_frame<AuthReplyMore>(
        payload, [this](AuthReplyMore& more) { call(std::move(more.value), false); });
  }
  if (tag != Tag::auth_done) {
    return unexpected_frame(tag);
  }
  return with_frame<AuthDone>(payload, [this](AuthDone& done) -> Error {
    if (!is_listed(modes_for(*method_), done.mode)) {
      return {Errc::permission_denied,
              fmt::format("the peer chose {} mode, which was not offered", name_of(done.mode))};
    }
    mode_ = done.mode;
    if (finished_early_) {
      return finish(*std::exchange(finished_early_, std::nullopt));
    }
    exchange_->on_global_id(done.global_id);
    call(std::move(done.payload), true);
    return {};
  });
}

Error AuthNegotiation::on_bad_method(const AuthBadMethod& refusal) {
  // After a refused key only cephx is left, so a peer must not add to the list.
  if (!peer_methods_) {
    peer_methods_ = refusal.methods;
  }
  std::erase_if(*peer_methods_,
                [&](uint32_t method) { return !is_listed(refusal.methods, method); });

  if (const int number = refusal.negative_errno;
      method_->id() == kAuthCephx && (number == -EIO || number == -EAGAIN || number == -EBUSY)) {
    return {Errc::io_error,
            "the peer cannot check keys at present: " + std::generic_category().message(-number)};
  }
  // A Ceph monitor answers EACCES both to a wrong key and to a method that it does not support, so
  // we also look whether the method is on its list.
  if (refusal.negative_errno != -EOPNOTSUPP && is_listed(refusal.methods, method_->id())) {
    key_refused_ = true;
    const Error reason{Errc::permission_denied,
                       fmt::format("the peer refused {} under method {}: the key is wrong, or the "
                                   "name is unknown there{}; check the keyring",
                                   auth_.own_name(), method_->name(),
                                   method_->id() == kAuthCephx ? " or has no mon caps" : "")};
    const auto* refused = dynamic_cast<const RetriableExchange*>(exchange_.get());
    std::unique_ptr<AuthExchange> next = refused != nullptr ? refused->retry(reason) : nullptr;
    if (!next) {
      return give_up_method(reason);
    }
    exchange_ = std::move(next);
    request_sent_ = false;
    call({}, false);
    return {};
  }
  const std::string offer =
      fmt::format("method {} in modes {}", method_->name(), names_of(modes_for(*method_)));
  if (try_next_method()) {
    return {};
  }
  if (earlier_failure_) {
    return earlier_failure_;
  }
  return {Errc::permission_denied,
          fmt::format("the peer does not accept {}; it takes methods {} in modes {}; {}", offer,
                      names_of(refusal.methods), names_of(refusal.modes), remedy())};
}

/// A wrong key must never end in a weaker method, so only two cases go on to another.
Error AuthNegotiation::give_up_method(const Error& reason) {
  const bool built_in_tickets = auth_.monitor_keys() && takes_tickets(peer_type_);
  // A daemon of a Ceph cluster has no key of ours, and takes a ticket instead.
  const bool unknown_to_psk = method_->id() == kAuthPsk && key_refused_;
  const bool no_ticket_to_show = method_->id() == kAuthCephx && !key_refused_;
  if (unknown_to_psk) {
    std::erase_if(*peer_methods_, [](uint32_t method) { return method != kAuthCephx; });
  }
  const Error earlier = std::exchange(earlier_failure_, reason);
  if (built_in_tickets && (unknown_to_psk || no_ticket_to_show) && try_next_method()) {
    return {};
  }
  return earlier ? Error(reason.code(),
                         fmt::format("{}. Before that, {}", reason.message(), earlier.message()))
                 : reason;
}

std::string AuthNegotiation::remedy() const {
  const bool wants_ticket =
      takes_tickets(peer_type_) && (!peer_methods_ || is_listed(*peer_methods_, kAuthCephx));
  return wants_ticket && !auth_.monitor_keys() ? auth_.monitor_keys().error().message()
                                               : "check the keyring and the ms_*_mode options";
}

Error AuthNegotiation::on_dialler_step(AuthStep step) {
  if (step.error) {
    return request_sent_ ? step.error : give_up_method(step.error);
  }
  if (peer_done_) {
    return step.done ? finish(std::move(step))
                     : Error(Errc::permission_denied, "the peer ended authentication unproven");
  }
  if (std::exchange(request_sent_, true)) {
    write(writer_, AuthRequestMore{std::move(step.payload)});
  } else {
    write(writer_, AuthRequest{method_->id(), modes_for(*method_), std::move(step.payload)});
  }
  if (step.done) {
    finished_early_ = std::move(step);
  }
  awaiting_ = Awaiting::frame;
  return {};
}

// The acceptor.

Error AuthNegotiation::on_request(AuthRequest& request) {
  requested_method_ = request.method;
  const auto known = std::ranges::find(choices_.methods, request.method, &AuthMethod::id);
  if (known != choices_.methods.end()) {
    method_ = *known;
    const auto mode = std::ranges::find_first_of(request.modes, modes_for(*method_));
    if (mode != request.modes.end()) {
      mode_ = *mode;
      exchange_ = method_->accept(context());
    }
  }
  if (!exchange_) {
    const bool lacks_cephx = request.method == kAuthCephx && known == choices_.methods.end();
    return reject(
        {Errc::permission_denied,
         fmt::format(
             "it offers method {} in modes {}, which is not allowed here{}",
             name_of(request.method), names_of(request.modes),
             lacks_cephx
                 ? "; to accept tickets, set mon_host and name cephx in the auth_*_required options"
                 : "")},
        EOPNOTSUPP);
  }
  call(std::move(request.payload), false);
  return {};
}

Error AuthNegotiation::on_acceptor_step(AuthStep step) {
  if (step.error) {
    // An exiting process can no longer check keys. It only closes the socket, because a rejection
    // would make the peer give up its session.
    return OpenSslUse() ? reject(step.error, EACCES) : OpenSslUse::refusal();
  }
  if (!step.done) {
    write(writer_, AuthReplyMore{std::move(step.payload)});
    awaiting_ = Awaiting::frame;
    return {};
  }
  write(writer_, AuthDone{step.global_id, mode_, std::move(step.payload)});
  return finish(std::move(step));
}

/// The dialler may try again on this socket.
Error AuthNegotiation::reject(Error reason, int error_number) {
  exchange_.reset();
  rejection_ = std::move(reason);
  AuthBadMethod refusal{requested_method_, -error_number, {}, choices_.modes};
  for (const std::shared_ptr<AuthMethod>& method : choices_.methods) {
    refusal.methods.push_back(method->id());
  }
  expects_ticket_ = requested_method_ != kAuthCephx && is_listed(refusal.methods, kAuthCephx);
  write(writer_, std::move(refusal));
  awaiting_ = Awaiting::request;
  return {};
}

}  // namespace msgr::protocol
