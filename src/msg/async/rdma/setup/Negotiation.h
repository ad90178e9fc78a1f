#pragma once

// Sets up one RDMA connection: the two ends exchange hellos on the side channel, and then their
// endpoints prove the path.

#include <memory>

#include "msg/async/Candidate.h"
#include "msg/async/rdma/setup/WorkerContext.h"

namespace msgr::rdma {

/// As Candidate::dial().
std::unique_ptr<CandidateAttempt> start_dial(WorkerContext& context,
                                             std::unique_ptr<ConnectedSocket> channel,
                                             CandidateDialOptions options, Candidate::Done done);

/// As Candidate::accept(). It sends nothing, and makes no queue pair, until the whole hello has
/// come.
std::unique_ptr<CandidateAttempt> start_accept(WorkerContext& context,
                                               std::unique_ptr<ConnectedSocket> channel,
                                               Candidate::Done done);

}  // namespace msgr::rdma
