#include <gtest/gtest.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "msg/async/protocol/FrameCipher.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::protocol {
namespace {

/// The ciphertext and then the tag, from one plain use of OpenSSL.
std::string sealed_by_openssl(const Buffer& key, const Buffer& nonce, const Buffer& plain) {
  const auto raw = [](const Buffer& buffer) {
    return reinterpret_cast<unsigned char*>(buffer.data());
  };
  const Buffer sealed = Buffer::allocate(plain.size() + FrameCipher::kTagBytes);
  EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
  int length = 0;
  EVP_EncryptInit_ex(context, EVP_aes_128_gcm(), nullptr, raw(key), raw(nonce));
  EVP_EncryptUpdate(context, raw(sealed), &length, raw(plain), static_cast<int>(plain.size()));
  EVP_EncryptFinal_ex(context, raw(sealed), &length);
  EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, FrameCipher::kTagBytes,
                      raw(sealed) + plain.size());
  EVP_CIPHER_CTX_free(context);
  return std::string(sealed.text());
}

void transform_in_pieces(FrameCipher& cipher, MutableBytes bytes, std::mt19937& random) {
  cipher.begin_block(bytes.size());
  while (!bytes.empty()) {
    const size_t size = 1 + random() % bytes.size();
    cipher.transform(bytes.first(size), bytes.data());
    bytes = bytes.subspan(size);
  }
}

TEST(FrameCipher, ShortAndLongBlocksMatchPlainOpenSslHoweverTheyAreSplit) {
  std::mt19937 random(1);
  const Buffer key = test::pattern(FrameCipher::kKeyBytes, 1);
  const Buffer nonce = test::pattern(FrameCipher::kNonceBytes, 2);
  const auto encrypt =
      *FrameCipher::create(FrameCipher::Direction::encrypt, key.bytes(), nonce.bytes());
  const auto decrypt =
      *FrameCipher::create(FrameCipher::Direction::decrypt, key.bytes(), nonce.bytes());

  for (int round = 0; round < 2000; ++round) {
    const size_t size = 1 + random() % 1024;
    const Buffer plain = test::pattern(size, round);
    const Buffer wire = Buffer::allocate(size + FrameCipher::kTagBytes);
    std::ranges::copy(plain.bytes(), wire.data());
    transform_in_pieces(*encrypt, wire.bytes().first(size), random);
    encrypt->write_tag(wire.data() + size);
    ASSERT_EQ(wire.text(), sealed_by_openssl(key, nonce, plain)) << size;

    const bool forged = round % 2 == 1;
    if (forged) {
      wire.data()[random() % wire.size()] ^= std::byte{1};
    }
    transform_in_pieces(*decrypt, wire.bytes().first(size), random);
    ASSERT_EQ(decrypt->check_tag(wire.data() + size), !forged) << size;
    ASSERT_TRUE(forged || wire.slice(0, size).text() == plain.text()) << size;

    uint64_t counter = 0;
    std::memcpy(&counter, nonce.data() + 4, sizeof counter);
    ++counter;
    std::memcpy(nonce.data() + 4, &counter, sizeof counter);
  }
}

}  // namespace
}  // namespace msgr::protocol
