#include "msg/auth/cephx/Rfc8009.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include <array>
#include <climits>

#include "msg/auth/KeyTable.h"
#include "msg/auth/OpenSsl.h"
#include "msg/os/Assert.h"

namespace msgr {
namespace {

constexpr size_t kCtsKeyBytes = 32;
constexpr size_t kChecksumKeyBytes = 24;
constexpr size_t kChecksumBytes = 24;
constexpr std::array<std::byte, 16> kZeroIv{};

enum class DerivedKey : uint8_t { encryption = 0xaa, integrity = 0x55 };
enum class CtsDirection { decrypt = 0, encrypt = 1 };

// OpenSSL only reads these, but has one type for what it reads and what it writes.
OSSL_PARAM text_parameter(const char* name, const char* text) {
  return OSSL_PARAM_construct_utf8_string(name, const_cast<char*>(text), 0);
}
OSSL_PARAM bytes_parameter(const char* name, Bytes bytes) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<std::byte*>(bytes.data()),
                                           bytes.size());
}

/// The RFC's KDF is that of SP 800-108 in counter mode, whose label OpenSSL calls the salt.
std::optional<Secret> derive_key(const Secret& key, uint32_t usage, DerivedKey kind) {
  const std::array label = {std::byte(usage >> 24U), std::byte(usage >> 16U),
                            std::byte(usage >> 8U), std::byte(usage), std::byte(kind)};
  const std::array parameters = {
      text_parameter(OSSL_KDF_PARAM_MAC, "HMAC"), text_parameter(OSSL_KDF_PARAM_DIGEST, "SHA384"),
      bytes_parameter(OSSL_KDF_PARAM_KEY, key.bytes()), bytes_parameter(OSSL_KDF_PARAM_SALT, label),
      OSSL_PARAM_construct_end()};
  const OpenSslOwner<EVP_KDF, EVP_KDF_free> algorithm(EVP_KDF_fetch(nullptr, "KBKDF", nullptr));
  const OpenSslOwner<EVP_KDF_CTX, EVP_KDF_CTX_free> kdf(algorithm ? EVP_KDF_CTX_new(algorithm.get())
                                                                  : nullptr);
  Secret derived(kind == DerivedKey::encryption ? kCtsKeyBytes : kChecksumKeyBytes);
  if (!kdf || EVP_KDF_derive(kdf.get(), octets(derived.mutable_bytes()), derived.size(),
                             parameters.data()) != 1) {
    return std::nullopt;
  }
  return derived;
}

std::optional<Secret> run_cts(CtsDirection direction, const Secret& key, uint32_t usage,
                              Bytes input) {
  const std::optional<Secret> cts_key = derive_key(key, usage, DerivedKey::encryption);
  const OpenSslOwner<EVP_CIPHER, EVP_CIPHER_free> algorithm(
      EVP_CIPHER_fetch(nullptr, "AES-256-CBC-CTS", nullptr));
  const OpenSslOwner<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher(EVP_CIPHER_CTX_new());
  const std::array parameters = {text_parameter(OSSL_CIPHER_PARAM_CTS_MODE, "CS3"),
                                 OSSL_PARAM_construct_end()};
  Secret output(input.size());
  int written = 0;
  // Ciphertext stealing takes all of its input in one call, and leaves nothing for a final one.
  if (!cts_key || !algorithm || !cipher || input.size() > INT_MAX ||
      !EVP_CipherInit_ex2(cipher.get(), algorithm.get(), octets(cts_key->bytes()), octets(kZeroIv),
                          static_cast<int>(direction), parameters.data()) ||
      !EVP_CipherUpdate(cipher.get(), octets(output.mutable_bytes()), &written, octets(input),
                        static_cast<int>(input.size())) ||
      static_cast<size_t>(written) != input.size()) {
    return std::nullopt;
  }
  return output;
}

std::optional<Secret> checksum_of(const Secret& key, uint32_t usage, Bytes ciphertext) {
  const std::optional<Secret> mac_key = derive_key(key, usage, DerivedKey::integrity);
  const Secret covered = join_secret({kZeroIv, ciphertext});
  Secret mac(EVP_MAX_MD_SIZE);
  if (!mac_key || EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA384", nullptr, mac_key->bytes().data(),
                            mac_key->size(), octets(covered.bytes()), covered.size(),
                            octets(mac.mutable_bytes()), mac.size(), nullptr) == nullptr) {
    return std::nullopt;
  }
  return Secret(mac.bytes().first(kChecksumBytes));
}

}  // namespace

Result<std::string> rfc8009_encrypt(const Secret& key, uint32_t usage, Bytes confounder,
                                    Bytes plain) {
  MSGR_ASSERT(confounder.size() == kRfc8009ConfounderBytes);
  const OpenSslUse use;
  if (!use) {
    return OpenSslUse::refusal();
  }
  const std::optional<Secret> ciphertext =
      run_cts(CtsDirection::encrypt, key, usage, join_secret({confounder, plain}).bytes());
  const std::optional<Secret> checksum =
      ciphertext ? checksum_of(key, usage, ciphertext->bytes()) : std::nullopt;
  if (!checksum) {
    return openssl_error("cannot encrypt with a key of type aes256k");
  }
  return std::string(as_text(ciphertext->bytes())).append(as_text(checksum->bytes()));
}

std::optional<Secret> rfc8009_decrypt(const Secret& key, uint32_t usage, Bytes encrypted) {
  const OpenSslUse use;
  if (!use || encrypted.size() < kRfc8009ConfounderBytes + kChecksumBytes) {
    return std::nullopt;
  }
  const Bytes ciphertext = encrypted.first(encrypted.size() - kChecksumBytes);
  const std::optional<Secret> checksum = checksum_of(key, usage, ciphertext);
  const bool authentic =
      checksum && CRYPTO_memcmp(checksum->bytes().data(), encrypted.last(kChecksumBytes).data(),
                                kChecksumBytes) == 0;
  const std::optional<Secret> plain =
      authentic ? run_cts(CtsDirection::decrypt, key, usage, ciphertext) : std::nullopt;
  if (!plain) {
    take_openssl_reason();
    return std::nullopt;
  }
  return Secret(plain->bytes().subspan(kRfc8009ConfounderBytes));
}

}  // namespace msgr
