#pragma once

// Everything that --json prints, and the JSON that admin sockets send.

#include <optional>
#include <string>

#include "msg/Config.h"
#include "msg/Devices.h"
#include "tools/bench/Bench.h"
#include "tools/stats/StatsSample.h"

namespace msgr::tool {

std::string to_json(const BenchReport& report);
std::string to_json(const Config& config);
std::string to_json(const DeviceReport& report);

// These give nothing if a reply is not an admin socket's.
std::optional<MessengerSample> parse_stats(const std::string& reply);
/// One document with the messengers of all the replies.
std::optional<std::string> merge_stats(const std::vector<std::string>& replies);

}  // namespace msgr::tool
