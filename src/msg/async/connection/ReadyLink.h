#pragma once

#include "msg/async/connection/Receiver.h"
#include "msg/async/connection/SendRoom.h"
#include "msg/async/connection/Sender.h"
#include "msg/async/connection/SessionOwner.h"
#include "msg/async/link/RemoteAccess.h"
#include "msg/async/protocol/Liveness.h"
#include "msg/async/protocol/Session.h"

namespace msgr {

/// Runs a session on a socket that is ready: messages, acknowledgements, keepalives, one-sided
/// access, and the timer that watches them. Its traffic does not last from one socket to the next.
/// It is opened and closed in place, since its own calls may end the socket. The socket's worker
/// owns it.
class ReadyLink final : private Link::Owner {
 public:
  ReadyLink(SessionOwner& owner, MessengerCore& core, Status& status, protocol::Session& session,
            Sender& sender, SendRoom& room, Receiver& receiver)
      : owner_(owner),
        core_(core),
        status_(status),
        session_(session),
        sender_(sender),
        room_(room),
        receiver_(receiver) {}

  void open(LinkPtr link, uint64_t socket_id);
  bool is_open() const { return link_ != nullptr; }
  /// Whether this socket has moved a message, or lasted until a timeout.
  bool was_useful() const { return traffic_.useful; }
  /// From now on, on any socket, messages are dropped and not acknowledged. True the first time.
  bool stop_taking_messages() { return std::exchange(taking_messages_, false); }
  /// The last socket's peer had said that it was leaving, and there has been no socket since.
  bool peer_has_left() const { return peer_has_left_; }
  /// Drops the socket, if there is one.
  void close(const Error& reason);

  // The rest only while it is open.

  void flush_soon() { link_->flush_soon(); }
  /// Tries again whatever had to wait: reading, writing, and finding room for a refused message.
  void resume();
  /// Sends a keepalive behind all the messages; on_probe_answered() reports its echo.
  void send_probe();
  void take_settings();

  // A drain.
  /// Tells the peer, if it has not been told on this socket.
  void announce_leaving();
  /// Whether messages may be on their way that the peer queued before it knew.
  bool awaits_earlier_messages() const;
  /// Whether a flush would wait in vain: for a peer that is leaving too, or for a frozen one that
  /// is known to have all our messages.
  bool has_nothing_to_confirm() const;
  /// Sends the reason, and lets go of the socket.
  void say_goodbye(const Error& reason);
  /// Tells a peer that is leaving, once the messages that are queued now have been written.
  void confirm_leaving();

  Result<RemoteAccess*> remote_access();
  /// After remote_access() has succeeded.
  void start_transfer(RemoteAccess::Transfer transfer);

 private:
  Error on_control(protocol::Tag tag, Bytes payload) override;
  Error on_head(protocol::Tag tag, Bytes head, const protocol::SectionSizes& sizes) override;
  Error on_sections(protocol::Tag tag, bool complete) override;
  bool on_whole_message(const protocol::WholeMessage& message) override;
  void on_input_done() override;
  void fill() override;
  void on_written(uint64_t offset, bool stalled) override;
  void on_better_path() override { owner_.on_better_path(); }
  void on_link_failed(const Error& reason, bool hopeless) override;

  protocol::Liveness::Limits liveness_limits() const;
  void pace_heartbeats_to_ceph();
  void set_liveness_limits(const protocol::Liveness::Limits& limits);
  bool peer_seems_frozen() const;
  void on_peer_frame();
  Error on_leaving_frame(protocol::Tag tag);
  void on_keepalive(const protocol::Stamp& stamp);
  void on_keepalive_ack(const protocol::Stamp& stamp);
  void write_signals();
  void write_leaving_seen();
  void write_messages();
  bool drop_expired();
  void after_remote_step(const Error& error);
  void send_away(const Error& reason);

  void look_for_room();
  void watch_sending();
  bool check_sending();
  void on_timer();
  void set_timer(TimePoint due);

  SessionOwner& owner_;
  MessengerCore& core_;
  Status& status_;
  protocol::Session& session_;
  Sender& sender_;
  SendRoom& room_;
  Receiver& receiver_;

  LinkPtr link_;
  uint64_t socket_id_ = 0;
  std::shared_ptr<RemoteAccess> remote_;  // Made when first needed.
  protocol::Liveness liveness_;
  std::unique_ptr<Timer> timer_;
  TimePoint timer_due_;
  bool taking_messages_ = true;
  bool peer_has_left_ = false;

  /// Of a LEAVING frame, or of the answer to one.
  enum class Notice : uint8_t { none, received, due, sent, answered };

  struct Traffic {
    uint64_t incoming_seq = 0;  // Of the message that is arriving.
    uint64_t acked_seq = 0;
    std::vector<protocol::Stamp> echoes_due;
    TimePoint announced_at;
    uint64_t confirm_after_bytes = 0;  // In the writer's count.
    uint32_t pace_changes = 0;
    bool pace_check_due = false;
    bool wrote_message = false;
    bool dropped_message = false;
    Notice our_leaving = Notice::none;
    Notice their_leaving = Notice::none;
    bool heartbeat_due = false;
    bool probe_due = false;
    bool probed = false;
    bool remote_first = false;  // Messages and carried transfers take turns.
    bool useful = false;
    bool activity_noted = false;  // For the batch that is being written.
  } traffic_;
};

}  // namespace msgr
