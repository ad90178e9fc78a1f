// Method cephx with a ticket from the monitors. S is the ticket's session key.
//
//   AUTH_REQUEST       the ticket, and a nonce under S
//   AUTH_REPLY_MORE    a challenge under S, so that a recorded request is of no use
//   AUTH_REQUEST_MORE  the ticket, and the nonce and the challenge + 1 under S
//   AUTH_DONE          the nonce + 1 and the connection's secret under S

#include "msg/ceph/TicketMethod.h"

#include <fmt/core.h>

#include "msg/Log.h"
#include "msg/auth/Methods.h"

namespace msgr::ceph {
namespace {

constexpr size_t kConnectionSecretBytes = 64;

AuthStep sending(Result<std::string> payload) {
  return payload ? AuthStep{.payload = *std::move(payload)} : AuthStep{.error = payload.error()};
}

/// No later dial can do better.
bool is_final(const Error& error) {
  return error.code() == Errc::permission_denied || error.code() == Errc::invalid_argument;
}

/// One end's turns. The first may have to wait for the monitors, and then runs on their worker.
class TicketTurns : public ImmediateExchange {
 public:
  TicketTurns(std::shared_ptr<TicketSource> source, AuthContext context)
      : source_(std::move(source)), context_(std::move(context)) {}

  /// Whether the first turn, which gets `payload`, has what it needs.
  virtual bool is_prepared(Bytes payload) const = 0;
  virtual Error on_refused() const { return {}; }

  TicketSource& source() const { return *source_; }
  void set_renewal_error(const Error& error) { renewal_error_ = error; }

 protected:
  const std::shared_ptr<TicketSource> source_;
  const AuthContext context_;
  Error renewal_error_;
  unsigned turn_ = 0;
};

class TicketDialler final : public TicketTurns {
 public:
  using TicketTurns::TicketTurns;

  bool is_prepared(Bytes /*payload*/) const override {
    const std::shared_ptr<const Login> login = source_->credentials().login.get();
    const Ticket* ticket = ticket_in(login.get());
    // The rest of its life is for the handshake, and for a clock that runs ahead.
    return ticket != nullptr &&
           std::chrono::steady_clock::now() - login->asked_at < ticket->validity / 8 * 7;
  }

  Error on_refused() const override {
    source_->renew([](const Error& /*error*/) {});
    if (renewal_error_) {
      return {Errc::no_ticket,
              fmt::format("the peer refused the old ticket of {}, and there is no new one: {}",
                          context_.own_name, renewal_error_.message())};
    }
    return {Errc::no_ticket,
            fmt::format("the peer refused the ticket of {}; check that it is in the cluster of "
                        "mon_host and reaches its monitors, and that the clocks agree",
                        context_.own_name)};
  }

 private:
  const Ticket* ticket_in(const Login* login) const {
    const auto service = static_cast<uint32_t>(context_.peer_type);
    return login != nullptr && login->tickets.contains(service) ? &login->tickets.at(service)
                                                                : nullptr;
  }

  AuthStep answer(Bytes payload, bool peer_done) override {
    const unsigned turn = turn_++;
    if (turn == 0 && !peer_done) {
      return first_request();
    }
    if (turn == 1 && !peer_done) {
      const std::optional<uint64_t> challenge = open_challenge(ticket_->session_key, payload);
      return challenge ? request(*challenge + 1) : unproven("its challenge does not decrypt");
    }
    if (turn == 2 && peer_done) {
      return conclude(payload);
    }
    return unproven("it left out or added a step");
  }

  /// While no monitor answers, an expired ticket is worth a try: Ceph's daemons still take it.
  AuthStep first_request() {
    login_ = source_->credentials().login.get();
    ticket_ = ticket_in(login_.get());
    if (ticket_ == nullptr) {
      return {.error = {is_final(renewal_error_) ? Errc::permission_denied : Errc::no_ticket,
                        fmt::format(
                            "there is no ticket for {} daemons: {}", to_string(context_.peer_type),
                            renewal_error_ ? renewal_error_.message() : "the monitor gave none")}};
    }
    const Result<uint64_t> nonce = random_number();
    if (!nonce) {
      return {.error = nonce.error()};
    }
    nonce_ = *nonce;
    return request(std::nullopt);
  }

