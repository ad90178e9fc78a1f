#pragma once

#include "msg/rpc/StreamState.h"

namespace msgr::detail {

struct StreamMethod {
  Method<Stream> handle;
  StreamOptions options;
};

/// The unfinished streams of one connection, attached to it. It belongs to the connection's worker.
class StreamTable final : private StreamState::Owner {
 public:
  static constexpr char kAttachmentKey{};

  StreamTable(Connection& connection, const std::shared_ptr<RpcShared>& shared)
      : shared_(shared),
        max_accepted_(shared->options.max_streams_per_connection),
        outbox_(outbox_of(connection, shared)) {}

  /// Any thread. `open` is the stream's first message.
  Stream open(const ConnectionRef& connection, MessagePtr open, const StreamOptions& options);

  /// `method` is null if there is no handler.
  void accept(Message& open, const StreamMethod* method);
  void on_message(Message& message);
  bool has_work() const { return !opened_.empty() || !accepted_.empty(); }
  /// The connection may have become ready, or have room again.
  void resume();
  void on_peer_restart();
  void on_close(const Error& reason);

 private:
  Outbox& outbox() override { return outbox_; }
  WindowBudget& window_budget() override { return shared_->windows; }
  void on_finished(uint64_t tid) override;
  void refuse(const Message& open, Error reason);
  std::vector<std::shared_ptr<StreamState>> all() const;

  const std::shared_ptr<RpcShared> shared_;
  const size_t max_accepted_;
  Outbox& outbox_;
  // By the tid of the peer's messages.
  std::map<uint64_t, std::shared_ptr<StreamState>> opened_;
  std::map<uint64_t, std::shared_ptr<StreamState>> accepted_;
  size_t turn_ = 0;
};

}  // namespace msgr::detail
