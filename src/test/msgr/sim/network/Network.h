#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "test/msgr/sim/network/SocketEnd.h"

namespace msgr::sim {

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
  /// What the streams from one host to another share; 0 is no limit.
  uint64_t bytes_per_second = 0;
};

/// Streams between hosts, and the faults that befall them.
class Network {
 public:
  struct Listener {
    const SimProcess* process;
    std::function<void(SocketEnd&)> accept;
  };

  explicit Network(Simulation& simulation) : simulation_(simulation) {}

  Simulation& simulation() const { return simulation_; }
  /// The dialling end of every stream so far, oldest first.
  const std::vector<SocketEnd*>& dials() const { return dials_; }
  /// The end that `process` knows by these two addresses; null if there is none.
  const SocketEnd* find(const SimProcess& process, const SocketAddress& local,
                        const SocketAddress& peer) const;
  /// Every end that `process` has had, oldest first.
  std::vector<SocketEnd*> ends_of(const SimProcess& process) const;
  /// The frames of that kind that anyone has written.
  size_t count(Tag tag) const;

  /// Holds everything that travels that way until heal().
  void block(Host from, Host to);
  /// Lets no new dial through that way, as a firewall does. Streams dialled the other way work.
  void block_dials(Host from, Host to);
  /// The streams that run that way share this many bytes a second, in turns, until heal().
  void slow_down(Host from, Host to, uint64_t bytes_per_second);
  void heal();

  SocketEnd& dial(const SimProcess& process, const SocketAddress& target);
  /// False if the address is taken on the listener's host.
  bool listen(const SocketAddress& address, Listener listener);
  void stop_listening(const SocketAddress& address, const SimProcess& process);
  /// Takes away a process's ports and streams. See SocketEnd::cut_this_end() for `delay`.
  void unplug(const SimProcess& process, std::optional<Duration> delay);

  Weather weather;
  std::function<void(SocketEnd& dialler)> on_dial;
  /// Return true to keep a frame, and all behind it, from arriving until SocketEnd::release().
  std::function<bool(SocketEnd& writer, const WireFrame&)> hold;
  /// A socket has taken, or handed to its user, the last byte of a frame.
  std::function<void(const SocketEnd& writer, const WireFrame&)> on_written;
  std::function<void(const SocketEnd& reader, const WireFrame&)> on_read;

 private:
  friend class SocketEnd;

  /// A share of a link: how many bytes may pass, and when they will have.
  struct Turn {
    size_t bytes;
    TimePoint over_at;
  };

  void answer(SocketEnd& dialler);
  Turn take_turn(Host from, Host to, size_t bytes);

  Simulation& simulation_;
  std::deque<SocketEnd> endpoints_;
  std::vector<SocketEnd*> dials_;
  std::map<std::pair<Host, SocketAddress>, Listener> listeners_;
  std::map<std::pair<Host, Host>, uint64_t> slowed_to_;
  std::map<std::pair<Host, Host>, TimePoint> busy_until_;
  std::set<std::pair<Host, Host>> blocked_;
  std::set<std::pair<Host, Host>> blocked_dials_;
  std::set<const SimProcess*> unplugged_;
};

}  // namespace msgr::sim
