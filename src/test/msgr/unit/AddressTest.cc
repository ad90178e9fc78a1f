#include <gtest/gtest.h>

#include <random>

#include "msg/Address.h"
#include "msg/Entity.h"

namespace msgr::test {
namespace {

using Spellings = std::initializer_list<std::pair<const char*, const char*>>;

TEST(Address, EachTextFormPrintsInFull) {
  for (const auto& [text, full] : Spellings{
           {"v2:192.0.2.1:3300/7", "v2:192.0.2.1:3300/7"},
           {"v1:192.0.2.1:6789", "v1:192.0.2.1:6789/0"},
           {" 192.0.2.1\n", "v2:192.0.2.1:0/0"},
           {"any:192.0.2.1/4294967295", "192.0.2.1:0/4294967295"},
           {"[::1]:3300/7", "v2:[::1]:3300/7"},
           {"2001:DB8:0::1", "v2:[2001:db8::1]:0/0"},
           {"[fe80::1%lo]:65535", "v2:[fe80::1%1]:65535/0"},
           {"-", "-"},
           {"[::1]", "v2:[::1]:0/0"},
           {"[v2:192.0.2.1:1]", "v2:192.0.2.1:1/0"},
           {"[[::1]:1, v1:192.0.2.1:2/3]", "[v2:[::1]:1/0,v1:192.0.2.1:2/3]"},
           {"[192.0.2.1:1,[::1]]", "[v2:192.0.2.1:1/0,v2:[::1]:0/0]"},
       }) {
    EXPECT_EQ(to_string(*parse_address_list(text)), full);
  }
}

TEST(Address, BadTextIsRejectedWithWhatToChange) {
  for (const auto& [text, hint] : Spellings{
           {"", "numeric host"},
           {"localhost:3300", "numeric host"},
           {"192.0.2:1", "numeric host"},
           {"v3:192.0.2.1:1", "numeric host"},
           {"[fe80::1%no-such-link]:1", "numeric host"},
           {"[192.0.2.1:1,]", "numeric host"},
           {"192.0.2.1:65536", "port"},
           {"192.0.2.1:", "port"},
           {"192.0.2.1:-1", "port"},
           {"[::1]3300", "port"},
           {"[::1:3300", "not closed"},
           {"192.0.2.1:1/4294967296", "nonce"},
           {"192.0.2.1:1/0x7", "nonce"},
           {"\x1b[2J", "\\x1b[2J"},
       }) {
    const Error error = parse_address_list(text).error();
    EXPECT_EQ(error.code(), Errc::invalid_argument) << text;
    EXPECT_NE(error.message().find(hint), std::string::npos) << error.message();
  }
  EXPECT_FALSE(Address::parse(std::string_view("192.0.2.1\0x", 11)));
}

TEST(Address, OrderIsThatOfTheEncodedBytes) {
  for (const auto& [lower, higher] : Spellings{
           {"v1:192.0.2.9:9/9", "v2:192.0.2.1:1/1"},
           {"192.0.2.9:9/1", "192.0.2.1:1/2"},
           {"192.0.2.1:1/256", "192.0.2.1:1/1"},
           {"192.0.2.9:255", "192.0.2.1:256"},
           {"192.0.2.1:1", "192.0.2.2:1"},
           {"192.0.2.1:9", "[::1]:1"},
       }) {
    EXPECT_TRUE(*Address::parse(lower) < *Address::parse(higher)) << lower;
    EXPECT_TRUE(*Address::parse(higher) > *Address::parse(lower)) << lower;
  }
}

TEST(Address, WhateverParsesReadsBackFromItsText) {
  std::mt19937 random(2);
  const std::string alphabet = "0129af:.[]/%,v-";
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = round % 2 == 0 ? "v2:192.0.2.1:3300/7" : "[[2001:db8::1]:1/2,v1:[::]:3]";
    for (unsigned edits = random() % 4; edits > 0; --edits) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 2;
      text.replace(at, removed, 1, alphabet[random() % alphabet.size()]);
    }
    if (const Result<AddressList> list = parse_address_list(text)) {
      ++parsed;
      ASSERT_TRUE(*parse_address_list(to_string(*list)) == *list) << text;
    }
  }
  EXPECT_GT(parsed, 1000);
}

TEST(SocketAddress, KnowsWildcardsAndIgnoresPadding) {
  EXPECT_TRUE(SocketAddress().is_wildcard());
  EXPECT_TRUE(SocketAddress::parse("0.0.0.0:1")->is_wildcard());
  EXPECT_TRUE(SocketAddress::parse("[::]:1")->is_wildcard());
  EXPECT_FALSE(SocketAddress::parse("::1")->is_wildcard());
  EXPECT_FALSE(SocketAddress::parse("127.0.0.1")->is_wildcard());

  const sockaddr_in padded{AF_INET, htons(7), {htonl(INADDR_LOOPBACK)}, {1, 2, 3}};
  const auto* native = reinterpret_cast<const sockaddr*>(&padded);
  EXPECT_TRUE(SocketAddress::from_native(native, sizeof padded) ==
              *SocketAddress::parse("127.0.0.1:7"));
  EXPECT_EQ(SocketAddress::from_native(native, sizeof padded - 1).family(), AF_UNSPEC);
}

TEST(EntityName, ReadsATypeAndAnOptionalNumber) {
  for (const char* text : {"mon.0", "mds.1", "osd.9223372036854775807", "client.?", "mgr.4"}) {
    EXPECT_EQ(EntityName::parse(text)->to_string(), text);
  }
  EXPECT_TRUE(*EntityName::parse("osd") == (EntityName{EntityType::osd, -1}));
  EXPECT_EQ(to_string(EntityType{32}), "type32");
  for (const char* text : {"", "disk.1", "osd.", "osd.-2", "osd.1x", "osd.9223372036854775808"}) {
    EXPECT_EQ(EntityName::parse(text).error().code(), Errc::invalid_argument) << text;
  }
}

TEST(HostAddress, AHostIsANameOrNumeric) {
  for (const auto& [text, parts] : Spellings{
           {" Node-1.Example:3300/7\n", "node-1.example v2:0.0.0.0:3300/7"},
           {"v1:node_1", "node_1 v1:0.0.0.0:0/0"},
           {"v2:6800", "v2 v2:0.0.0.0:6800/0"},
           {"v2:v1:6800", "v1 v2:0.0.0.0:6800/0"},
           {"192.0.2.1:1", " v2:192.0.2.1:1/0"},
           {"dead::beef", " v2:[dead::beef]:0/0"},
       }) {
    const HostAddress host = *HostAddress::parse(text);
    EXPECT_EQ(host.name + " " + host.address.to_string(), parts);
  }
  for (const std::string& text : std::vector<std::string>{
           "", "192.0.2.300", "a:70000", "a:1:2", "a/b", "a b:1", "a,b", std::string(255, 'a')}) {
    EXPECT_EQ(HostAddress::parse(text).error().code(), Errc::invalid_argument) << text;
  }
}

}  // namespace
}  // namespace msgr::test
