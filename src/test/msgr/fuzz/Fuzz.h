#pragma once

// libFuzzer targets, one for each parser. scripts/fuzz builds and runs them.

#include <string>
#include <string_view>
#include <vector>

#include "msg/Buffer.h"
#include "msg/Error.h"
#include "msg/Log.h"
#include "msg/os/Assert.h"

namespace msgr::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// Aborts if the parser breaks a promise.
  void (*run)(std::string_view input);
  /// Valid inputs to start from.
  Seeds (*seeds)();
};

std::vector<Target> text_targets();
std::vector<Target> frame_targets();
std::vector<Target> handshake_targets();
std::vector<Target> rdma_targets();
std::vector<Target> shm_targets();
std::vector<Target> rpc_targets();
std::vector<Target> ticket_targets();

inline constexpr std::string_view kKeyring =
    "[client.admin]\n\tkey = AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==\n\tcaps mon = \"allow *\"\n";

/// Removes and returns the first byte; 0 if there is none.
uint8_t take_byte(std::string_view& input);
/// Removes and returns as many bytes as the first one says, or what is left.
std::string_view take_piece(std::string_view& input);
/// What take_piece() reads.
std::string piece(std::string_view bytes);

/// Text from an input must not reach a terminal or a log raw.
void check_printable(const Error& error);
LogSink no_log();

/// The path of a file in memory, which has these contents until the next call.
std::string file_with(std::string_view contents);

}  // namespace msgr::fuzz
