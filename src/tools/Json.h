#pragma once

// Everything that --json prints.

#include <string>

#include "msg/Config.h"
#include "msg/Devices.h"
#include "tools/Bench.h"

namespace msgr::tool {

std::string to_json(const BenchReport& report);
std::string to_json(const Config& config);
std::string to_json(const DeviceReport& report);

}  // namespace msgr::tool
