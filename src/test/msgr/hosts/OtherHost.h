#pragma once

// This program runs on both guests. The first runs the tests, and the second does as it is told
// through their shared folder, which works whatever becomes of the link.

#include <string>

#include "msg/Address.h"

namespace msgr::test {

/// Runs a shell command on this host, and returns its output. Throws if it fails.
std::string run_here(const std::string& command);
void run_there(const std::string& command);

/// Replaces the other host's echoing daemon with a new process, at the same address.
Address start_daemon_there(const std::string& options);
void signal_daemon_there(int number);

}  // namespace msgr::test
