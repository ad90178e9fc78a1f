#pragma once

#include "msg/async/Candidate.h"
#include "msg/async/shm/ShmContext.h"

namespace msgr::shm {

// Candidate::dial() and Candidate::accept().
std::unique_ptr<CandidateAttempt> start_dial(std::shared_ptr<ShmContext> context, Worker& worker,
                                             std::unique_ptr<ConnectedSocket> channel, bool probe,
                                             Candidate::Done done);
std::unique_ptr<CandidateAttempt> start_accept(std::shared_ptr<ShmContext> context, Worker& worker,
                                               std::unique_ptr<ConnectedSocket> channel,
                                               Candidate::Done done);

}  // namespace msgr::shm
