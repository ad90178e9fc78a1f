#include <gtest/gtest.h>

#include <random>

#include "msg/Encoding.h"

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
