// The parts of the stack that need no peer.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

#include "msg/async/shm/CopyChoice.h"
#include "msg/async/shm/RingReader.h"
#include "msg/async/shm/RingWriter.h"
#include "msg/async/shm/SharedMemory.h"
#include "test/msgr/shm/Mappings.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::test {
namespace {

using Next = shm::RingReader::Next;

class ShmRing : public testing::Test {
 protected:
  size_t write(Bytes bytes) {
    const MutableBytes payload = writer.reserve(bytes.size());
    if (!payload.empty()) {
      std::copy_n(bytes.data(), payload.size(), payload.data());
      writer.commit(shm::RecordKind::bytes, payload.size());
    }
    return payload.size();
  }
  std::string read(size_t most = SIZE_MAX) {
    std::string text;
    while (text.size() < most && reader.peek() == Next::bytes) {
      const std::string_view part = as_text(reader.shared_bytes()).substr(0, most - text.size());
      text += part;
      reader.take(part.size());
    }
    return text;
  }

  const shm::SharedMemory memory =
      *shm::SharedMemory::map(*shm::SharedMemory::create(), shm::Side::dialler);
  const shm::Ring ring = memory.outgoing();
  shm::RingWriter writer{ring};
  shm::RingReader reader{ring};
};

TEST_F(ShmRing, AnyMixOfWritesReadsAndQuietSpellsKeepsTheStreamWhole) {
  const Buffer stream = pattern(size_t{8} << 20U, 1);
  std::mt19937 random(1);
  size_t written = 0;
  size_t arrived = 0;
  for (unsigned step = 0; arrived < stream.size(); ++step) {
    // Spells of small and of large pieces, in which now the writer leads and now the reader.
    const size_t size = 1 + random() % (size_t{64} << (step / 500 % 6 * 2));
    if (random() % 8 < (step / 300 % 2 == 0 ? 6U : 2U) && written < stream.size()) {
      written += write(stream.bytes().subspan(written, std::min(size, stream.size() - written)));
      continue;
    }
    const std::string text = read(size);
    ASSERT_EQ(text.size(), std::min(size, written - arrived));
    ASSERT_TRUE(text == stream.text().substr(arrived, text.size())) << arrived;
    arrived += text.size();
    if (const auto unused = random() % 16 == 0 ? writer.narrow_if_quiet() : std::nullopt) {
      std::ranges::for_each(*unused, shm::SharedMemory::release_pages);
    }
  }
  EXPECT_FALSE(writer.is_broken());
}

TEST_F(ShmRing, TrafficThatIsReadPromptlyTouchesOnlyTheFront) {
  const Buffer message = pattern(1000, 1);
  for (int count = 0; count < 3000; ++count) {
    ASSERT_EQ(write(message.bytes()), message.size());
    ASSERT_EQ(read(), message.text());
  }
  EXPECT_LE(resident_bytes(ring.bytes), shm::RingWriter::kLeastExtentBytes);
}

TEST_F(ShmRing, AFullRingStillTakesTheEndAndWakesItsWriterOnceWhenThereIsRoom) {
  const Buffer message = pattern(5000, 1);
  size_t written = 0;
  while (const size_t size = write(message.bytes())) {
    written += size;
  }
  EXPECT_GT(written, ring.bytes.size() * 9 / 10);
  writer.commit(shm::RecordKind::end, 0);
  writer.wake_at(writer.resume_position());
  EXPECT_EQ(read(ring.bytes.size() / 8).size(), ring.bytes.size() / 8);
  EXPECT_FALSE(reader.take_wake_request());
  read(ring.bytes.size() / 4);
  EXPECT_TRUE(reader.take_wake_request());
  read();
  EXPECT_FALSE(reader.take_wake_request());
  EXPECT_EQ(reader.peek(), Next::end);
}

TEST_F(ShmRing, ARecordKeepsTheSizeThatWasChecked) {
  write(as_bytes("abcdef"));
  EXPECT_EQ(read(2), "ab");
  ring.header_at(0).store({UINT32_MAX, shm::RecordKind::bytes});
  EXPECT_EQ(read(), "cdef");
}

TEST_F(ShmRing, MalformedRecordsAreRefused) {
  using enum shm::RecordKind;
  const auto too_long = static_cast<uint32_t>(ring.bytes.size() - sizeof(shm::RecordHeader) + 1);
  for (const shm::RecordHeader header : {shm::RecordHeader{0, bytes},
                                         {too_long, bytes},
                                         {UINT32_MAX, bytes},
                                         {15, offer},
                                         {sizeof(shm::Offer), offer},  // Of no bytes.
                                         {0, wrap},                    // At the start.
                                         {1, static_cast<shm::RecordKind>(5)}}) {
    ring.header_at(0).store(header);
    EXPECT_EQ(shm::RingReader(ring).peek(), Next::malformed) << header.payload_bytes;
  }
}

TEST_F(ShmRing, AnImpossiblePositionBreaksTheWriter) {
  for (const uint64_t claimed : {0U, 65U, 192U}) {
    shm::RingWriter own(ring);
    own.commit(shm::RecordKind::bytes, own.reserve(100).size());
    ring.control->consumed = 64;
    ASSERT_EQ(own.consumed(), 64U);
    ring.control->consumed = claimed;
    EXPECT_EQ(own.consumed(), 64U);
    EXPECT_TRUE(own.is_broken() && own.reserve(1).empty()) << claimed;
  }
}

TEST(ShmMemory, CannotChangeItsSize) {
  const Descriptor memory = *shm::SharedMemory::create();
  EXPECT_NE(ftruncate(memory.get(), 0), 0);
  EXPECT_NE(ftruncate(memory.get(), 1 << 30), 0);
  EXPECT_NE(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
}

TEST(ShmMemory, IsRefusedUnlessSealedAndOfAFittingSize) {
  const auto refusal = [](size_t ring_bytes, int seals) {
    const Descriptor memory(memfd_create("test", MFD_ALLOW_SEALING));
    EXPECT_EQ(ftruncate(memory.get(), static_cast<off_t>(shm::kControlsBytes + 2 * ring_bytes)), 0);
    EXPECT_EQ(fcntl(memory.get(), F_ADD_SEALS, seals), 0);
    return shm::SharedMemory::map(memory, shm::Side::dialler).error().message();
  };
  constexpr int kAll = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  EXPECT_EQ(refusal(1 << 16, kAll), "");
  EXPECT_NE(refusal(1 << 16, kAll & ~F_SEAL_SHRINK).find("not sealed"), std::string::npos);
  for (const size_t ring_bytes : {0, 1 << 15, 3 << 16, 1 << 23}) {
    EXPECT_NE(refusal(ring_bytes, kAll).find("wrong size"), std::string::npos) << ring_bytes;
  }
}

/// The share of 3 GiB that is copied once, where a mebibyte takes these times.
double share_copied_once(shm::CopyChoice& choice, int offer_us, int ring_us) {
  constexpr int kMebibytes = 3072;
  int once = 0;
  for (int count = 0; count < kMebibytes; ++count) {
    const bool offered = choice.wants_offers();
    const int stall = count % 7 == 0 ? 100 : 1;  // As if the thread had lost its core.
    choice.on_copied(offered, 1 << 20,
                     std::chrono::microseconds(stall * (offered ? offer_us : ring_us)));
    once += offered ? 1 : 0;
  }
  return static_cast<double>(once) / kMebibytes;
}

TEST(ShmCopyChoice, IsMisledNeitherByLateOffersNorByTheRingsFirstPageFaults) {
  using std::chrono::microseconds;
  shm::CopyChoice choice;
  for (int late = 0; late < 8; late += choice.wants_offers() ? 0 : 1) {
    choice.on_copied(true, 1 << 20, microseconds(100));
  }
  for (int count = 0; count < 40; ++count) {
    choice.on_copied(false, 256 << 10, microseconds(count < 4 ? 10'000 : 10));
  }
  EXPECT_FALSE(choice.wants_offers());
}

TEST(ShmCopyChoice, KeepsToOneCopyUnlessTheRingIsClearlyFasterAndFollowsAChange) {
  shm::CopyChoice choice;
  EXPECT_TRUE(choice.wants_offers());
  share_copied_once(choice, 100, 90);
  EXPECT_GT(share_copied_once(choice, 100, 90), 0.98);
  share_copied_once(choice, 100, 30);
  EXPECT_LT(share_copied_once(choice, 100, 30), 0.02);
  share_copied_once(choice, 100, 200);
  EXPECT_GT(share_copied_once(choice, 100, 200), 0.98);
}

}  // namespace
}  // namespace msgr::test
