// cephx's envelope and proof with keys of type aes256k.

#include "msg/auth/cephx/CephxSeal.h"
#include "msg/auth/cephx/Rfc8009.h"
#include "test/msgr/auth/Fixtures.h"
#include "test/msgr/unit/Hex.h"

namespace msgr::test {
namespace {

/// The bytes 0, 1, 2 and so on.
std::string counting_bytes(size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    bytes += static_cast<char>(bytes.size());
  }
  return bytes;
}

Key counting_key(size_t size, uint16_t type = kKeyTypeAes256k) {
  return {.type = type, .secret = Secret(as_bytes(counting_bytes(size)))};
}

std::string opened(const std::optional<Secret>& secret) {
  return secret ? std::string(as_text(secret->bytes())) : "(refused)";
}

TEST(Aes256k, MatchesTheVectorsOfRfc8009) {
  struct Vector {
    size_t plain_bytes;
    const char* confounder;
    const char* encrypted;
  };
  const Secret key(
      as_bytes(from_hex("6d404d37faf79f9df0d33568d320669800eb4836472ea8a026d16b7182460c52")));
  for (const Vector& vector : std::initializer_list<Vector>{
           {0, "f764e9fa15c276478b2c7d0c4e5f58e4",
            "41f53fa5bfe7026d91faf9be959195a0"
            "58707273a96a40f0a01960621ac612748b9bbfbe7eb4ce3c"},
           {6, "b80d3251c1f6471494256ffe712d0b9a",
            "4ed7b37c2bcac8f74f23c1cf07e62bc7b75fb3f637b9"
            "f559c7f664f69eab7b6092237526ea0d1f61cb20d69d10f2"},
           {16, "53bf8a0d105265d4e276428624ce5e63",
            "bc47ffec7998eb91e8115cf8d19dac4bbbe2e163e87dd37f49beca92027764f6"
            "8cf51f14d798c2273f35df574d1f932e40c4ff255b36a266"},
           {21, "763e65367e864f02f55153c7e3b58af1",
            "40013e2df58e8751957d2878bcd2d6fe101ccfd556cb1eae79db3c3ee86429f2b2a602ac86"
            "fef6ecb647d6295fae077a1feb517508d2c16b4192e01f62"}}) {
    const std::string plain = counting_bytes(vector.plain_bytes);
    const std::string encrypted = from_hex(vector.encrypted);
    EXPECT_EQ(*rfc8009_encrypt(key, 2, as_bytes(from_hex(vector.confounder)), as_bytes(plain)),
              encrypted);
    EXPECT_EQ(opened(rfc8009_decrypt(key, 2, as_bytes(encrypted))), plain);
  }
}

TEST(Aes256k, TheProofMatchesAnotherImplementations) {
  EXPECT_EQ(*cephx_proof(counting_key(32), 0x1122334455667788, 0x0102030405060708),
            0xff603040e5eb4b04);
}

TEST(Aes256k, AnEnvelopeOfAnySizeOpensAndIsNeverTheSameTwice) {
  const Key key = counting_key(32);
  for (size_t size = 0; size < 50; ++size) {
    const std::string contents = counting_bytes(size);
    const std::string sealed = *cephx_seal(key, SealUsage::ticket, as_bytes(contents));
    EXPECT_EQ(sealed.size(), size + 49);
    EXPECT_NE(sealed, *cephx_seal(key, SealUsage::ticket, as_bytes(contents)));
    EXPECT_EQ(opened(cephx_unseal(key, SealUsage::ticket, as_bytes(sealed))), contents);
    EXPECT_EQ(opened(rfc8009_decrypt(key.secret, 0x30, as_bytes(sealed))),
              from_hex("01 55aa2688ad9c00ff") + contents);
  }
}

TEST(Aes256k, AnotherUsageADamagedEnvelopeAndAMissingMagicAreRefused) {
  const Key key = counting_key(32);
  const auto opens = [&](const std::string& bytes, SealUsage usage = SealUsage::authorizer) {
    return cephx_unseal(key, usage, as_bytes(bytes)).has_value();
  };
  const std::string sealed = *cephx_seal(key, SealUsage::authorizer, as_bytes("contents"));
  ASSERT_TRUE(opens(sealed));
  EXPECT_FALSE(opens(sealed, SealUsage::authorizer_reply));
  EXPECT_FALSE(opens(sealed + 'x'));
  for (size_t at = 0; at < sealed.size(); ++at) {
    std::string flipped = sealed;
    flipped[at] = static_cast<char>(flipped[at] ^ 1);
    EXPECT_FALSE(opens(flipped)) << at;
    EXPECT_FALSE(opens(sealed.substr(0, at))) << at;
  }
  for (const char* plain : {"", "01", "01 55aa2688ad9c00fe", "02 55aa2688ad9c00ff"}) {
    EXPECT_FALSE(opens(*rfc8009_encrypt(key.secret, 0x10, as_bytes(counting_bytes(16)),
                                        as_bytes(from_hex(plain)))));
  }
}

TEST(Aes256k, AllOfALongerKeyCounts) {
  const Key key = counting_key(64);
  const std::string sealed = *cephx_seal(key, SealUsage::ticket, as_bytes("contents"));
  EXPECT_EQ(opened(cephx_unseal(key, SealUsage::ticket, as_bytes(sealed))), "contents");
  for (const Key& shorter : {counting_key(32), counting_key(63)}) {
    EXPECT_FALSE(cephx_unseal(shorter, SealUsage::ticket, as_bytes(sealed)));
    EXPECT_NE(*cephx_proof(shorter, 1, 2), *cephx_proof(key, 1, 2));
  }
}

TEST(Aes256k, AKeyWhoseSizeDoesNotSuitItsTypeIsRefused) {
  const std::string sealed = *cephx_seal(counting_key(16, kKeyTypeAes), SealUsage::ticket, {});
  for (const Key& key :
       {counting_key(16), counting_key(31), counting_key(32, kKeyTypeAes), counting_key(16, 3)}) {
    EXPECT_FALSE(suits_cephx(key));
    EXPECT_TRUE(mentions(cephx_seal(key, SealUsage::ticket, {}).error().message(), "cannot use"));
    EXPECT_TRUE(mentions(cephx_proof(key, 1, 2).error().message(), "cannot use"));
    EXPECT_FALSE(cephx_unseal(key, SealUsage::ticket, as_bytes(sealed)));
  }
}

}  // namespace
}  // namespace msgr::test
