#pragma once

// Everything that --json prints, and the JSON that admin sockets send.

#include <optional>
#include <string>
#include <vector>

#include "msg/Config.h"
#include "msg/Devices.h"
#include "tools/common/BenchReport.h"
#include "tools/common/SelftestReport.h"
#include "tools/common/StatsSample.h"

namespace msgr::tool {

std::string to_json(const BenchReport& report);
std::string to_json(const Config& config);
std::string to_json(const DeviceReport& report);
std::string to_json(const SelftestReport& report);

/// The release that a server names in its answer to a ping; nothing if it is not `msgr serve`.
std::optional<std::string> parse_server_version(const std::string& text);

// These give nothing if a reply is not an admin socket's.
std::optional<MessengerSample> parse_stats(const std::string& reply);
/// One document with the messengers of all the replies.
std::optional<std::string> merge_stats(const std::vector<std::string>& replies);

/// Adds to `table` the options that it lacks, from an admin socket's reply to `options`. Returns
/// the daemon's stacks, by their `ms_type`.
Result<std::vector<std::string>> declare_daemon_options(const std::string& reply,
                                                        OptionTable& table);

}  // namespace msgr::tool
