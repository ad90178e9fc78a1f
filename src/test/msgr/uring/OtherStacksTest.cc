// Messengers on async+uring with messengers on other stacks.

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

struct End {
  const char* options;
  const char* stack;
};

constexpr End kPosix{"ms_type=async+posix", "posix"};
constexpr End kUring{"ms_type=async+uring", "uring"};
constexpr End kAuto{"ms_type=async+auto ms_async_auto_stacks=uring,posix", "uring"};

TEST(UringAndOtherStacks, TalkInBothDirections) {
  for (const auto& [server, client] :
       {std::pair{kPosix, kUring}, {kUring, kPosix}, {kAuto, kPosix}, {kUring, kAuto}}) {
    SCOPED_TRACE(std::string(client.options) + " dials " + server.options);
    Pair pair(osd({.policy = Policy::stateless_server(), .options = server.options}),
              {.options = client.options});
    EXPECT_EQ(pair.accepted->info().stack, server.stack);
    EXPECT_EQ(pair.dialled->info().stack, client.stack);
    for (const size_t size : {size_t{64}, 300 * kKilobyte}) {
      send_range(pair.dialled, 0, 4, size);
      send_range(pair.accepted, 0, 4, size);
      pair.server.receive_range(0, 4, size);
      pair.client.receive_range(0, 4, size);
    }
  }
}

TEST(UringAndOtherStacks, CarriesTheSetUpOfSharedMemory) {
  const std::string options = "ms_type=async+auto ms_async_auto_stacks=shm,uring";
  Pair pair(osd({.policy = Policy::stateless_server(), .options = options}), {.options = options});
  EXPECT_EQ(pair.client.round_trip(pair.dialled)->info().stack, "shm");
}

}  // namespace
}  // namespace msgr::test