  AuthStep request(std::optional<uint64_t> answer) const {
    return sending(
        encode_authorizer(login_->global_id, context_.peer_type, *ticket_, {nonce_, answer}));
  }

  AuthStep conclude(Bytes payload) const {
    std::optional<Secret> secret = open_acceptance(ticket_->session_key, nonce_, payload);
    if (!secret) {
      return unproven("its reply does not answer ours");
    }
    // All daemons of a type can read the ticket, so the peer has proved its type and no more.
    return {.done = true,
            .peer_name = to_string(context_.peer_type) + ".",
            .session_key = ticket_->session_key.secret,
            .connection_secret = *std::move(secret),
            .own_number = number_under_cephx(context_.own_type, login_->global_id)};
  }

  static AuthStep unproven(std::string_view reason) {
    return denied(
        fmt::format("the peer did not prove that it can read our ticket ({}); check "
                    "that the address is in the right cluster",
                    reason));
  }

  std::shared_ptr<const Login> login_;
  const Ticket* ticket_ = nullptr;  // In `login_`.
  uint64_t nonce_ = 0;
};

class TicketAcceptor final : public TicketTurns {
 public:
  using TicketTurns::TicketTurns;

  /// A ticket that does not open may be under a key that is newer than ours. A bad proof waits too,
  /// or the delay would tell a forger how far its ticket had decrypted.
  bool is_prepared(Bytes payload) const override {
    const Result<Authorizer> authorizer = decode_authorizer(payload);
    if (!authorizer || !is_for_us(*authorizer)) {
      return true;
    }
    const std::optional<TicketContents> ticket = open(*authorizer);
    return ticket && open_proof(*authorizer, ticket->session_key);
  }

 private:
  bool is_for_us(const Authorizer& authorizer) const {
    return authorizer.service == static_cast<uint32_t>(context_.own_type);
  }

  std::optional<TicketContents> open(const Authorizer& authorizer) const {
    const std::shared_ptr<const RotatingKeys> keys = source_->credentials().rotating_keys.get();
    return keys ? open_ticket(authorizer, *keys) : std::nullopt;
  }

  AuthStep answer(Bytes payload, bool /*peer_done*/) override {
    const Result<Authorizer> authorizer = decode_authorizer(payload);
    if (!authorizer) {
      return denied("its cephx request is bad: " + authorizer.error().message());
    }
    if (!is_for_us(*authorizer)) {
      return denied(fmt::format("its ticket is for another service ({:#x}), and not for {} daemons",
                                authorizer->service, to_string(context_.own_type)));
    }
    const std::optional<TicketContents> ticket = open(*authorizer);
    if (!ticket) {
      return denied(renewal_error_ ? "its ticket cannot be checked: " + renewal_error_.message()
                                   : "its ticket is under none of our rotating keys, so it is too "
                                     "old, or from another cluster");
    }
    const std::optional<Proof> proof = open_proof(*authorizer, ticket->session_key);
    if (!proof || ticket->global_id != authorizer->global_id) {
      return denied("it does not own the ticket that it shows");
    }
    if (Error error = check(*ticket)) {
      return {.error = std::move(error)};
    }
    return turn_++ == 0 ? challenge(*ticket) : conclude(*ticket, *proof);
  }

  static std::string name_in(const TicketContents& ticket) {
    return to_string(static_cast<EntityType>(ticket.name_type)) + "." + ticket.name_id;
  }

  Error check(const TicketContents& ticket) const {
    // Policies and options go by the type in HELLO, so a client's ticket must not pass as an OSD's.
    if (ticket.name_type != static_cast<uint32_t>(context_.peer_type)) {
      return {Errc::permission_denied,
              fmt::format("it claims the type {}, but its ticket is for '{}'; the two must agree",
                          to_string(context_.peer_type), printable(name_in(ticket)))};
    }
    if (const auto over = std::chrono::system_clock::now() - ticket.expires; over.count() >= 0) {
      return {Errc::permission_denied,
              fmt::format("the ticket of {} expired {} s ago; if it is new, this host's clock is "
                          "ahead of the monitors'",
                          printable(name_in(ticket)),
                          std::chrono::duration_cast<std::chrono::seconds>(over).count())};
    }
    return {};
  }

