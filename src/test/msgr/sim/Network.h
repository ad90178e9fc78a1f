#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "msg/Address.h"
#include "test/msgr/sim/Simulation.h"
#include "test/msgr/sim/Wire.h"

namespace msgr::sim {

class Network;
class Process;

/// Hosts are numbered from 0. Each has one address in 192.0.2.0/24.
using Host = size_t;
SocketAddress host_address(Host host, uint16_t port);

/// How a healthy network treats bytes.
struct Weather {
  Duration max_latency = 50us;
  /// What a socket takes before its peer has read any of it.
  size_t window_bytes = size_t{1} << 20U;
  /// One delivery in this many stops at a random byte; 0 means none.
  uint64_t split_one_in = 0;
  /// One message frame in this many is doubled. The protocol lets a sender repeat a message, but
  /// msgr never has cause to, so nothing else would test the receiver.
  uint64_t repeat_one_in = 0;
};

/// One end of a stream as the kernel sees it, with the bytes that this end has written. It lasts
/// for the whole run, so a test may keep a reference and read its history.
class Endpoint {
 public:
  Endpoint(Network& network, size_t stream, bool dialler, Host host)
      : network_(network), stream_(stream), dialler_(dialler), host_(host) {}

  Endpoint& peer() const { return *peer_; }
  bool dialler() const { return dialler_; }
  Host host() const { return host_; }
  const SocketAddress& address() const { return address_; }
  /// Null for an accepting end that nobody listened for.
  const Process* process() const { return process_; }
  TimePoint dialled_at() const { return dialled_at_; }
  std::string name() const;
  /// Neither closed by its user nor broken.
  bool open() const { return process_ != nullptr && !closed_ && !error_; }
  size_t bytes_written() const { return bytes_.size(); }
  const std::vector<WireFrame>& frames() const { return frames_; }
  size_t count(Tag tag) const;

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
  void arrive();
  void cut_if_due();

  Network& network_;
  size_t stream_;
  bool dialler_;
  Host host_;
  Endpoint* peer_ = nullptr;
  const Process* process_ = nullptr;
  SocketAddress address_;
  TimePoint dialled_at_;
  Task notify_;
  bool connected_ = false;
  bool closed_ = false;
  Error error_;

  // The outgoing direction. Offsets count from its first byte.
  std::string bytes_;
  std::vector<WireFrame> frames_;
  size_t frames_consumed_ = 0;
  size_t arrived_ = 0;
  size_t consumed_ = 0;
  size_t lost_from_ = SIZE_MAX;
  std::optional<size_t> cut_at_;
  std::deque<size_t> holds_;
  bool opening_ = false;  // The dial, or the answer to it, has yet to arrive.
  Error ending_;
  TimePoint ending_due_;
  bool ending_arrived_ = false;
  TimePoint stalled_until_;
  bool in_transit_ = false;
};

/// Streams between hosts, and the faults that befall them.
class Network {
 public:
  struct Listener {
    const Process* process;
    std::function<void(Endpoint&)> accept;
  };

  explicit Network(Simulation& simulation) : simulation_(simulation) {}

  Simulation& simulation() const { return simulation_; }
  /// The dialling end of every stream so far, oldest first.
  const std::vector<Endpoint*>& dials() const { return dials_; }
  /// The frames of that kind that anyone has written.
  size_t count(Tag tag) const;

  /// Holds everything that travels that way until heal().
  void block(Host from, Host to);
  /// Lets no new dial through that way, as a firewall does. Streams dialled the other way work.
  void block_dials(Host from, Host to);
  void heal();

  Endpoint& dial(const Process& process, const SocketAddress& target);
  /// False if the address is taken.
  bool listen(const SocketAddress& address, Listener listener);
  void stop_listening(const SocketAddress& address, const Process& process);
  /// Takes away a process's ports and streams. See Endpoint::cut_this_end() for `delay`.
  void unplug(const Process& process, std::optional<Duration> delay);

  Weather weather;
  std::function<void(Endpoint& dialler)> on_dial;
  /// Return true to keep a frame, and all behind it, from arriving until Endpoint::release().
  std::function<bool(Endpoint& writer, const WireFrame&)> hold;
  /// A socket has taken, or handed to its user, the last byte of a frame.
  std::function<void(const Endpoint& writer, const WireFrame&)> on_written;
  std::function<void(const Endpoint& reader, const WireFrame&)> on_read;

 private:
  friend class Endpoint;

  void answer(Endpoint& dialler);

  Simulation& simulation_;
  std::deque<Endpoint> endpoints_;
  std::vector<Endpoint*> dials_;
  std::map<SocketAddress, Listener> listeners_;
  std::set<std::pair<Host, Host>> blocked_;
  std::set<std::pair<Host, Host>> blocked_dials_;
  std::set<const Process*> unplugged_;
};

}  // namespace msgr::sim
