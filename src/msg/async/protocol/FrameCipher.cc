#include "msg/async/protocol/FrameCipher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/modes.h>
#include <openssl/provider.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "msg/async/protocol/FrameLayout.h"
#include "msg/os/Assert.h"
#include "msg/os/OpenSslUse.h"

namespace msgr::protocol {
namespace {

constexpr int kSameDirection = -1;
constexpr size_t kShortBlockBytes = 512;

const unsigned char* octets(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

std::array<OSSL_PARAM, 2> tag_parameter(const std::byte* tag) {
  return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, const_cast<std::byte*>(tag),
                                   FrameCipher::kTagBytes),
           OSSL_PARAM_END}};
}

bool finish_block(EVP_CIPHER_CTX* context) {
  std::array<unsigned char, kCipherBlockBytes> none{};
  int length = 0;
  return EVP_CipherFinal_ex(context, none.data(), &length) == 1;
}

/// Whether GCM may be computed outside the provider that `gcm` came from. A host can be in FIPS
/// mode by its default properties, or by loading no provider but a validated one, of any name.
bool may_bypass_provider(const EVP_CIPHER_CTX* gcm) {
  const OSSL_PROVIDER* provider = EVP_CIPHER_get0_provider(EVP_CIPHER_CTX_get0_cipher(gcm));
  return EVP_default_properties_is_fips_enabled(nullptr) == 0 && provider != nullptr &&
         std::string_view(OSSL_PROVIDER_get0_name(provider)) == "default";
}

}  // namespace

Result<std::unique_ptr<FrameCipher>> FrameCipher::create(Direction direction, Bytes key,
                                                         Bytes nonce) {
  MSGR_ASSERT(key.size() == kKeyBytes && nonce.size() == kNonceBytes);
  const OpenSslUse use;
  if (!use) {
    return OpenSslUse::refusal();
  }
  std::unique_ptr<FrameCipher> cipher(new FrameCipher);
  cipher->nonce_prefix_ = load<uint32_t>(nonce.data());
  cipher->first_counter_ = load<uint64_t>(nonce.data() + sizeof(uint32_t));
  cipher->encrypting_ = direction == Direction::encrypt;
  const auto set_up = [&key](EVP_CIPHER_CTX*& context, const EVP_CIPHER* algorithm, bool encrypt) {
    context = EVP_CIPHER_CTX_new();
    return context != nullptr && EVP_CipherInit_ex(context, algorithm, nullptr, octets(key.data()),
                                                   nullptr, encrypt ? 1 : 0) == 1;
  };
  bool ready = set_up(cipher->long_gcm_, EVP_aes_128_gcm(), cipher->encrypting_);
  if (ready && may_bypass_provider(cipher->long_gcm_)) {
    if (set_up(cipher->aes_, EVP_aes_128_ecb(), true)) {
      cipher->short_gcm_ = CRYPTO_gcm128_new(cipher.get(), aes_block);
    }
    cipher->shortest_long_block_ = kShortBlockBytes + 1;
    ready = cipher->short_gcm_ != nullptr;
  }
  if (!ready || cipher->failed_) {
    return Error(Errc::no_resources, "OpenSSL cannot set up AES-128-GCM; check its configuration");
  }
  return cipher;
}

FrameCipher::~FrameCipher() {
  OpenSslUse::release(short_gcm_, CRYPTO_gcm128_release);
  OpenSslUse::release(aes_, EVP_CIPHER_CTX_free);
  OpenSslUse::release(long_gcm_, EVP_CIPHER_CTX_free);
}

void FrameCipher::aes(const unsigned char* in, unsigned char* out, size_t size) const {
  const bool ok = EVP_Cipher(aes_, out, in, static_cast<unsigned>(size)) > 0;
  failed_ |= !ok;
}

void FrameCipher::aes_block(const unsigned char* in, unsigned char* out, const void* self) {
  static_cast<const FrameCipher*>(self)->aes(in, out, kCipherBlockBytes);
}

/// The last four bytes of `counter` are a big-endian number, which rises by one for each block.
void FrameCipher::aes_counter_blocks(const unsigned char* in, unsigned char* out, size_t blocks,
                                     const void* self, const unsigned char* counter) {
  const size_t size = blocks * kCipherBlockBytes;
  std::array<unsigned char, kShortBlockBytes> stream{};
  MSGR_ASSERT(size <= stream.size());
  uint32_t count = 0;
  std::memcpy(&count, counter + kNonceBytes, sizeof count);
  for (size_t at = 0; at < size; at += kCipherBlockBytes) {
    std::memcpy(&stream[at], counter, kNonceBytes);
    std::memcpy(&stream[at + kNonceBytes], &count, sizeof count);
    count = __builtin_bswap32(__builtin_bswap32(count) + 1);
  }
  static_cast<const FrameCipher*>(self)->aes(stream.data(), stream.data(), size);
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, in + at, sizeof word);
    word ^= load<uint64_t>(reinterpret_cast<const std::byte*>(&stream[at]));
    std::memcpy(out + at, &word, sizeof word);
  }
}

void FrameCipher::begin_block(size_t size) {
  const uint64_t counter = first_counter_ + blocks_++;
  std::array<unsigned char, kNonceBytes> nonce{};
  std::memcpy(nonce.data(), &nonce_prefix_, sizeof nonce_prefix_);
  std::memcpy(nonce.data() + sizeof nonce_prefix_, &counter, sizeof counter);
  failed_ |= blocks_ == 0;
  short_block_ = size < shortest_long_block_;
  if (short_block_) {
    CRYPTO_gcm128_setiv(short_gcm_, nonce.data(), nonce.size());
  } else {
    failed_ |=
        EVP_CipherInit_ex(long_gcm_, nullptr, nullptr, nullptr, nonce.data(), kSameDirection) != 1;
  }
}

void FrameCipher::transform(Bytes in, std::byte* out) {
  auto* next = reinterpret_cast<unsigned char*>(out);
  if (short_block_) {
    const auto run = encrypting_ ? CRYPTO_gcm128_encrypt_ctr32 : CRYPTO_gcm128_decrypt_ctr32;
    const int status = run(short_gcm_, octets(in.data()), next, in.size(), aes_counter_blocks);
    failed_ |= status != 0;
    return;
  }
  constexpr size_t kLongestCall = size_t{1} << 30U;  // OpenSSL's length is an int.
  while (!in.empty()) {
    const size_t part = std::min(in.size(), kLongestCall);
    int written = 0;
    failed_ |=
        EVP_CipherUpdate(long_gcm_, next, &written, octets(in.data()), static_cast<int>(part)) != 1;
    in = in.subspan(part);
    next += part;
  }
}

void FrameCipher::write_tag(std::byte* tag) {
  if (short_block_) {
    CRYPTO_gcm128_tag(short_gcm_, reinterpret_cast<unsigned char*>(tag), kTagBytes);
  } else {
    failed_ |= !finish_block(long_gcm_) ||
               EVP_CIPHER_CTX_get_params(long_gcm_, tag_parameter(tag).data()) != 1;
  }
}

bool FrameCipher::check_tag(const std::byte* tag) {
  if (failed_) {
    return false;
  }
  if (short_block_) {
    return CRYPTO_gcm128_finish(short_gcm_, octets(tag), kTagBytes) == 0;
  }
  return EVP_CIPHER_CTX_set_params(long_gcm_, tag_parameter(tag).data()) == 1 &&
         finish_block(long_gcm_);
}

}  // namespace msgr::protocol