  AuthStep challenge(const TicketContents& ticket) {
    const Result<uint64_t> random = random_number();
    if (!random) {
      return {.error = random.error()};
    }
    challenge_ = *random;
    return sending(seal_challenge(ticket.session_key, challenge_));
  }

  AuthStep conclude(const TicketContents& ticket, const Proof& proof) const {
    if (proof.answer != challenge_ + 1) {
      return denied(
          fmt::format("it does not answer our challenge, so the request of {} is a replay",
                      printable(name_in(ticket))));
    }
    Result<Secret> secret =
        context_.mode == ConnectionMode::secure ? random_secret(kConnectionSecretBytes) : Secret();
    Result<std::string> reply =
        secret ? seal_acceptance(ticket.session_key, proof.nonce, *secret) : secret.error();
    if (!reply) {
      return {.error = reply.error()};
    }
    return {.payload = *std::move(reply),
            .done = true,
            .peer_name = name_in(ticket),
            .global_id = ticket.global_id,
            .session_key = ticket.session_key.secret,
            .connection_secret = *std::move(secret),
            .peer_global_id = ticket.global_id,
            .peer_caps = ticket.caps};
  }

  uint64_t challenge_ = 0;
};

class FailedExchange final : public ImmediateExchange {
 public:
  explicit FailedExchange(Error error) : error_(std::move(error)) {}

 private:
  AuthStep answer(Bytes /*payload*/, bool /*peer_done*/) override { return {.error = error_}; }

  const Error error_;
};

/// Holds back the first turn until the monitors have been asked.
class TicketExchange final : public RetriableExchange {
 public:
  explicit TicketExchange(std::shared_ptr<TicketTurns> turns) : turns_(std::move(turns)) {}

  void step(Bytes payload, bool peer_done, Reply reply) override {
    if (std::exchange(begun_, true) || turns_->is_prepared(payload)) {
      return turns_->step(payload, peer_done, std::move(reply));
    }
    // The wait keeps nothing alive if the socket closes meanwhile.
    held_ = std::make_shared<Callback<void(const Error&)>>(
        [turns = turns_, copy = std::string(as_text(payload)), peer_done,
         reply = std::move(reply)](const Error& error) mutable {
          turns->set_renewal_error(error);
          turns->step(as_bytes(copy), peer_done, std::move(reply));
        });
    turns_->source().renew([weak = std::weak_ptr(held_)](const Error& error) {
      if (const auto held = weak.lock()) {
        (*held)(error);
      }
    });
  }

  /// Ceph remembers its challenge, so another ticket needs another socket.
  std::unique_ptr<AuthExchange> retry(Error /*refusal*/) const override {
    return std::make_unique<FailedExchange>(turns_->on_refused());
  }

 private:
  const std::shared_ptr<TicketTurns> turns_;
  std::shared_ptr<Callback<void(const Error&)>> held_;
  bool begun_ = false;
};

class TicketMethod final : public CephxMethod {
 public:
  explicit TicketMethod(std::shared_ptr<TicketSource> source) : source_(std::move(source)) {}

  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    return begin<TicketDialler>(context.peer_type, context);
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& context) override {
    return begin<TicketAcceptor>(context.own_type, context);
  }

 private:
  template <typename Turns>
  std::unique_ptr<AuthExchange> begin(EntityType service, const AuthContext& context) const {
    return takes_tickets(service)
               ? std::make_unique<TicketExchange>(std::make_shared<Turns>(source_, context))
               : nullptr;
  }

  const std::shared_ptr<TicketSource> source_;
};

}  // namespace

std::shared_ptr<AuthMethod> make_ticket_method(std::shared_ptr<TicketSource> source) {
  return std::make_shared<TicketMethod>(std::move(source));
}

}  // namespace msgr::ceph
