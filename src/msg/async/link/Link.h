#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "msg/async/core/MessengerCore.h"
#include "msg/async/protocol/Handshake.h"

namespace msgr {

class Link;

/// Whether the socket merely ended, which seldom deserves a warning.
inline bool is_plain_hang_up(const Error& reason) {
  return reason.code() == Errc::end_of_stream || reason.code() == Errc::connection_lost;
}

/// Closes a link now, and frees it in a later turn, since its own callback may be running.
struct RetireLink {
  void operator()(Link* link) const;
};
using LinkPtr = std::unique_ptr<Link, RetireLink>;

/// One socket as a stream of frames: it runs the handshake, then hands frames to its owner and
/// asks it for more to send. It stays on the socket's worker for life, while its owner may change.
class Link final : private SocketEvents {
 public:
  /// Any of these may drop the link.
  class Owner {
   public:
    virtual ~Owner() = default;
    /// The handshake is over; see greeting().
    virtual void on_authenticated() {}
    /// An error fails the link.
    virtual Error on_control(protocol::Tag tag, Bytes payload) = 0;
    /// Answer with receive_sections(), or with hold() to be asked again.
    virtual Error on_head(protocol::Tag tag, Bytes /*head*/,
                          const protocol::SectionSizes& /*sizes*/) {
      return protocol::unexpected_frame(tag);
    }
    virtual Error on_sections(protocol::Tag /*tag*/, bool /*complete*/) { return {}; }
    /// Stands for on_head() and on_sections(). If it returns false, those two are called instead.
    virtual bool on_whole_message(const protocol::WholeMessage& /*message*/) { return false; }
    /// Ends each run of the calls above.
    virtual void on_input_done() {}

    /// Write frames while has_room().
    virtual void fill() {}
    /// The socket has now taken the first `offset` bytes of the writer's; if `stalled`, it has
    /// left some.
    virtual void on_written(uint64_t /*offset*/, bool /*stalled*/) {}

    virtual void on_better_path() {}
    /// The owner must drop the link. `hopeless` means that another dial would end the same way.
    virtual void on_link_failed(const Error& reason, bool hopeless) = 0;
  };

  /// `target` is set for a socket that dials.
  struct Target {
    Address address;
    EntityType type;
  };
  static LinkPtr start(std::shared_ptr<Activity> activity, WorkerSlot& slot,
                       std::unique_ptr<ConnectedSocket> socket, std::optional<Target> target,
                       Owner& owner);

  void set_owner(Owner& owner) { owner_ = &owner; }
  WorkerSlot& slot() const { return slot_; }
  Worker& worker() const { return *slot_.worker; }
  const std::shared_ptr<Activity>& activity() const { return activity_; }
  ConnectedSocket& socket() { return *socket_; }
  bool dialled() const { return target_.has_value(); }
  bool authenticated() const { return connected_ && !handshake_; }
  /// Until then nothing that the peer has sent has passed a checksum.
  bool has_read_a_frame() const { return handshake_frames_ > 0; }
  unsigned handshake_frames() const { return handshake_frames_; }
  const protocol::Greeting& greeting() const { return greeting_; }
  bool agreed(uint64_t banner_feature) const {
    return (greeting_.banner_features & banner_feature) != 0;
  }
  /// With the fields that the socket and the handshake know.
  ConnectionInfo info() const;

  /// Writes a line at `debug` with the socket's two ends in front. `make_text` runs only then.
  void debug(const auto& make_text) const {
    if (core_.log.enabled(LogLevel::debug)) {
      write_debug(make_text());
    }
  }

  // Receiving.

  void receive_sections(const protocol::Sections& sections) { reader_.receive_sections(sections); }
  /// Within on_head() or on_whole_message(): memory into which the socket is already receiving that
  /// section, of `size` bytes, or none. If it is used, the section is not copied.
  Buffer section_memory(size_t section, size_t size);
  /// Stops reading until resume(), which takes effect at the end of the turn.
  void hold() { held_ = true; }
  void resume();
  bool held() const { return held_; }
  /// When the bytes being handled arrived.
  TimePoint input_time() const { return input_time_; }
  uint64_t bytes_received() const { return bytes_received_; }

