#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "msg/Dispatcher.h"
#include "tools/common/BenchReport.h"
#include "tools/common/Client.h"

namespace msgr::tool {

/// One connection's share of a bench. Operations are numbered from 0.
class BenchDriver : public Dispatcher {
 public:
  /// Under --verify the payload is this much longer, so that each operation can send another slice.
  static constexpr size_t kVerifySpareBytes = 64 << 10;

  BenchDriver(Client& client, const BenchPlan& plan, uint64_t count);

  /// What the connection's messages go to.
  virtual Dispatcher& dispatcher() { return *this; }

  /// The setup, which is not timed. The connection is ready. All drivers share `payload`.
  virtual void prepare(const ConnectionRef& connection, const Buffer& payload) {
    connection_ = connection;
    payload_ = payload;
  }
  virtual bool prepared() const { return true; }
  virtual void start() = 0;

  /// For any thread.
  uint64_t completed() const { return completed_.load(std::memory_order_acquire); }

  /// Once the client has stopped: the payload of the operations that finished, the number that
  /// never did, when the last one did, and the latencies of an even sample of them.
  uint64_t completed_bytes() const { return completed_bytes_; }
  uint64_t in_flight() const { return begun_ - completed(); }
  TimePoint finished_at() const { return finished_at_; }
  const std::vector<Duration>& latencies() const { return latencies_; }

 protected:
  uint64_t count() const { return count_; }
  uint64_t next_number() const { return begun_; }
  bool may_begin() const { return begun_ < count_ && in_flight() < plan_.depth && !given_up_; }
  /// Call these around each operation: before it is handed over, once it is accepted, and when it
  /// has finished.
  void note_attempt() {
    if (begun_ % stride_ == 0) {
      begin_times_[begun_ / stride_] = std::chrono::steady_clock::now();
    }
  }
  void note_begun() { ++begun_; }
  /// Ignored after give_up().
  void note_completed(uint64_t number);
  /// Ends the whole bench.
  void give_up(const Error& error);

  /// What operation `number` carries, and where in the payload that starts.
  size_t size_of(uint64_t number) const { return plan_.sizes.size_of(number); }
  size_t offset_of(uint64_t number) const;
  Buffer payload_of(uint64_t number) const;

  Client& client_;
  const BenchPlan& plan_;
  ConnectionRef connection_;
  Buffer payload_;

 private:
  const uint64_t count_;
  const uint64_t stride_;  // One operation in this many is timed.
  uint64_t begun_ = 0;
  bool given_up_ = false;
  std::atomic<uint64_t> completed_ = 0;
  uint64_t completed_bytes_ = 0;
  std::vector<TimePoint> begin_times_;
  std::vector<Duration> latencies_;
  TimePoint finished_at_;
};

/// Sends requests and awaits their replies.
std::unique_ptr<BenchDriver> make_message_driver(Client& client, const BenchPlan& plan,
                                                 uint64_t count);
/// Makes the same requests as calls, with deadlines.
std::unique_ptr<BenchDriver> make_call_driver(Client& client, const BenchPlan& plan,
                                              uint64_t count);
/// Writes `count` chunks to one stream.
std::unique_ptr<BenchDriver> make_stream_driver(Client& client, const BenchPlan& plan,
                                                uint64_t count);
/// Puts to, or gets from, a region that the server exposes.
std::unique_ptr<BenchDriver> make_one_sided_driver(Client& client, const BenchPlan& plan,
                                                   uint64_t count);

}  // namespace msgr::tool
