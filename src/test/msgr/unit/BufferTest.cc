#include <gtest/gtest.h>

#include <array>
#include <random>
#include <thread>

#include "msg/Buffer.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::test {
namespace {

BufferList list_of(std::initializer_list<std::string_view> pieces) {
  BufferList list;
  for (const std::string_view piece : pieces) {
    list.append(piece);
  }
  return list;
}

TEST(Buffer, SlicesShareTheBytesAndOutliveTheOriginal) {
  Buffer whole = Buffer::copy_of("abcdef");
  const Buffer part = whole.slice(2, 3);
  EXPECT_EQ(part.data(), whole.data() + 2);
  EXPECT_EQ(whole.slice(4).text(), "ef");
  whole = {};
  EXPECT_EQ(part.text(), "cde");
}

TEST(Buffer, ARangeOutsideItThrows) {
  const Buffer buffer = Buffer::allocate(8);
  EXPECT_TRUE(buffer.slice(8).empty());
  EXPECT_THROW(buffer.slice(9), std::out_of_range);
  EXPECT_THROW(buffer.slice(4, 5), std::out_of_range);
  EXPECT_THROW(buffer.slice(1, SIZE_MAX), std::out_of_range);
  EXPECT_THROW(Buffer::allocate(SIZE_MAX), std::bad_alloc);
}

TEST(Buffer, LentMemoryIsReleasedOnceWithItsLastReference) {
  std::array<std::byte, 16> memory{};
  int releases = 0;
  BufferList list = Buffer::wrap(memory, [&] { ++releases; }).slice(4, 4);
  EXPECT_EQ(list.buffers()[0].data(), &memory[4]);
  std::vector<std::thread> sharers;
  sharers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    sharers.emplace_back([copy = list] { EXPECT_EQ(copy.slice(1, 2).size(), 2U); });
  }
  EXPECT_EQ(releases, 0);
  list.clear();
  for (std::thread& sharer : sharers) {
    sharer.join();
  }
  EXPECT_EQ(releases, 1);
}

TEST(Buffer, WithReleaseCountsApartFromTheOriginal) {
  const Buffer original = Buffer::copy_of("abc");
  int releases = 0;
  Buffer counted = original.with_release([&] { ++releases; }).slice(1);
  EXPECT_EQ(counted.data(), original.data() + 1);
  EXPECT_EQ(releases, 0);
  counted = {};
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(original.text(), "abc");
}

TEST(BufferList, ComparesBytesHoweverTheyAreSplit) {
  EXPECT_TRUE(list_of({"ab", "", "cde"}) == list_of({"a", "bcd", "e"}));
  EXPECT_FALSE(list_of({"ab", "cde"}) == list_of({"a", "bcd", "f"}));
  EXPECT_FALSE(list_of({"ab"}) == list_of({"a", "bc"}));
  EXPECT_TRUE(list_of({""}) == list_of({}));
}

TEST(BufferList, AdjacentSlicesJoinSoThatContiguousNeedsNoCopy) {
  const Buffer whole = Buffer::copy_of("abcdef");
  BufferList list = whole.slice(0, 2);
  list.append(whole.slice(2));
  EXPECT_EQ(list.contiguous().data(), whole.data());
  list.append(whole);
  EXPECT_EQ(list.contiguous().text(), "abcdefabcdef");
  ASSERT_EQ(list.iovecs().size(), 2U);
  EXPECT_EQ(list.iovecs()[1].iov_base, whole.data());
  EXPECT_EQ(list.iovecs()[1].iov_len, 6U);
}

TEST(BufferList, ReachingPastTheEndThrowsAndChangesNothing) {
  BufferList list = list_of({"ab", "cd"});
  std::array<std::byte, 3> out{};
  EXPECT_THROW(list.drop_front(5), std::out_of_range);
  EXPECT_THROW(list.take_front(5), std::out_of_range);
  EXPECT_THROW(list.slice(2, SIZE_MAX), std::out_of_range);
  EXPECT_THROW(list.copy_to(out, 2), std::out_of_range);
  EXPECT_EQ(list.to_string(), "abcd");
}

TEST(BufferList, APieceIsReleasedAsSoonAsItIsDropped) {
  int releases = 0;
  BufferList list;
  for (int i = 0; i < 8; ++i) {
    list.append(Buffer::allocate(2).with_release([&] { ++releases; }));
  }
  for (int dropped = 1; dropped <= 16; ++dropped) {
    list.drop_front(1);
    ASSERT_EQ(releases, dropped / 2);
  }
}

TEST(BufferList, BehavesAsAStringUnderRandomOperations) {
  std::mt19937 random(1);
  const auto up_to = [&](size_t most) { return random() % (most + 1); };
  BufferList list;
  std::string model;
  for (int step = 0; step < 5000; ++step) {
    const size_t offset = up_to(model.size());
    const size_t size = up_to(model.size() - offset);
    switch (up_to(7)) {
      case 0:
        ASSERT_EQ(list.take_front(offset).to_string(), model.substr(0, offset));
        model.erase(0, offset);
        break;
      case 1:
        list = list.slice(offset, size);
        model = model.substr(offset, size);
        break;
      case 2:
        list.append(list);
        model += std::string(model);
        break;
      case 3: {
        const Buffer out = Buffer::allocate(size);
        list.copy_to(out.bytes(), offset);
        ASSERT_EQ(out.text(), model.substr(offset, size));
        break;
      }
      default: {
        const Buffer piece = pattern(up_to(9), step);
        list.append(piece);
        model += piece.text();
      }
    }
    ASSERT_EQ(list.to_string(), model) << "step " << step;
    for (const Buffer& piece : list.buffers()) {
      ASSERT_FALSE(piece.empty()) << "step " << step;
    }
  }
}

}  // namespace
}  // namespace msgr::test
