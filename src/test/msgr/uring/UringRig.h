#pragma once

#include "test/msgr/stack/contract/Host.h"
#include "test/msgr/uring/Tunings.h"

namespace msgr::test {

HostOptions uring_host(const uring::Tuning& tuning = {}, std::string options = {});
HostOptions posix_host(std::string options = {});

std::vector<Link> link_up_many(Host& client, Listener& listener, size_t count);

/// Has every dialled end send `bytes` while the accepting worker is held up, so that it finds all
/// of them at once. Returns when they have arrived. The dialling host must send without delay.
testing::AssertionResult send_all_at_once(const std::vector<Link>& links, const Buffer& bytes);

/// Returns once the socket has stopped taking what was queued for it.
void await_full(Probe& sender);

/// Runs `body` in a new process, and expects it to pass. No other thread may be running.
void expect_in_child(const std::function<void()>& body);

}  // namespace msgr::test
