#pragma once

// What the comparison programs share. Each is run as PROGRAM SIZE DEPTH COUNT [poll|CONNECTIONS],
// forks its own server on loopback, and does the work of `msgr bench`: requests of SIZE bytes, and
// empty replies.

#include <cstddef>
#include <cstdint>
#include <functional>

namespace bench {

// A frame: the preamble, the message header and its checksum, and then, if there is data, the data
// and the epilogue.
inline constexpr size_t kPreambleBytes = 32;
inline constexpr size_t kHeaderBytes = 41;
inline constexpr size_t kHeadBytes = kPreambleBytes + kHeaderBytes + 4;
inline constexpr size_t kEpilogueBytes = 13;

constexpr size_t frame_bytes(size_t data_bytes) {
  return kHeadBytes + (data_bytes > 0 ? data_bytes + kEpilogueBytes : 0);
}

struct Workload {
  size_t size = 0;
  uint64_t depth = 0;
  uint64_t count = 0;
  bool poll = false;  ///< Spin, and never sleep.
  uint64_t connections = 1;
};

/// Exits with the usage if the arguments are wrong.
Workload parse_workload(int argc, char** argv);

/// Unless `ok`, exits with `what` and errno's text.
void require(bool ok, const char* what);

/// Runs `serve` in a child process, which ends with this one.
void fork_server(const std::function<void()>& serve);

/// Times `exchange(count)`, after one exchange on each connection, and prints the rate as
/// `msgr bench --json` does.
void measure(const Workload& workload, const std::function<void(uint64_t count)>& exchange);

}  // namespace bench
