#pragma once

// What a stack adds so that `async+auto` can choose it. docs/failover.md tells how it chooses.
//
// All candidates share one TCP port. For each connection, the dialler opens a TCP connection to
// that port, called the channel, and its candidate sends a hello there. The listener tells by the
// hello's first bytes which of its own candidates must answer. The two then set up their
// transport, and may keep the channel or close it.

#include <chrono>
#include <memory>
#include <string>

#include "msg/async/Stack.h"

namespace msgr {

struct CandidateTraits {
  /// The bytes with which the dialler's hello always begins, such as `msgrRDMA`. They may neither
  /// begin with another candidate's prefix or Ceph's `ceph v`, nor be the beginning of one.
  std::string hello_prefix{};
  /// How long a dial may take once the channel is open, before the next stack is tried. It is
  /// shortened if `ms_connection_ready_timeout` would otherwise leave no time for TCP.
  Duration dial_timeout = std::chrono::seconds(3);
  /// The wait before a peer is tried again after a failure. Longer waits are multiples of it.
  Duration retry_interval = std::chrono::seconds(1);
  /// The stack gains from memory that its own allocate() made. `async+auto` allocates from the
  /// first candidate that says so.
  bool prefers_own_memory = false;
};

struct CandidateDialOptions {
  DialOptions dial{};
  /// The dial only tests whether the transport works, and its socket is closed at once. The hello
  /// may say so, to spare the listener a connection that nobody will use.
  bool probe = false;
  /// Never empty. Call it on the worker if the socket later fails by the fault of the transport,
  /// and not of the peer. New dials to that peer then avoid this candidate for a while.
  Callback<void(const Error&)> on_path_failed{};
};

/// One dial or accept that is under way. It is used and destroyed on its worker, but never
/// destroyed from within one of its own callbacks. Destroying it abandons what is unfinished.
class MSGR_API CandidateAttempt {
 public:
  virtual ~CandidateAttempt() = default;

  /// The time is up, and the attempt is about to be destroyed. It may tell the peer, and may
  /// return an error that names the likely cause. Otherwise a general one is reported.
  virtual Error on_timeout() { return {}; }
  /// For an accept: whether the rest of the hello has yet to come. While this is true, a listener
  /// that has too many handshakes may drop the attempt as silent (`ms_max_handshakes`).
  virtual bool awaits_hello() const { return true; }
};

/// A stack returns this from NetworkStack::candidate(). `async+auto` then uses it in place of the
/// stack's prepare(), listen() and connect(). It still calls drain(), allocate(), pin() and
/// stats().
class MSGR_API Candidate {
 public:
  /// Ends an attempt with a socket that has not been started, or with the reason for having none.
  /// Call it on the worker, at any time while the attempt exists, even from within dial() or
  /// accept(). Only the first call counts. After a probe, the listener passes a null socket.
  using Done = Callback<void(Result<std::unique_ptr<ConnectedSocket>>)>;

  virtual ~Candidate() = default;

  /// Read once, when the stack that uses the candidate is made.
  virtual CandidateTraits traits() const = 0;

  // Any thread may call the three checks. Workers do, so they must not wait.

  /// Called each time a messenger starts, which an error prevents. Report only options that
  /// cannot be met. What the host merely lacks is for check_host().
  virtual Error check_options() { return {}; }
  /// Why this host can reach no peer at present, such as a missing device. It is logged once.
  virtual Error check_host() { return {}; }
  /// Why `peer` cannot be reached, as far as the addresses tell. It is not logged. `local` is this
  /// host's address on the connection for which a probe is due. It is blank before an ordinary
  /// dial.
  virtual Error check_peer(const SocketAddress& /*peer*/, const SocketAddress& /*local*/) {
    return {};
  }

  // These two are called on `worker`, with a channel that is connected but has not been started.
  // The caller keeps the deadline. They may return null if they have already called `done`.

  /// Sends the hello, and sets the transport up. A listener that does not know the hello answers
  /// with other bytes, such as Ceph's banner, or closes the channel. If that is what happened,
  /// fail with `Errc::stack_mismatch`, so that the peer is not asked again for a long time.
  virtual std::unique_ptr<CandidateAttempt> dial(Worker& worker,
                                                 std::unique_ptr<ConnectedSocket> channel,
                                                 CandidateDialOptions options, Done done) = 0;
  /// Answers a hello. The channel delivers it from its first byte, prefix included, and in pieces
  /// of any size. The dialler is not authenticated, so trust none of it.
  virtual std::unique_ptr<CandidateAttempt> accept(Worker& worker,
                                                   std::unique_ptr<ConnectedSocket> channel,
                                                   Done done) = 0;
};

/// Gives a candidate an `ms_type` of its own, called `type`, with no fallback. The candidate's
/// stack keeps the result, and forwards listen(), connect() and drain() to it. No check is called,
/// and accept() gets every channel, whatever its first bytes. `candidate` must outlive the result.
MSGR_API std::shared_ptr<NetworkStack> make_single_candidate_stack(const StackContext& context,
                                                                   std::string type,
                                                                   Candidate& candidate);

}  // namespace msgr
