// Method cephx towards a Ceph monitor. Towards other daemons it is ceph/TicketMethod.

#include <fmt/core.h>

#include "msg/auth/AuthName.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/auth/cephx/CephxLogin.h"
#include "msg/auth/cephx/CephxSeal.h"

namespace msgr {
namespace {

class CephxDialler final : public ImmediateExchange {
 public:
  CephxDialler(std::shared_ptr<KeyringFile> keyring, AuthContext context, LoginPlan plan)
      : keyring_(std::move(keyring)), context_(std::move(context)), plan_(std::move(plan)) {}

  void on_global_id(uint64_t global_id) override { login_.global_id = global_id; }

 private:
  AuthStep answer(Bytes payload, bool peer_done) override {
    const unsigned turn = turn_++;
    if (turn == 0 && !peer_done) {
      return first_request();
    }
    if (turn == 1 && !peer_done) {
      return answer_challenge(payload);
    }
    if (turn == 2 && peer_done) {
      return read_tickets(payload);
    }
    return unproven("it left out or added a step");
  }

  AuthStep first_request() {
    const Result<KeyEntry> keys = keyring_->find(context_.own_name);
    if (!keys) {
      return {.error = keys.error()};
    }
    if (!suits_cephx(*keys)) {
      return denied(
          fmt::format("cephx needs a key of type aes or aes256k, which that of {} in {} is not",
                      context_.own_name, printable(keyring_->path())));
    }
    key_ = keys->current();
    return {.payload = encode_name_request(RequestForm::to_monitor, context_,
                                           plan_.earlier ? plan_.earlier->global_id : 0)};
  }

  AuthStep answer_challenge(Bytes payload) {
    Decoder in(payload);
    in.read<uint8_t>();  // The version.
    if (in.get(login_.server_challenge).error()) {
      return unproven("its challenge does not decode");
    }
    login_.asked_at = std::chrono::steady_clock::now();
    Result<std::string> request =
        encode_login_request(key_, login_.server_challenge, plan_.services, plan_.earlier.get());
    return request ? AuthStep{.payload = *std::move(request)} : AuthStep{.error = request.error()};
  }

  AuthStep read_tickets(Bytes payload) {
    Result<LoginReply> reply =
        decode_login_reply(payload, std::exchange(key_, {}), plan_.earlier.get());
    if (!reply) {
      return unproven("its reply is bad: " + reply.error().message());
    }
    // The reply could be a replay. The auth signature shows that the peer knows the session key.
    AuthStep step{.done = true,
                  .peer_name = std::string(kMonitorsName),
                  .session_key = reply->tickets.at(kAuthService).session_key.secret,
                  .connection_secret = std::move(reply->connection_secret),
                  .own_number = number_under_cephx(context_.own_type, login_.global_id)};
    if (plan_.on_login) {
      login_.tickets = std::move(reply->tickets);
      plan_.on_login(std::move(login_));
    }
    return step;
  }

  AuthStep unproven(std::string_view reason) const {
    return denied(
        fmt::format("the monitor did not prove that it holds the key of {} ({}); check "
                    "that the address is in the right cluster",
                    context_.own_name, reason));
  }

  const std::shared_ptr<KeyringFile> keyring_;
  const AuthContext context_;
  const LoginPlan plan_;
  Key key_;
  Login login_;
  unsigned turn_ = 0;
};

class LoginMethod final : public CephxMethod {
 public:
  LoginMethod(std::shared_ptr<KeyringFile> keyring, std::function<LoginPlan()> plan)
      : keyring_(std::move(keyring)), plan_(std::move(plan)) {}

  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    if (context.peer_type != EntityType::mon) {
      return nullptr;
    }
    return with_current_keys(
        keyring_, std::make_shared<CephxDialler>(keyring_, context, plan_ ? plan_() : LoginPlan()));
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override { return nullptr; }

 private:
  const std::shared_ptr<KeyringFile> keyring_;
  const std::function<LoginPlan()> plan_;
};

}  // namespace

std::shared_ptr<AuthMethod> make_cephx_method(std::shared_ptr<KeyringFile> keyring,
                                              std::function<LoginPlan()> plan) {
  return std::make_shared<LoginMethod>(std::move(keyring), std::move(plan));
}

}  // namespace msgr
