#include "msg/async/protocol/Handshake.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "msg/os/OpenSslUse.h"

namespace msgr::protocol {
namespace {

constexpr size_t kSignatureBytes = 32;
/// Room for the banner and the ordinary frames beside one of the largest size.
constexpr size_t kTranscriptSlackBytes = size_t{16} << 10U;

/// Empty if OpenSSL fails.
std::string sign(const Secret& key, std::string_view transcript) {
  std::string signature(kSignatureBytes, '\0');
  if (key.empty()) {
    return signature;
  }
  const OpenSslUse use;
  if (!use || HMAC(EVP_sha256(), key.bytes().data(), static_cast<int>(key.size()),
                   reinterpret_cast<const unsigned char*>(transcript.data()), transcript.size(),
                   reinterpret_cast<unsigned char*>(signature.data()), nullptr) == nullptr) {
    return {};
  }
  return signature;
}

Error start_encrypting(const Secret& secret, Role role, FrameReader& reader, FrameWriter& writer) {
  constexpr size_t kKey = FrameCipher::kKeyBytes;
  constexpr size_t kNonce = FrameCipher::kNonceBytes;
  if (secret.size() < kKey + 2 * kNonce) {
    return {Errc::permission_denied, "the authentication method gave no secret for secure mode"};
  }
  const Bytes key = secret.bytes().first(kKey);
  Bytes incoming = secret.bytes().subspan(kKey, kNonce);
  Bytes outgoing = secret.bytes().subspan(kKey + kNonce, kNonce);
  if (role == Role::acceptor) {
    std::swap(incoming, outgoing);
  }
  auto decrypt = FrameCipher::create(FrameCipher::Direction::decrypt, key, incoming);
  auto encrypt = FrameCipher::create(FrameCipher::Direction::encrypt, key, outgoing);
  if (!decrypt || !encrypt) {
    return decrypt ? encrypt.error() : decrypt.error();
  }
  reader.secure(std::move(*decrypt));
  writer.secure(std::move(*encrypt));
  return {};
}

}  // namespace

Handshake::Handshake(const Setup& setup, const AuthRegistry& auth, FrameReader& reader,
                     FrameWriter& writer)
    : setup_(setup),
      reader_(reader),
      writer_(writer),
      auth_(setup.role, setup.own_type, auth, writer) {
  writer_.write_banner({setup_.banner_features, kRevision1});
  record_sent();
}

void Handshake::record_sent() {
  const BufferList& output = writer_.output();
  const size_t size = writer_.total_bytes() - sent_.size();
  sent_ += output.slice(output.size() - size, size).to_string();
}

Error Handshake::on_bytes(Bytes bytes) {
  if (stage_ >= Stage::signature) {
    return {};
  }
  if (received_.size() + bytes.size() > setup_.max_frame_bytes + kTranscriptSlackBytes) {
    return {Errc::too_large, "the peer's handshake is too long; see ms_max_handshake_frame_bytes"};
  }
  received_ += as_text(bytes);
  return {};
}

Error Handshake::on_banner(const Banner& banner) {
  if ((banner.supported & kRevision1) == 0) {
    return {Errc::not_supported, "the peer speaks only msgr2.0; it needs Ceph 15.2.5 or later"};
  }
  if (const uint64_t lacking = banner.required & ~setup_.banner_features; lacking != 0) {
    return {
        Errc::not_supported,
        fmt::format("the peer requires protocol features that this end lacks ({:#x})", lacking)};
  }
  greeting_.banner_features = banner.supported & setup_.banner_features;
  write(writer_, HelloFrame{setup_.own_type, setup_.peer_address});
  record_sent();
  stage_ = Stage::hello;
  return {};
}

Error Handshake::on_frame(Tag tag, Bytes payload) {
  if (stage_ == Stage::hello && tag == Tag::hello) {
    return with_frame<HelloFrame>(payload,
                                  [this](const HelloFrame& hello) { return on_hello(hello); });
  }
  if (stage_ == Stage::signature && tag == Tag::auth_signature) {
    return on_signature(payload);
  }
  if (stage_ == Stage::auth) {
    return after_auth(auth_.on_frame(tag, payload));
  }
  return unexpected_frame(tag);
}

Error Handshake::on_hello(const HelloFrame& hello) {
  if (setup_.expected_type != EntityType::any && hello.type != setup_.expected_type) {
    return {Errc::wrong_peer, fmt::format("the peer is of type {}, but was dialled as {}",
                                          to_string(hello.type), to_string(setup_.expected_type))};
  }
  greeting_.peer_type = hello.type;
  greeting_.seen_as = hello.peer_address;
  stage_ = Stage::auth;
  return auth_.start(hello.type);
}

Error Handshake::on_auth_step(AuthStep step) { return after_auth(auth_.on_step(std::move(step))); }

/// Records what the negotiation has just written, and moves on if it has finished.
Error Handshake::after_auth(Error error) {
  record_sent();
  std::optional<AuthStep> result = auth_.take_result();
  return result ? send_signature(*std::move(result)) : std::move(error);
}

Error Handshake::send_signature(AuthStep step) {
  greeting_.mode = auth_.mode();
  greeting_.authenticated_name = std::move(step.peer_name);
  greeting_.auth_method = auth_.method_name();
  greeting_.peer_global_id = step.peer_global_id;
  greeting_.peer_caps = std::move(step.peer_caps);
  greeting_.own_number = step.own_number;
  const std::string signature = sign(step.session_key, std::exchange(received_, {}));
  expected_signature_ = sign(step.session_key, std::exchange(sent_, {}));
  if (signature.empty() || expected_signature_.empty()) {
    return {Errc::no_resources, "OpenSSL cannot compute HMAC-SHA256; check its configuration"};
  }
  if (greeting_.mode == ConnectionMode::secure) {
    if (Error error = start_encrypting(step.connection_secret, setup_.role, reader_, writer_)) {
      return error;
    }
  }
  if (const uint64_t waived = greeting_.banner_features & (kNoDataCrc | kNoCrc); waived != 0) {
    const Checksums left = (waived & kNoCrc) != 0 ? Checksums::none : Checksums::all_but_data;
    reader_.set_checksums(left);
    writer_.set_checksums(left);
  }
  writer_.write_control(Tag::auth_signature, as_bytes(signature));
  stage_ = Stage::signature;
  return {};
}

Error Handshake::on_signature(Bytes signature) {
  if (signature.size() != kSignatureBytes ||
      CRYPTO_memcmp(signature.data(), expected_signature_.data(), kSignatureBytes) != 0) {
    return {Errc::corrupt, "the handshake's signature is wrong: it was changed on the way"};
  }
  stage_ = Stage::done;
  return {};
}

}  // namespace msgr::protocol
