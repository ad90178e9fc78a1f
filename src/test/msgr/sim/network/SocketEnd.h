#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "test/msgr/sim/network/HostAddresses.h"
#include "test/msgr/sim/network/Simulation.h"
#include "test/msgr/sim/network/WireFrame.h"

namespace msgr::sim {

class Network;
class SimProcess;

/// One end of a stream as the kernel sees it, with the bytes that this end has written. It lasts
/// for the whole run, so a test may keep a reference and read its history.
class SocketEnd {
 public:
  SocketEnd(Network& network, size_t stream, bool dialler, Host host)
      : network_(network), stream_(stream), dialler_(dialler), host_(host) {}

  SocketEnd& peer() const { return *peer_; }
  bool dialler() const { return dialler_; }
  Host host() const { return host_; }
  const SocketAddress& address() const { return address_; }
  /// Null for an accepting end that nobody listened for.
  const SimProcess* process() const { return process_; }
  TimePoint dialled_at() const { return dialled_at_; }
  std::string name() const;
  /// Neither closed by its user nor broken.
  bool open() const { return process_ != nullptr && !closed_ && !error_; }
  size_t bytes_written() const { return bytes_.size(); }
  const std::vector<WireFrame>& frames() const { return frames_; }
  size_t count(Tag tag) const;

  /// When things last happened at this end, or the epoch if they never have.
  struct Times {
    TimePoint read;
    TimePoint message_read;  ///< The last byte of one.
    TimePoint message_written;
    TimePoint closed;
  };
  const Times& times() const { return times_; }
  /// Either end has read a flipped bit.
  bool garbled() const { return garbled_ || peer_->garbled_; }
  /// This end has read a part of a frame, and not the rest.
  bool in_frame() const;

  // Faults.

  /// Breaks both ends now. Bytes on their way are lost.
  void cut();
  /// Does so as soon as the peer has read exactly this many of the bytes that this end writes.
  void cut_after(size_t bytes);
  /// Breaks this end alone. What it has written still arrives, and then the peer learns of the
  /// break, after `delay` or never.
  void cut_this_end(std::optional<Duration> delay);
  /// Nothing from this end arrives during the next `span`.
  void stall(Duration span);
  /// Nothing from this end arrives ever again, beyond its first `bytes`.
  void lose_after(size_t bytes);
  /// The peer reads one bit of the byte at `offset` wrong, unless it has read that byte already.
  void flip(size_t offset, unsigned bit) { flips_.emplace_back(offset, bit); }
  /// Whether something that Network::hold chose is waiting, and lets the first such go.
  bool held() const { return !holds_.empty(); }
  void release();

  // For the socket.

  /// `notify` is called whenever the answer to one of the questions below may have changed.
  void attach(Task notify) { notify_ = std::move(notify); }
  bool connected() const { return connected_; }
  size_t room() const;
  size_t readable() const { return peer_->arrived_ - peer_->consumed_; }
  const Error& error() const { return error_; }
  /// How the peer's bytes ended, once the last of them has arrived.
  Error ending() const { return peer_->ending_arrived_ ? peer_->ending_ : Error(); }
  void write(std::string_view bytes);
  std::string read(size_t size);
  void shutdown();
  void close();

 private:
  friend class Network;

  void notify() const;
  void fail(Error error);
  void end_with(Error ending);
  void offer_hold(const WireFrame& frame);
  size_t deliverable() const;
  bool has_cargo() const;
  void transmit();
  void arrive(size_t most);
  void garble(std::string& bytes);
  void cut_if_due();

  Network& network_;
  size_t stream_;
  bool dialler_;
  Host host_;
  SocketEnd* peer_ = nullptr;
  const SimProcess* process_ = nullptr;
  SocketAddress address_;
  TimePoint dialled_at_;
  Task notify_;
  bool connected_ = false;
  bool closed_ = false;
  Error error_;
  Times times_;

  // The outgoing direction. Offsets count from its first byte.
  std::string bytes_;
  std::vector<WireFrame> frames_;
  size_t frames_consumed_ = 0;
  size_t arrived_ = 0;
  size_t consumed_ = 0;
  size_t lost_from_ = SIZE_MAX;
  std::optional<size_t> cut_at_;
  std::deque<size_t> holds_;
  std::vector<std::pair<size_t, unsigned>> flips_;
  bool garbled_ = false;
  bool opening_ = false;  // The dial, or the answer to it, has yet to arrive.
  Error ending_;
  TimePoint ending_due_;
  bool ending_arrived_ = false;
  TimePoint stalled_until_;
  bool in_transit_ = false;
};

}  // namespace msgr::sim
