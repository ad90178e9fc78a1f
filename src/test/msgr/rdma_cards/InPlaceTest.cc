// Large sections are not copied, on the card that MSGR_TEST_CARD names.
#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Bulk.h"

namespace msgr::test {
namespace {

/// The sections are sent back to back, with small messages between them.
void expect_in_place(Node& sender, const ConnectionRef& connection, Node& receiver) {
  const Buffer own = pattern(kMegabyte + 5, 2);
  const std::vector<Buffer> sections = {allocate_pattern(sender, 2 * kMegabyte, 1),
                                        sender->register_memory(own.bytes(), [own] {})->slice(3),
                                        allocate_pattern(sender, 256 * kKilobyte + 1, 3)};
  size_t payload_bytes = 0;
  for (const Buffer& section : sections) {
    send(connection, carrying(section));
    send(connection, numbered(1, 10));
    payload_bytes += section.size();
  }
  for (const Buffer& section : sections) {
    EXPECT_EQ(receiver.receive()->data, BufferList(section));
    receiver.receive_range(1, 2, 10);
  }
  EXPECT_TRUE(copied_little(sender, payload_bytes)) << "at the sender";
  EXPECT_TRUE(copied_little(receiver, payload_bytes)) << "at the receiver";
}

TEST(RegisteredSections, AreCopiedAtNeitherEndOnTheirWayToTheListener) {
  Pair pair;
  expect_in_place(pair.client, pair.dialled, pair.server);
}

// On iWARP it matters who dialled, since that end must send first.
TEST(RegisteredSections, AreCopiedAtNeitherEndOnTheirWayToTheDialler) {
  Pair pair;
  expect_in_place(pair.server, pair.accepted, pair.client);
}

}  // namespace
}  // namespace msgr::test
