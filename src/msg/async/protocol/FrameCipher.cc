#include "msg/async/protocol/FrameCipher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <array>

#include "msg/Assert.h"
#include "msg/async/protocol/Wire.h"

namespace msgr::protocol {
namespace {

constexpr int kSameDirection = -1;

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

}  // namespace

Result<std::unique_ptr<FrameCipher>> FrameCipher::create(Direction direction, Bytes key,
                                                         Bytes nonce) {
  MSGR_ASSERT(key.size() == kKeyBytes && nonce.size() == kNonceBytes);
  std::unique_ptr<FrameCipher> cipher(new FrameCipher);
  cipher->nonce_prefix_ = load<uint32_t>(nonce.data());
  cipher->first_counter_ = load<uint64_t>(nonce.data() + sizeof(uint32_t));
  cipher->context_ = EVP_CIPHER_CTX_new();
  if (cipher->context_ == nullptr ||
      EVP_CipherInit_ex(cipher->context_, EVP_aes_128_gcm(), nullptr, octets(key.data()), nullptr,
                        direction == Direction::encrypt ? 1 : 0) != 1) {
    return Error(Errc::no_resources, "OpenSSL cannot set up AES-128-GCM; check its configuration");
  }
  return cipher;
}

FrameCipher::~FrameCipher() { EVP_CIPHER_CTX_free(context_); }

void FrameCipher::begin_block() {
  const uint64_t counter = first_counter_ + blocks_++;
  std::array<unsigned char, kNonceBytes> nonce{};
  std::memcpy(nonce.data(), &nonce_prefix_, sizeof nonce_prefix_);
  std::memcpy(nonce.data() + sizeof nonce_prefix_, &counter, sizeof counter);
  failed_ |= blocks_ == 0;
  failed_ |=
      EVP_CipherInit_ex(context_, nullptr, nullptr, nullptr, nonce.data(), kSameDirection) != 1;
}

void FrameCipher::transform(Bytes in, std::byte* out) {
  constexpr size_t kLongestCall = size_t{1} << 30U;  // OpenSSL's length is an int.
  while (!in.empty()) {
    const size_t part = std::min(in.size(), kLongestCall);
    int written = 0;
    failed_ |= EVP_CipherUpdate(context_, reinterpret_cast<unsigned char*>(out), &written,
                                octets(in.data()), static_cast<int>(part)) != 1;
    in = in.subspan(part);
    out += part;
  }
}

void FrameCipher::write_tag(std::byte* tag) {
  failed_ |= !finish_block(context_) ||
             EVP_CIPHER_CTX_get_params(context_, tag_parameter(tag).data()) != 1;
}

bool FrameCipher::check_tag(const std::byte* tag) {
  return !failed_ && EVP_CIPHER_CTX_set_params(context_, tag_parameter(tag).data()) == 1 &&
         finish_block(context_);
}

}  // namespace msgr::protocol
