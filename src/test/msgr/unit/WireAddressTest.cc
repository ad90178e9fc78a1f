#include <gtest/gtest.h>

#include "msg/async/protocol/ControlFrames.h"
#include "test/msgr/unit/Hex.h"

namespace msgr::protocol {
namespace {

/// The addresses that `hex` encodes, as text, or `rejected`.
std::string decoded_addresses(const std::string& hex) {
  const std::string bytes = test::from_hex(hex);
  Decoder in(as_bytes(bytes));
  AddressList addresses;
  get_field(in, addresses);
  EXPECT_EQ(in.remaining(), 0U);
  return in.error() ? "rejected" : to_string(addresses);
}

std::string hex_zeros(size_t bytes) {
  std::string digits(2 * bytes, '0');
  return digits;
}

TEST(WireAddress, AVectorOfBothFamiliesHasCephsLayoutAndEveryTruncationIsRejected) {
  const std::string text = "[v2:192.0.2.1:3300/7,v1:[::1]:6789/0]";
  const std::string hex =
      "0202000000"
      "0101011c000000020000000700000010000000"
      "02000ce4c0000201" +
      hex_zeros(8) +
      "0101012800000001000000000000001c000000"
      "0a001a85" +
      hex_zeros(19) + "01" + hex_zeros(4);
  Encoder out;
  out.put(*parse_address_list(text));
  EXPECT_EQ(as_text(out.bytes()), test::from_hex(hex));
  EXPECT_EQ(decoded_addresses(hex), text);
  for (size_t digits = 0; digits < hex.size(); digits += 2) {
    ASSERT_EQ(decoded_addresses(hex.substr(0, digits)), "rejected") << digits;
  }
}

TEST(WireAddress, OlderAndNewerFormsAreRead) {
  EXPECT_EQ(decoded_addresses("00 000000 07000000 0002 1a85 c0000201" + hex_zeros(120)),
            "v1:192.0.2.1:6789/7");
  EXPECT_EQ(decoded_addresses("00 000000 00000000" + hex_zeros(128)), "-");
  EXPECT_EQ(decoded_addresses("01 0101 0c000000 00000000 00000000 00000000"), "-");
  EXPECT_EQ(decoded_addresses("01 0901 1e000000 02000000 07000000 10000000 0200 0ce4 c0000201" +
                              hex_zeros(8) + "abcd"),
            "v2:192.0.2.1:3300/7");
}

TEST(WireAddress, WhatCannotBeAnAddressIsRejected) {
  for (const std::string& hex : std::initializer_list<std::string>{
           "03",
           "02 00000000",
           "02 ffffffff",
           "01 0202 0c000000" + hex_zeros(12),
           "01 0101 1d000000 02000000 00000000 11000000 0200" + hex_zeros(15),
           "01 0101 29000000 02000000 00000000 1d000000 0a00" + hex_zeros(27),
           "01 0101 0e000000 02000000 00000000 02000000 0100",
       }) {
    EXPECT_EQ(decoded_addresses(hex), "rejected") << hex;
  }
}

TEST(Goodbye, APeersReasonIsShortenedAndStaysText) {
  EXPECT_EQ(Goodbye::from({Errc::over_limit, "full"}).to_error().code(), Errc::over_limit);
  const Error error = Goodbye{.code = 1000, .reason = "\n" + std::string(5000, 'x')}.to_error();
  EXPECT_EQ(error.code(), Errc::connection_lost);
  EXPECT_EQ(error.message().find('\n'), std::string::npos);
  EXPECT_LT(error.message().size(), 1000U);
}

}  // namespace
}  // namespace msgr::protocol
