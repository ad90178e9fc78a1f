// Who gets a place among a worker's handshakes, and who loses one.

#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "msg/async/loop/HandshakeLimit.h"
#include "test/msgr/sim/network/SimWorker.h"

namespace msgr::sim {
namespace {

using Sockets = std::vector<int>;

/// Two places, and four sockets that may wait. Sockets are numbers.
class HandshakePlaces : public testing::Test {
 protected:
  void TearDown() override {
    on_worker([this] { limit_.close(); });
    EXPECT_EQ(simulation_.failure(), "");
  }

  void on_worker(Task task) {
    worker_.post(std::move(task));
    simulation_.run_for(1ms);
  }

  void accept(const Sockets& sockets) {
    for (const int socket : sockets) {
      on_worker([this, socket] { limit_.start_in_turn([this, socket] { start(socket); }); });
    }
  }

  void start(int socket) {
    started_.push_back(socket);
    places_[socket] = limit_.enter([this, socket] {
      limit_.leave(places_.at(socket));
      closed_.push_back(socket);
      return true;
    });
  }

  void finish(int socket) {
    on_worker([this, socket] { limit_.leave(places_.at(socket)); });
  }

  Simulation simulation_{1};
  SimWorker worker_{simulation_, "worker", 1us};
  HandshakeLimit limit_{worker_, {.under_way = 2, .waiting = 4, .timeout = 10s}};
  std::map<int, HandshakeLimit::Place> places_;
  Sockets started_;
  Sockets closed_;
};

TEST_F(HandshakePlaces, GoToTheOldestThatWaitsAndTheLineIsBounded) {
  accept({1, 2, 3, 4, 5, 6, 7});
  for (const int socket : {1, 2, 4, 5}) {
    finish(socket);
  }
  EXPECT_EQ(started_, (Sockets{1, 2, 4, 5, 6, 7}));
  simulation_.run_for(9s);
  EXPECT_EQ(closed_, Sockets()) << "nobody waits";
}

TEST_F(HandshakePlaces, ThatAreTakenFromTheSilentGoToTheNewest) {
  accept({1, 2, 3, 4, 5});
  simulation_.run_for(2400ms);
  EXPECT_EQ(closed_, Sockets());
  simulation_.run_for(200ms);
  EXPECT_EQ(closed_, (Sockets{1, 2}));
  EXPECT_EQ(started_, (Sockets{1, 2, 5, 4}));
}

TEST_F(HandshakePlaces, AreKeptThreeTimesAsLongWhileAnotherHandshakeAdvances) {
  accept({1, 2, 3});
  for (int second = 1; second <= 8; ++second) {
    simulation_.run_for(1s);
    on_worker([this] { limit_.on_heard(places_.at(2)); });
    ASSERT_EQ(closed_, second < 8 ? Sockets() : Sockets{1}) << second;
  }
}

}  // namespace
}  // namespace msgr::sim
