#pragma once

#include <boost/container/deque.hpp>
#include <memory>
#include <optional>

#include "msg/async/rdma/queues/CmConnection.h"
#include "msg/async/rdma/queues/SendQueue.h"

namespace msgr::rdma {

/// The connection that a bulk queue pair serves.
struct BulkParent {
  std::shared_ptr<DeviceContext> context;
  Route route;
  SocketAddress local;
  SocketAddress peer;
  uint32_t flow_label = 0;   ///< Shared, so that bulk data takes the path that has been proved.
  Deferred* wake = nullptr;  ///< Scheduled after a completion, and on failure.
};

/// Whether idle ones should close soon, to leave room for others.
bool has_many_bulk_queue_pairs(const DeviceContext& context);

class BulkQueuePair;

/// Stops the queue pair now. It lives on until the device has let go of its memory.
struct RetireBulkQueuePair {
  void operator()(BulkQueuePair* pair) const;
};
using BulkQueuePairPtr = std::unique_ptr<BulkQueuePair, RetireBulkQueuePair>;

/// A queue pair that carries bulk data one way. Each SEND lands in memory that the receiver has
/// posted for it, so no remote key exists. It calls nothing back: it counts, and wakes its parent.
class BulkQueuePair final : public std::enable_shared_from_this<BulkQueuePair>,
                            public QueuePairHandler {
 public:
  /// The size of reserve().
  static constexpr size_t kReserveBytes = size_t{64} << 10U;

  /// Not from within a completion, since it may add a CQ.
  static Result<BulkQueuePairPtr> create(const BulkParent& parent, QueuePair::Use use);
  explicit BulkQueuePair(const BulkParent& parent);

  /// What to tell the peer. At the receiving end, connect() may add to it.
  const QueuePairHello& hello() const { return hello_; }
  Error connect(const QueuePairHello& peer);
  /// At the sending end.
  bool is_connected() const { return connected_; }

  /// Pinned memory of its own, so that it can go on when no more can be pinned.
  const Pinned& reserve() const { return reserve_; }
  bool has_room() const;
  /// The caller must call flush() before any other code runs.
  void send(Pinned source);
  void flush() { sends_.flush(); }
  /// The peer's next SEND must fill `target` exactly.
  void receive(Pinned target);
  /// The peer has been told of `count` more receives, and may fill only those.
  void on_reported(size_t count) { reported_ += count; }
  /// How many SENDs or receives have completed since the last call. They do so in order.
  size_t take_completed() { return std::exchange(completed_, 0); }

  const Error& error() const { return error_ ? error_ : sends_.error(); }
  /// Set if error() stands for a failed work request.
  std::optional<ibv_wc_status> failed_status() const { return failed_status_; }

 private:
  friend RetireBulkQueuePair;

  const Route& route() const override { return parent_.route; }
  void on_completion(const ibv_wc& completion, Slot* slot) override;
  void on_event(const DeviceEvent& event) override;
  void tick(size_t /*solicited*/) override {}
  void fail(Error error) override;

  Error start(QueuePair::Use use);
  Error connect_by_cm(const Terms& terms, const QueuePairHello& peer);
  void wake_parent() const;
  void retire();
  void on_timer();
  void destroy(bool was_added);

  BulkParent parent_;
  DeviceContext& context_;
  const std::unique_ptr<Deferred> on_send_failed_;
  const std::unique_ptr<Timer> timer_;
  QueuePair pair_;
  SendQueue sends_;
  std::unique_ptr<CmConnection> cm_;
  boost::container::deque<Buffer> posted_;
  Pinned reserve_;
  QueuePairHello hello_;
  bool sending_ = false;
  bool connected_ = false;
  bool input_broken_ = false;  // After a failed completion, the others prove nothing.
  size_t reported_ = 0;
  size_t completed_ = 0;
  Error error_;
  std::optional<ibv_wc_status> failed_status_;
};

}  // namespace msgr::rdma
