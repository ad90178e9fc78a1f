#include "msg/async/SocketDelivery.h"

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace msgr::test {
namespace {

using Events = std::vector<std::string>;

class SocketDeliveryTest : public testing::Test, public SocketEvents {
 protected:
  SocketDeliveryTest() { delivery.start(*this); }

  size_t deliver(std::string_view text) {
    return delivery.deliver(as_bytes(text), [this](size_t size) { copied += size; });
  }
  BufferList receive_into(std::initializer_list<size_t> pieces) {
    BufferList destination;
    for (const size_t size : pieces) {
      destination.append(std::string(size, '.'));
    }
    delivery.receive_into(destination);
    return destination;
  }

  SocketDelivery delivery;
  Events events;
  size_t copied = 0;
  /// Runs within the next event.
  std::function<void()> handler;

 private:
  void on_connected() override { note("connected"); }
  void on_data(Bytes bytes) override {
    note(bytes.size() < 100 ? std::string(Buffer::copy_of(bytes).text())
                            : "data " + std::to_string(bytes.size()));
  }
  void on_placed(size_t size) override { note("placed " + std::to_string(size)); }
  void on_writable() override { note("writable"); }
  void on_closed(Error /*reason*/) override { note("closed"); }

  void note(std::string event) {
    events.push_back(std::move(event));
    if (const std::function<void()> once = std::exchange(handler, nullptr)) {
      once();
    }
  }
};

TEST_F(SocketDeliveryTest, FillsEachPieceOfTheDestinationAndThenResumesOnData) {
  EXPECT_EQ(deliver(""), 0U);
  EXPECT_EQ(deliver("ab"), 2U);
  const BufferList destination = receive_into({2, 3});
  EXPECT_EQ(deliver("cde"), 3U);
  EXPECT_EQ(deliver("fghi"), 4U);
  EXPECT_EQ(events, (Events{"ab", "placed 2", "placed 1", "placed 2", "hi"}));
  EXPECT_EQ(destination.to_string(), "cdefg");
  EXPECT_EQ(copied, 5U);
}

TEST_F(SocketDeliveryTest, KeepsEveryEventTo256KiB) {
  const std::string bytes((256U << 10U) + 100, 'x');
  EXPECT_EQ(deliver(bytes), bytes.size());
  receive_into({bytes.size()});
  EXPECT_EQ(deliver(bytes), bytes.size());
  EXPECT_EQ(events, (Events{"data 262144", "data 100", "placed 262144", "placed 100"}));
}

TEST_F(SocketDeliveryTest, AHandlerMayGiveTheNextDestination) {
  receive_into({1});
  BufferList next;
  handler = [&] { next = receive_into({2}); };
  EXPECT_EQ(deliver("abcd"), 4U);
  EXPECT_EQ(events, (Events{"placed 1", "placed 2", "d"}));
  EXPECT_EQ(next.to_string(), "bc");
}

TEST_F(SocketDeliveryTest, AHandlerThatPausesLeavesTheRestWithTheStack) {
  const BufferList destination = receive_into({1, 1});
  handler = [this] { delivery.set_receiving(false); };
  EXPECT_EQ(deliver("abc"), 1U);
  EXPECT_EQ(deliver("bc"), 0U);
  EXPECT_EQ(destination.to_string(), "a.");
  delivery.set_receiving(true);
  EXPECT_EQ(events.size(), 1U);
  EXPECT_EQ(deliver("bc"), 2U);
  EXPECT_EQ(events, (Events{"placed 1", "placed 1", "c"}));
}

TEST_F(SocketDeliveryTest, AHandlerThatClosesEndsDeliveryForGood) {
  const BufferList destination = receive_into({1, 1});
  handler = [this] { delivery.stop(); };
  EXPECT_EQ(deliver("abc"), 1U);
  EXPECT_EQ(destination.to_string(), "a.");
  delivery.start(*this);
  receive_into({1});
  EXPECT_TRUE(delivery.destination().empty());
  EXPECT_EQ(deliver("bc"), 0U);
  EXPECT_EQ(events, Events{"placed 1"});
}

TEST_F(SocketDeliveryTest, DeliversNothingBeforeStart) {
  delivery = {};
  receive_into({1});
  EXPECT_EQ(deliver("ab"), 0U);
  delivery.start(*this);
  EXPECT_EQ(deliver("ab"), 2U);
  EXPECT_EQ(events, (Events{"placed 1", "b"}));
}

TEST_F(SocketDeliveryTest, ReportsWhatTheStackPlacedOnlyWhileReceiving) {
  receive_into({2, 3});
  delivery.set_receiving(false);
  EXPECT_FALSE(delivery.report_placed(3));
  delivery.set_receiving(true);
  EXPECT_TRUE(delivery.report_placed(3));
  EXPECT_EQ(delivery.take_destination().size(), 2U);
  deliver("a");
  EXPECT_EQ(events, (Events{"placed 3", "a"}));
  EXPECT_EQ(copied, 0U);
}

TEST_F(SocketDeliveryTest, RefusesAnEmptyOrASecondDestination) {
  EXPECT_THROW(receive_into({}), std::logic_error);
  receive_into({1});
  EXPECT_THROW(receive_into({1}), std::logic_error);
}

}  // namespace
}  // namespace msgr::test
