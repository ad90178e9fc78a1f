#pragma once

#include <condition_variable>
#include <mutex>

#include "Monitors.h"

namespace mini {

struct ClientOptions {
  msgr::MessengerOptions messenger{};
  std::string pool{};
  /// For one operation. The time in which its bytes are moving does not count.
  msgr::Duration timeout = std::chrono::seconds(30);
  /// Reports each attempt on standard error.
  bool verbose = false;
};

struct ObjectStatus {
  uint64_t size = 0;
  Timestamp modified{};
};

/// Reads and writes whole objects in one pool, one at a time. Each method blocks, and throws an
/// exception that names the cause if it fails.
class Client : private msgr::Dispatcher {
 public:
  explicit Client(ClientOptions options);

  void put(const std::string& object, const msgr::BufferList& data);
  msgr::BufferList get(const std::string& object);
  ObjectStatus stat(const std::string& object);

 private:
  using Clock = std::chrono::steady_clock;

  msgr::BufferList perform(MOSDOp request, const msgr::BufferList& data = {});
  void send(const MOSDOp& request, const msgr::BufferList& data);
  msgr::MessagePtr await_reply(msgr::Duration patience);
  void note(const std::string& text) const;

  bool ms_dispatch(msgr::MessagePtr& message) override;
  msgr::BufferList ms_data_destination(const msgr::ConnectionRef& connection,
                                       const msgr::IncomingMessage& incoming) override;

  const ClientOptions options_;
  Clock::time_point deadline_;
  Clock::time_point moved_;  // When the request was sent, or its bytes were last seen to move.
  uint64_t stalls_ = 0;      // The connection's count at that time.

  // Shared with the messenger's threads. Only the caller's thread changes `tid_`.
  std::mutex mutex_;
  std::condition_variable replied_;
  uint64_t tid_ = 0;
  msgr::ConnectionRef arriving_on_;  // A large reply has begun there.
  msgr::MessagePtr reply_;

  std::unique_ptr<msgr::Messenger> messenger_;  // Stops before the members above are destroyed.
  Monitors monitors_;
  msgr::ConnectionRef osd_;
};

}  // namespace mini
