#pragma once

#include <msg/async/Candidate.h>

#include "UnixSocket.h"

namespace unix_stack {

/// Lets `async+auto` choose the stack. Each end names a new Unix socket after a random token, and
/// tells the other the token in a greeting on the TCP channel:
///
///     dialler                                   acceptor
///     listens                 -- greeting -->   connects to the dialler's socket
///     accepts, checks name    <-- greeting --
///     closes the channel      ---- close --->   is done
///
/// Any local process could connect to the dialler's socket. But only one socket can have the
/// acceptor's name, so the check proves that both connections have the same peer.
class UnixCandidate final : public msgr::Candidate {
 public:
  explicit UnixCandidate(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  msgr::CandidateTraits traits() const override;
  msgr::Error check_peer(const msgr::SocketAddress& peer,
                         const msgr::SocketAddress& local) override;
  std::unique_ptr<msgr::CandidateAttempt> dial(msgr::Worker& worker,
                                               std::unique_ptr<msgr::ConnectedSocket> channel,
                                               msgr::CandidateDialOptions options,
                                               Done done) override;
  std::unique_ptr<msgr::CandidateAttempt> accept(msgr::Worker& worker,
                                                 std::unique_ptr<msgr::ConnectedSocket> channel,
                                                 Done done) override;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace unix_stack
