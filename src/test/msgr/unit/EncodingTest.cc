#include <gtest/gtest.h>

#include <random>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "msg/Encoding.h"
#include "test/msgr/unit/Hex.h"

namespace msgr::test {
namespace {

using namespace std::string_view_literals;

struct Tree {
  std::string name;
  std::optional<double> weight;
  std::map<uint16_t, std::string> labels;
  std::vector<Tree> children;

  void encode(Encoder& out) const {
    out.versioned(1, 1, [&] { out.put(name, weight, labels, children); });
  }
  void decode(Decoder& in) {
    in.versioned(1, [&] { in.get(name, weight, labels, children); });
  }
  bool operator==(const Tree&) const = default;
};

Tree sample_tree() {
  return {"root", 0.5, {{1, "a"}, {2, ""}}, {Tree{"leaf", {}, {}, {}}, Tree{}}};
}

TEST(Encoding, WritesCephsBytes) {
  Encoder out;
  out.put(uint16_t{0x0102}, int32_t{-2}, true, "hi", std::vector<uint8_t>{7},
          std::optional<uint8_t>(), BufferList(Buffer::copy_of("z")));
  out.versioned(3, 2, [&] { out.put(uint8_t{9}); });
  EXPECT_EQ(as_text(out.bytes()),
            "\2\1"
            "\xfe\xff\xff\xff"
            "\1"
            "\2\0\0\0hi"
            "\1\0\0\0\7"
            "\0"
            "\1\0\0\0z"
            "\3\2\1\0\0\0\x09"sv);
}

/// Also reads it back, and sees every truncation fail.
template <typename T>
void expect_encoding(const T& value, std::string_view hex) {
  SCOPED_TRACE(hex);
  const std::string bytes = from_hex(hex);
  EXPECT_EQ(as_text(Encoder().put(value).bytes()), bytes);
  for (size_t size = 0; size <= bytes.size(); ++size) {
    Decoder in(as_bytes(bytes).first(size));
    const T decoded = in.read<T>();
    EXPECT_TRUE(size < bytes.size() ? in.error().code() == Errc::malformed
                                    : !in.error() && in.remaining() == 0 && decoded == value)
        << size;
  }
}

TEST(Encoding, ContainersHaveCephsBytes) {
  expect_encoding(std::set<uint16_t>{2, 1}, "02000000 0100 0200");
  expect_encoding(std::set<uint16_t, std::greater<>>{2, 1}, "02000000 0200 0100");
  expect_encoding(std::unordered_set<std::string>{"a"}, "01000000 01000000 61");
  expect_encoding(std::map<uint8_t, bool>{{7, true}, {8, false}}, "02000000 0701 0800");
  expect_encoding(std::unordered_map<uint8_t, std::set<uint8_t>>{{7, {}}}, "01000000 07 00000000");
  expect_encoding(std::array<uint16_t, 2>{1, 2}, "0100 0200");
  expect_encoding(std::array<std::string, 1>{"a"}, "01000000 61");
  expect_encoding(std::array<char, 0>{}, "");
}

TEST(Encoding, NamesAddressesAndBuffersHaveCephsBytes) {
  expect_encoding(EntityName{EntityType::osd, 3}, "04 0300000000000000");
  expect_encoding(EntityName{}, "08 ffffffffffffffff");
  const Address address = *Address::parse("v2:192.0.2.1:3300/7");
  const std::string hex =
      "01 0101 1c000000 02000000 07000000 10000000 0200 0ce4 c0000201 0000000000000000";
  expect_encoding(address, hex);
  expect_encoding(AddressList{address}, "02 01000000" + hex);
  expect_encoding(AddressList{}, "02 00000000");
  expect_encoding(std::set{address}, "01000000" + hex);

  const Buffer encoded = Encoder().put(Buffer::copy_of("hi"), Buffer()).to_buffer();
  EXPECT_EQ(encoded.text(), from_hex("02000000 6869 00000000"));
  Decoder in(encoded.bytes());
  EXPECT_EQ(in.read<Buffer>().text(), "hi");
  EXPECT_TRUE(in.read<Buffer>().empty());
  EXPECT_FALSE(in.error());
}

TEST(Encoding, DurationsHaveCephsBytesAndNeverOverflow) {
  using namespace std::chrono;
  expect_encoding(2s + 1ns, "02000000 01000000");
  expect_encoding(1500ms, "01000000 0065cd1d");
  expect_encoding(-1500ms, "ffffffff 009b32e2");
  expect_encoding(2h, "201c0000 00000000");
  expect_encoding(seconds(INT32_MAX) - 1ns, "feffff7f ffc99a3b");
  expect_encoding(duration<uint64_t, std::nano>(7), "00000000 07000000");
  EXPECT_EQ(as_text(Encoder().put(nanoseconds::max(), hours::min()).bytes()),
            from_hex("ffffff7f 00000000 01000080 00000000"));

  const Buffer encoded = Encoder().put(-61s).to_buffer();
  EXPECT_EQ(Decoder(encoded.bytes()).read<minutes>(), -1min);
  duration<uint64_t> positive;
  duration<int16_t, std::milli> narrow;
  EXPECT_TRUE(Decoder(encoded.bytes()).get(positive).error());
  EXPECT_TRUE(Decoder(encoded.bytes()).get(narrow).error());
}

TEST(Encoding, KeysThatAreChosenToCollideAreRefused) {
  constexpr uint64_t kKeys = 5000;
  std::vector<uint64_t> keys(kKeys);
  std::ranges::generate(keys, std::mt19937_64());
  const auto decode = [&keys] {
    const Buffer encoded = Encoder().put(keys).to_buffer();
    Decoder in(encoded.bytes());
    const size_t buckets = in.read<std::unordered_set<uint64_t>>().bucket_count();
    return std::pair(in.error(), buckets);
  };
  const auto [error, buckets] = decode();
  EXPECT_FALSE(error);
  for (uint64_t i = 0; i < kKeys; ++i) {
    keys[i] = i * buckets;
  }
  EXPECT_NE(decode().first.message().find("one bucket"), std::string::npos);
}

/// As a program might have given an encoding to a type that had none.
template <typename Base>
struct WithOwnEncoding : Base {
  void encode(Encoder& out) const { out.put(uint8_t{42}); }
  void decode(Decoder& in) { in.read<uint8_t>(); }
  bool operator==(const WithOwnEncoding& /*other*/) const { return true; }
};

struct ShortText : std::array<char, 2> {
  operator std::string_view() const { return {data(), size()}; }
  operator Address() const { return {}; }
  operator Buffer() const { return {}; }
};

TEST(Encoding, ATypesOwnEncodingComesFirst) {
  const auto check = []<typename... Bases>() {
    (expect_encoding(WithOwnEncoding<Bases>{}, "2a"), ...);
  };
  check.
  operator()<std::set<int>, std::unordered_map<int, int>, std::map<int, int>, std::array<int, 2>,
             std::chrono::seconds, Buffer, Address, AddressList, EntityName>();
  EXPECT_EQ(as_text(Encoder().put(ShortText{{'h', 'i'}}).bytes()), from_hex("02000000 6869"));
}

TEST(Encoding, NestedValuesReadBackAndEveryTruncationFails) {
  const Buffer encoded = Encoder().put(sample_tree()).to_buffer();
  Decoder whole(encoded.bytes());
  EXPECT_TRUE(whole.read<Tree>() == sample_tree());
  EXPECT_FALSE(whole.error());
  EXPECT_EQ(whole.remaining(), 0U);
  for (size_t size = 0; size < encoded.size(); ++size) {
    Decoder in(encoded.bytes().first(size));
    in.read<Tree>();
    ASSERT_EQ(in.error().code(), Errc::malformed) << size;
  }
}

TEST(Encoding, AnOlderDecoderSkipsNewFieldsUnlessTheyAreRequired) {
  Encoder out;
  out.versioned(3, 2, [&] { out.put(uint8_t{1}, "new"); }).put(uint8_t{42});

  Decoder older(out.bytes(), 9);
  older.versioned(2, [&] {
    EXPECT_EQ(older.version(), 3);
    EXPECT_EQ(older.read<uint8_t>(), 1);
  });
  EXPECT_EQ(older.version(), 9);
  EXPECT_EQ(older.read<uint8_t>(), 42);

  Decoder too_old(out.bytes());
  too_old.versioned(1, [] { ADD_FAILURE() << "the fields were read"; });
  EXPECT_NE(too_old.error().message().find("version 2"), std::string::npos);
}

TEST(Encoding, ABlockCannotReadPastItsEndAndTheFirstFailureStays) {
  Encoder out;
  out.versioned(1, 1, [&] { out.put(uint8_t{1}); }).put(~uint64_t{0});
  Decoder in(out.bytes());
  in.versioned(1, [&] { EXPECT_EQ(in.read<uint16_t>(), 0); });
  EXPECT_EQ(in.read<uint8_t>(), 0);
  in.fail("a later reason");
  EXPECT_NE(in.error().message().find("cut short"), std::string::npos);
}

TEST(Encoding, HugeCountsAndDeepNestingAreRefused) {
  Decoder huge(as_bytes("\xff\xff\xff\xff..."));
  EXPECT_TRUE(huge.read<std::vector<uint64_t>>().empty());
  EXPECT_TRUE(huge.error());

  Decoder addresses(as_bytes("\2\xff\xff\xff\xff..."));
  EXPECT_TRUE(addresses.read<AddressList>().empty());
  EXPECT_TRUE(addresses.error());

  Tree deep;
  for (int depth = 0; depth < 100; ++depth) {
    Tree parent;
    parent.children.push_back(std::move(deep));
    deep = std::move(parent);
  }
  const Buffer encoded = Encoder().put(deep).to_buffer();
  Decoder in(encoded.bytes());
  in.read<Tree>();
  EXPECT_NE(in.error().message().find("nested"), std::string::npos);
}

TEST(Encoding, DamagedInputFailsOrDecodesToNoMoreThanItHolds) {
  std::mt19937 random(3);
  for (int round = 0; round < 2000; ++round) {
    const Buffer encoded = Encoder().put(sample_tree()).to_buffer();
    const size_t at = random() % encoded.size();
    encoded.bytes()[at] = static_cast<std::byte>(random());
    Decoder in(encoded.bytes());
    const Tree tree = in.read<Tree>();
    ASSERT_TRUE(in.error() || Encoder().put(tree).bytes().size() <= encoded.size()) << round;
  }
}

}  // namespace
}  // namespace msgr::test
