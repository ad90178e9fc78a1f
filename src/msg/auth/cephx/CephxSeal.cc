#include "msg/auth/cephx/CephxSeal.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "msg/Encoding.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/OpenSsl.h"
#include "msg/auth/cephx/Rfc8009.h"

namespace msgr {
namespace {

constexpr std::string_view kCephxIv = "cephsageyudagreg";
constexpr uint8_t kSealVersion = 1;
constexpr uint64_t kSealMagic = 0xff009cad8826aa55;
constexpr size_t kAesBlockBytes = 16;

enum class CbcDirection { decrypt = 0, encrypt = 1 };

std::optional<Secret> run_cbc(CbcDirection direction, const Secret& key, Bytes input) {
  const OpenSslUse use;
  if (!use) {
    return std::nullopt;
  }
  const OpenSslOwner<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher(EVP_CIPHER_CTX_new());
  Secret output(input.size() + kAesBlockBytes);
  unsigned char* out = octets(output.mutable_bytes());
  int body = 0;
  int tail = 0;
  if (!cipher ||
      !EVP_CipherInit_ex(cipher.get(), EVP_aes_128_cbc(), nullptr, octets(key.bytes()),
                         octets(as_bytes(kCephxIv)), static_cast<int>(direction)) ||
      !EVP_CipherUpdate(cipher.get(), out, &body, octets(input), static_cast<int>(input.size())) ||
      !EVP_CipherFinal_ex(cipher.get(), out + body, &tail)) {
    return std::nullopt;
  }
  return Secret(output.bytes().first(static_cast<size_t>(body) + static_cast<size_t>(tail)));
}

Result<std::string> encrypt_envelope(const Key& key, SealUsage usage, Bytes plain) {
  if (key.type == kKeyTypeAes256k) {
    const Result<Secret> confounder = random_secret(kRfc8009ConfounderBytes);
    if (!confounder) {
      return confounder.error();
    }
    return rfc8009_encrypt(key.secret, static_cast<uint32_t>(usage), confounder->bytes(), plain);
  }
  const std::optional<Secret> sealed = run_cbc(CbcDirection::encrypt, key.secret, plain);
  if (!sealed) {
    return openssl_error("cannot encrypt for cephx");
  }
  return std::string(as_text(sealed->bytes()));
}

std::optional<Secret> decrypt_envelope(const Key& key, SealUsage usage, Bytes sealed) {
  if (key.type == kKeyTypeAes256k) {
    return rfc8009_decrypt(key.secret, static_cast<uint32_t>(usage), sealed);
  }
  std::optional<Secret> plain = run_cbc(CbcDirection::decrypt, key.secret, sealed);
  if (!plain) {
    take_openssl_reason();
  }
  return plain;
}

Error unsuitable_key_error(const Key& key) {
  return {Errc::invalid_argument,
          fmt::format("cephx cannot use a key of type {} with {} bytes; it takes aes (type 1) with "
                      "16 bytes, or aes256k (type 2) with at least 32",
                      key.type, key.secret.size())};
}

/// Ceph's proof is the XOR of the whole words.
uint64_t fold_words(Bytes bytes) {
  Decoder words(bytes);
  uint64_t folded = 0;
  while (words.remaining() >= sizeof folded) {
    folded ^= words.read<uint64_t>();
  }
  return folded;
}

Result<uint64_t> proof_by_hmac(const Secret& key, Bytes challenges) {
  Secret mac(SHA256_DIGEST_LENGTH);
  const OpenSslUse use;
  if (!use || EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.bytes().data(), key.size(),
                        octets(challenges), challenges.size(), octets(mac.mutable_bytes()),
                        mac.size(), nullptr) == nullptr) {
    return openssl_error("cannot answer the monitor's challenge");
  }
  return fold_words(mac.bytes());
}

}  // namespace

bool suits_cephx(const Key& key) {
  return (key.type == kKeyTypeAes && key.secret.size() == kAesKeyBytes) ||
         (key.type == kKeyTypeAes256k && key.secret.size() >= kAes256kKeyBytes);
}

Result<std::string> cephx_seal(const Key& key, SealUsage usage, Bytes contents) {
  if (!suits_cephx(key)) {
    return unsuitable_key_error(key);
  }
  const Secret plain = join_secret({Encoder().put(kSealVersion, kSealMagic).bytes(), contents});
  return encrypt_envelope(key, usage, plain.bytes());
}

std::optional<Secret> cephx_unseal(const Key& key, SealUsage usage, Bytes sealed) {
  const std::optional<Secret> plain =
      suits_cephx(key) ? decrypt_envelope(key, usage, sealed) : std::nullopt;
  if (!plain) {
    return std::nullopt;
  }
  Decoder in(plain->bytes());
  if (in.read<uint8_t>() != kSealVersion || in.read<uint64_t>() != kSealMagic) {
    return std::nullopt;
  }
  return Secret(in.get_raw(in.remaining()));
}

Result<uint64_t> cephx_proof(const Key& key, uint64_t server_challenge, uint64_t client_challenge) {
  if (!suits_cephx(key)) {
    return unsuitable_key_error(key);
  }
  Encoder challenges;
  challenges.put(server_challenge, client_challenge);
  if (key.type == kKeyTypeAes256k) {
    return proof_by_hmac(key.secret, challenges.bytes());
  }
  const Result<std::string> sealed = cephx_seal(key, SealUsage{}, challenges.bytes());
  if (!sealed) {
    return sealed.error();
  }
  return fold_words(Encoder().put(*sealed).bytes());  // With its length in front.
}

}  // namespace msgr