  // Sending.

  /// Outside fill(), only for the frames that come before a session is ready.
  protocol::FrameWriter& writer() { return writer_; }
  /// As the writer's, and tells the socket where large sections lie.
  uint64_t write_frame(protocol::Tag tag, Bytes head, const protocol::Sections& sections) {
    const uint64_t start = writer_.total_bytes();
    const uint64_t end = writer_.write_frame(tag, head, sections);
    if (end - start >= kPlaceBytes) {
      mark_sections(end, sections);
    }
    return end;
  }
  bool has_room() const { return !writer_.in_frame() && writer_.pending_bytes() < kBatchBytes; }
  /// Has fill() called and the output sent, by the end of the turn.
  void flush_soon() {
    if (!std::exchange(scheduled_, true)) {
      end_of_turn_->schedule();
    }
  }
  /// Sends the rest of the output, the reason, and the end of the stream. Input is discarded until
  /// the peer closes, as closing with bytes unread could destroy the reason on its way.
  void say_goodbye(const Error& reason);

  size_t take_copied_bytes() { return reader_.take_copied_bytes() + writer_.take_copied_bytes(); }

 private:
  friend RetireLink;
  /// What is encoded ahead of the socket. Messages beyond it can still be overtaken by priority.
  static constexpr size_t kBatchBytes = size_t{128} << 10U;
  /// From here on, the rest of a section is worth a read of its own, straight into place.
  static constexpr size_t kPlaceBytes = size_t{16} << 10U;

  Link(std::shared_ptr<Activity> activity, WorkerSlot& slot,
       std::unique_ptr<ConnectedSocket> socket, std::optional<Target> target, Owner& owner);

  void on_connected() override;
  void on_data(Bytes bytes) override;
  void on_placed(size_t size) override;
  void on_writable() override;
  void on_closed(Error reason) override;
  void on_better_path() override;

  Bytes consume(Bytes input);
  void drop_input();
  bool take_whole_message(Bytes& input);
  protocol::FrameReader::Event take_event(Bytes& input);
  Error handle(protocol::FrameReader::Event event);
  Error on_goodbye();
  void after_handshake_step(const Error& error);
  void log_rejection(bool handshake_over);
  void ask_auth(const protocol::Handshake::AuthCall& call);
  void steer_socket();
  void mark_sections(uint64_t frame_end, const protocol::Sections& sections);
  void end_turn();
  void flush();
  void write_debug(std::string_view text) const;
  void fail(const Error& reason, bool hopeless = false);
  template <typename Work>
  void guarded(Work work);

  const std::shared_ptr<Activity> activity_;  // First, so that it outlasts the socket.
  MessengerCore& core_;
  WorkerSlot& slot_;
  const std::unique_ptr<ConnectedSocket> socket_;
  const std::optional<Target> target_;
  Owner* owner_;  // Null once retired.
  std::unique_ptr<Deferred> end_of_turn_;

  protocol::FrameReader reader_;
  protocol::FrameWriter writer_;
  std::unique_ptr<protocol::Handshake> handshake_;
  std::shared_ptr<Link*> auth_listener_;  // Lets a late reply find out that the link is gone.
  protocol::Greeting greeting_;

  std::vector<std::byte> unread_;  // What had arrived when the owner said hold().
  size_t unread_from_ = 0;
  TimePoint input_time_;
  uint64_t bytes_received_ = 0;
  size_t bytes_after_event_ = 0;  // Of those, how many the reader has yet to be given.
  unsigned handshake_frames_ = 0;
  size_t placing_bytes_ = 0;  // Of a receive_into() in progress.
  std::optional<protocol::Goodbye> goodbye_;

  bool connected_ = false;
  bool consuming_ = false;  // The owner may be looking at the reader's memory.
  bool scheduled_ = false;
  bool held_ = false;
  bool resuming_ = false;
  bool receiving_ = true;
  bool blocked_ = false;  // Until on_writable().
  bool leaving_ = false;
  bool shut_down_ = false;
};

}  // namespace msgr
