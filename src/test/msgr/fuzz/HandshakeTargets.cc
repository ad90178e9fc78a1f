// The handshake in both roles with every built-in method, and what cephx finds under its seals.

#include <future>

#include "msg/async/protocol/Handshake.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/cephx/CephxSeal.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

using namespace protocol;

constexpr std::array kMethodLists = {"none", "psk", "cephx", "psk cephx none"};

/// The dialler is client.admin, and the acceptor a monitor.
const AuthRegistry& registry_for(Role role, size_t methods) {
  static std::map<std::pair<Role, size_t>, std::shared_ptr<AuthRegistry>> made;
  std::shared_ptr<AuthRegistry>& registry = made[{role, methods}];
  if (!registry) {
    MessengerOptions options;
    options.name.type = role == Role::dialler ? EntityType::client : EntityType::mon;
    static const std::string keyring = file_with(kKeyring);
    std::ignore = options.config.set("keyring", keyring);
    std::ignore = options.config.set("auth_client_required", kMethodLists.at(methods));
    std::ignore = options.config.set("auth_service_required", kMethodLists.at(methods));
    registry = *AuthRegistry::create(options, Logger(no_log()));
  }
  return *registry;
}

AuthStep step_of(AuthExchange& exchange, std::string_view payload, bool peer_done) {
  // The answer comes from another thread if the keyring has to be read again.
  std::promise<AuthStep> promise;
  std::future<AuthStep> future = promise.get_future();
  exchange.step(as_bytes(payload), peer_done,
                [promise = std::move(promise)](AuthStep step) mutable {
                  promise.set_value(std::move(step));
                });
  AuthStep answer = future.get();
  check_printable(answer.error);
  return answer;
}

class HandshakeEnd {
 public:
  HandshakeEnd(Role role, size_t methods)
      : handshake_({.role = role,
                    .own_type = role == Role::dialler ? EntityType::client : EntityType::mon,
                    .max_frame_bytes = kMaxFrameBytes},
                   registry_for(role, methods), reader_, writer_) {}

  void receive(std::string_view stream) {
    for (Bytes input = as_bytes(stream); !error_ && !done() && !input.empty();) {
      const Bytes before = input;
      const FrameReader::Event event = reader_.read(input);
      error_ = handshake_.on_bytes(before.first(before.size() - input.size()));
      if (!error_) {
        error_ = handle(event);
      }
      while (const auto call = error_ ? std::nullopt : handshake_.take_auth_call()) {
        error_ = handshake_.on_auth_step(step_of(*call->exchange, call->payload, call->peer_done));
      }
    }
    check_printable(error_);
  }

  std::string take_output() { return std::exchange(writer_.output(), {}).to_string(); }
  bool done() const { return handshake_.done(); }
  const Greeting& greeting() const { return handshake_.greeting(); }

 private:
  static constexpr size_t kMaxFrameBytes = 1024;

  Error handle(FrameReader::Event event) {
    switch (event) {
      case FrameReader::Event::need_more:
        return {};
      case FrameReader::Event::banner:
        return handshake_.on_banner(reader_.banner());
      case FrameReader::Event::error:
        return reader_.error();
      default:
        return handshake_.on_frame(reader_.tag(), reader_.payload());
    }
  }

  FrameReader reader_{kMaxFrameBytes};
  FrameWriter writer_;
  Handshake handshake_;
  Error error_;
};

void fuzz_handshake(std::string_view input) {
  const uint8_t choice = take_byte(input);
  const size_t methods = choice / 2 % kMethodLists.size();
  HandshakeEnd end(choice % 2 == 0 ? Role::dialler : Role::acceptor, methods);
  end.receive(input);
  // No script, not even the record of a good handshake, can prove a name.
  MSGR_ASSERT(!end.done() || end.greeting().authenticated_name.empty());
}

Seeds handshake_seeds() {
  Seeds seeds;
  for (size_t methods = 0; methods < kMethodLists.size(); ++methods) {
    HandshakeEnd dialler(Role::dialler, methods);
    HandshakeEnd acceptor(Role::acceptor, methods);
    std::string to_dialler(1, static_cast<char>(2 * methods));
    std::string to_acceptor(1, static_cast<char>(2 * methods + 1));
    for (int round = 0; round < 8; ++round) {
      const std::string request = dialler.take_output();
      const std::string reply = acceptor.take_output();
      acceptor.receive(request);
      dialler.receive(reply);
      to_acceptor += request;
      to_dialler += reply;
    }
    MSGR_ASSERT(dialler.done() == (kMethodLists.at(methods) != std::string_view("cephx")));
    seeds.insert(seeds.end(), {to_dialler, to_acceptor});
  }
  return seeds;
}

constexpr std::string_view kSessionKey = "the session key.";

/// The input is a challenge, then the parts of the monitor's last reply. Every second part is
/// sealed here, as a peer that has the key could.
void fuzz_cephx(std::string_view input) {
  static const Secret key = parse_keyring(kKeyring, "")->at("client.admin").secret;
  const auto exchange = registry_for(Role::dialler, 2)
                            .for_dialling(EntityType::mon)
                            .methods.at(0)
                            ->dial({EntityType::client, "client.admin", EntityType::mon});
  step_of(*exchange, "", false);
  if (step_of(*exchange, take_piece(input), false).error) {
    return;
  }
  Encoder reply;
  reply.put_raw(as_bytes(take_piece(input)));
  reply.put(*cephx_seal({.secret = key}, SealUsage::session_key, as_bytes(take_piece(input))));
  reply.put_raw(as_bytes(take_piece(input)));
  const std::string secret = *cephx_seal({.secret = Secret(as_bytes(kSessionKey))},
                                         SealUsage::connection_secret, as_bytes(input));
  reply.put(as_text(Encoder().put(secret).bytes()));
  const AuthStep step = step_of(*exchange, as_text(reply.bytes()), true);
  MSGR_ASSERT(step.error || step.session_key.size() >= kAesKeyBytes);
}

Seeds cephx_seeds() {
  const auto encoded = [](const auto&... fields) {
    return std::string(as_text(Encoder().put(fields...).bytes()));
  };
  return {piece("\1challeng") + piece(encoded(uint16_t{0x100}, 0, '\1', 1, 0x20, '\1')) +
          piece(encoded('\1', kKeyTypeAes, uint64_t{0}, uint16_t{16}).append(kSessionKey) +
                encoded(3600, 0)) +
          piece(encoded('\0', "ticket")) + encoded(std::string(64, 's'))};
}

}  // namespace

std::vector<Target> handshake_targets() {
  return {{"handshake", fuzz_handshake, handshake_seeds}, {"cephx", fuzz_cephx, cephx_seeds}};
}

}  // namespace msgr::fuzz
