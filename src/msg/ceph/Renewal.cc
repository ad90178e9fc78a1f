#include "msg/ceph/Renewal.h"

#include <fmt/core.h>

#include "msg/ceph/MonitorWire.h"

namespace msgr::ceph {

Renewal::Step Renewal::on_login(Login login) {
  login_ = std::make_shared<const Login>(std::move(login));
  credentials_.login.set(login_);
  stage_ = needs_rotating_keys_ ? Stage::rotating_keys : Stage::idle;
  return needs_rotating_keys_ ? make_rotating_keys_request() : nullptr;
}

Renewal::Step Renewal::begin(TimePoint now) {
  const Result<KeyEntry> key = keyring_->find(name_);
  const Result<std::string> request =
      key ? encode_login_request(*key, login_->server_challenge, kTicketServices, login_.get())
          : key.error();
  if (!request) {
    return request.error();
  }
  stage_ = Stage::tickets;
  asked_at_ = now;
  hastened_to_ = TimePoint::max();
  return make_auth_request(*request);
}

Renewal::Step Renewal::on_reply(Bytes front) {
  const Stage stage = std::exchange(stage_, Stage::idle);
  const Result<KeyEntry> key = keyring_->find(name_);
  const Result<Bytes> answer = key ? decode_auth_reply(front) : key.error();
  Error error = answer.error();
  if (answer && stage == Stage::tickets) {
    Step step = take_tickets(*answer, *key);
    if (step) {
      return step;
    }
    error = step.error();
  } else if (answer) {
    Result<RotatingKeys> keys = decode_rotating_keys(*answer, *key);
    if (keys) {
      credentials_.rotating_keys.set(std::make_shared<const RotatingKeys>(*std::move(keys)));
      return MessagePtr();
    }
    error = keys.error();
  }
  return Error(error.code(), fmt::format("it gave {} no {}: {}", name_,
                                         stage == Stage::tickets ? "new tickets" : "rotating keys",
                                         error.message()));
}

Renewal::Step Renewal::take_tickets(Bytes answer, const Key& key) {
  Result<LoginReply> reply = decode_login_reply(answer, key, login_.get());
  if (!reply) {
    return reply.error();
  }
  return on_login(
      {login_->global_id, login_->server_challenge, asked_at_, std::move(reply->tickets)});
}

Duration Renewal::shortest_validity() const {
  Duration shortest = Duration::max();
  for (const auto& [service, ticket] : login_->tickets) {
    shortest = std::min(shortest, ticket.validity);
  }
  return shortest;
}

Duration Renewal::share_of(Duration span) const {
  constexpr int64_t kShares = 1024;
  return span / kShares * static_cast<int64_t>(login_->global_id % kShares);
}

void Renewal::hasten(TimePoint now) {
  hastened_to_ = std::min(hastened_to_, now + share_of(std::chrono::seconds(30)));
}

TimePoint Renewal::due_at() const {
  const Duration validity = shortest_validity();
  const TimePoint usual = login_->asked_at + validity / 2 - share_of(validity / 8);
  return std::max(std::min(usual, hastened_to_), allowed_at());
}

TimePoint Renewal::allowed_at() const { return login_->asked_at + std::chrono::seconds(1); }

}  // namespace msgr::ceph
