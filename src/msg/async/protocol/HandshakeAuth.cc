// The choice of an authentication method and mode, and the turns of its exchange.

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "msg/async/protocol/Handshake.h"
#include "msg/auth/Methods.h"

#include "msg/os/OpenSslUse.h"

namespace msgr::protocol {
namespace {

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

}  // namespace

AuthContext Handshake::auth_context() const {
  return {setup_.own_type, auth_.own_name(), greeting_.peer_type, greeting_.mode};
}

std::vector<ConnectionMode> Handshake::modes_for(const AuthMethod& method) const {
  std::vector<ConnectionMode> modes = choices_.modes;
  if (!method.supports_secure_mode()) {
    std::erase(modes, ConnectionMode::secure);
  }
  return modes;
}

void Handshake::call_auth(std::string payload, bool peer_done) {
  peer_done_ = peer_done;
  auth_call_ = AuthCall{exchange_.get(), std::move(payload), peer_done};
  stage_ = Stage::auth_step;
}

// The dialler.

bool Handshake::try_next_method(const AuthBadMethod* refusal) {
  while (next_method_ < choices_.methods.size()) {
    const std::shared_ptr<AuthMethod>& method = choices_.methods[next_method_++];
    if (modes_for(*method).empty() ||
        (refusal != nullptr && !is_listed(refusal->methods, method->id()))) {
      continue;
    }
    if (std::unique_ptr<AuthExchange> exchange = method->dial(auth_context())) {
      exchange_ = std::move(exchange);
      method_ = method;
      request_sent_ = false;
      finished_early_.reset();
      call_auth({}, false);
      return true;
    }
  }
  return false;
}

Error Handshake::on_dialler_frame(Tag tag, Bytes payload) {
  if (tag == Tag::auth_bad_method) {
    return with_frame<AuthBadMethod>(
        payload, [this](const AuthBadMethod& refusal) { return on_bad_method(refusal); });
  }
  if (tag == Tag::auth_reply_more && !finished_early_) {
    return with_frame<AuthReplyMore>(
        payload, [this](AuthReplyMore& more) { call_auth(std::move(more.value), false); });
  }
  if (tag != Tag::auth_done) {
    return unexpected_frame(tag);
  }
  return with_frame<AuthDone>(payload, [this](AuthDone& done) -> Error {
    if (!is_listed(modes_for(*method_), done.mode)) {
      return {Errc::permission_denied,
              fmt::format("the peer chose {} mode, which was not offered", name_of(done.mode))};
    }
    greeting_.mode = done.mode;
    if (finished_early_) {
      return finish_auth(*std::exchange(finished_early_, std::nullopt));
    }
    call_auth(std::move(done.payload), true);
    return {};
  });
}

Error Handshake::on_bad_method(const AuthBadMethod& refusal) {
  // Only an unsuitable method leads on to the next: a rejected key must not end in a weaker one.
  // A monitor answers a method that it does not know with EACCES, but leaves it off its list.
  if (refusal.negative_errno != -EOPNOTSUPP && is_listed(refusal.methods, method_->id())) {
    return {Errc::permission_denied,
            fmt::format("the peer refused {} under method {}: the key is wrong, or the name is "
                        "unknown there; check the keyring",
                        auth_.own_name(), method_->name())};
  }
  const std::string offer =
      fmt::format("method {} in modes {}", method_->name(), names_of(modes_for(*method_)));
  if (try_next_method(&refusal)) {
    return {};
  }
  return {Errc::permission_denied,
          fmt::format("the peer does not accept {}; it takes methods {} in modes {}; check the "
                      "keyring and the ms_*_mode options",
                      offer, names_of(refusal.methods), names_of(refusal.modes))};
}

Error Handshake::on_dialler_step(AuthStep step) {
  if (step.error) {
    return step.error;
  }
  if (peer_done_) {
    return step.done ? finish_auth(std::move(step))
                     : Error(Errc::permission_denied, "the peer ended authentication unproven");
  }
  if (std::exchange(request_sent_, true)) {
    send(AuthRequestMore{std::move(step.payload)});
  } else {
    send(AuthRequest{method_->id(), modes_for(*method_), std::move(step.payload)});
  }
  if (step.done) {
    finished_early_ = std::move(step);
  }
  stage_ = Stage::auth_frame;
  return {};
}

// The acceptor.

Error Handshake::on_auth_request(AuthRequest& request) {
  method_id_ = request.method;
  const auto known = std::ranges::find(choices_.methods, request.method, &AuthMethod::id);
  if (known != choices_.methods.end()) {
    method_ = *known;
    const auto mode = std::ranges::find_first_of(request.modes, modes_for(*method_));
    if (mode != request.modes.end()) {
      greeting_.mode = *mode;
      exchange_ = method_->accept(auth_context());
    }
  }
  if (!exchange_) {
    return reject({Errc::permission_denied,
                   fmt::format("it offers method {} in modes {}, which is not allowed here",
                               name_of(request.method), names_of(request.modes))},
                  EOPNOTSUPP);
  }
  call_auth(std::move(request.payload), false);
  return {};
}

Error Handshake::on_acceptor_step(AuthStep step) {
  if (step.error) {
    // A process that is exiting cannot check keys, and its refusal would end the peer's session.
    return OpenSslUse() ? reject(step.error, EACCES) : OpenSslUse::refusal();
  }
  if (!step.done) {
    send(AuthReplyMore{std::move(step.payload)});
    stage_ = Stage::auth_frame;
    return {};
  }
  send(AuthDone{step.global_id, greeting_.mode, std::move(step.payload)});
  return finish_auth(std::move(step));
}

/// The dialler may try again on this socket.
Error Handshake::reject(Error reason, int error_number) {
  exchange_.reset();
  rejection_ = std::move(reason);
  AuthBadMethod refusal{method_id_, -error_number, {}, choices_.modes};
  for (const std::shared_ptr<AuthMethod>& method : choices_.methods) {
    refusal.methods.push_back(method->id());
  }
  send(std::move(refusal));
  stage_ = Stage::auth_request;
  return {};
}

}  // namespace msgr::protocol
