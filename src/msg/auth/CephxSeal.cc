#include "msg/auth/CephxSeal.h"

#include <openssl/evp.h>

#include "msg/Encoding.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/OpenSsl.h"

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
  if (!cipher || key.size() != kAesKeyBytes ||
      !EVP_CipherInit_ex(cipher.get(), EVP_aes_128_cbc(), nullptr, octets(key.bytes()),
                         octets(as_bytes(kCephxIv)), static_cast<int>(direction)) ||
      !EVP_CipherUpdate(cipher.get(), out, &body, octets(input), static_cast<int>(input.size())) ||
      !EVP_CipherFinal_ex(cipher.get(), out + body, &tail)) {
    return std::nullopt;
  }
  return Secret(output.bytes().first(static_cast<size_t>(body) + static_cast<size_t>(tail)));
}

}  // namespace

bool suits_cephx(const Key& key) {
  return key.type == kKeyTypeAes && key.secret.size() == kAesKeyBytes;
}

Result<std::string> cephx_seal(const Key& key, SealUsage /*usage*/, Bytes contents) {
  const Secret plain = join_secret({Encoder().put(kSealVersion, kSealMagic).bytes(), contents});
  const std::optional<Secret> sealed = run_cbc(CbcDirection::encrypt, key.secret, plain.bytes());
  if (!sealed) {
    return openssl_error("cannot encrypt for cephx");
  }
  return std::string(as_text(sealed->bytes()));
}

std::optional<Secret> cephx_unseal(const Key& key, SealUsage /*usage*/, Bytes sealed) {
  const std::optional<Secret> plain = run_cbc(CbcDirection::decrypt, key.secret, sealed);
  if (!plain) {
    take_openssl_reason();
    return std::nullopt;
  }
  Decoder in(plain->bytes());
  if (in.read<uint8_t>() != kSealVersion || in.read<uint64_t>() != kSealMagic) {
    return std::nullopt;
  }
  return Secret(in.get_raw(in.remaining()));
}

Result<uint64_t> cephx_proof(const Key& key, uint64_t server_challenge, uint64_t client_challenge) {
  const Result<std::string> sealed =
      cephx_seal(key, SealUsage{}, Encoder().put(server_challenge, client_challenge).bytes());
  if (!sealed) {
    return sealed.error();
  }
  // Ceph folds the whole words of the blob, its length included.
  Encoder blob;
  Decoder words(blob.put(*sealed).bytes());
  uint64_t proof = 0;
  while (words.remaining() >= sizeof proof) {
    proof ^= words.read<uint64_t>();
  }
  return proof;
}

}  // namespace msgr
