#pragma once

// A peer that says exactly what a test tells it to, frame by frame. Each call that waits runs the
// simulation meanwhile.

#include "msg/Encoding.h"
#include "test/msgr/sim/cluster/Cluster.h"

namespace msgr::sim {

struct Ident {
  uint64_t cookie = 0xc1;
  uint64_t global_seq = 10;
  uint64_t features = kCephFeatures;
  bool lossy = false;
};

struct Resumption {
  uint64_t client_cookie = 0;
  uint64_t server_cookie = 0;
  uint64_t global_seq = 20;
  uint64_t connect_seq = 1;
  uint64_t received_seq = 0;

  static Resumption from(const WireFrame& frame);
};

/// The ident in a CLIENT_IDENT or a SERVER_IDENT.
Ident ident_in(const WireFrame& frame);

/// A scripted message with this seq has the tid kScriptTid + seq.
inline constexpr uint64_t kScriptTid = 1'000'000;

class ScriptSocket {
 public:
  ScriptSocket(Simulation& simulation, SocketEnd& end, const Address& own, const Address& peer)
      : simulation_(&simulation), end_(&end), own_(own), peer_(peer) {}

  SocketEnd& endpoint() const { return *end_; }

  /// Everything that comes before the idents. Throws if the messenger departs from it.
  /// `seen_as` replaces the address at which the script says that it sees the messenger.
  ScriptSocket& greet(std::optional<Address> seen_as = {});

  template <typename... Values>
  void send(Tag tag, const Values&... values) {
    end_->write(write_frame(tag, as_text(Encoder().put(values...).bytes())));
  }
  /// A CLIENT_IDENT on a socket that the script dialled, else a SERVER_IDENT.
  void send_ident(const Ident& ident = {});
  void send_reconnect(const Resumption& resumption);
  void send_message(uint64_t seq, uint64_t ack_seq = 0);

  /// The next frame, or Tag::end if the messenger closes the socket. Throws if it stays silent.
  WireFrame receive();
  /// Passes over acks and keepalives, and throws unless `tag` comes next.
  WireFrame expect(Tag tag);
  /// Whether the messenger leaves the socket open and writes nothing more for a second.
  bool stays_quiet();

 private:
  Simulation* simulation_;
  SocketEnd* end_;
  Address own_;
  Address peer_;
  size_t frames_read_ = 0;
};

/// Calls itself an osd, and listens on a host of its own.
class Script {
 public:
  Script(Cluster& cluster, const SimNode& node, uint32_t nonce);
  ~Script();

  const Address& address() const { return address_; }
  ScriptSocket dial();
  /// Throws if the node does not dial.
  ScriptSocket accept();
  bool was_dialled() const { return !backlog_.empty(); }

 private:
  Cluster& cluster_;
  Address node_address_;
  Address address_;
  SimProcess process_;
  std::deque<SocketEnd*> backlog_;
};

}  // namespace msgr::sim
