#pragma once

#include <span>

#include "msg/Config.h"

namespace msgr {

// The table of options, one part for each topic.
std::span<const Option> messenger_options();
std::span<const Option> rdma_options();
std::span<const Option> auth_options();

inline constexpr double kKiB = 1024;
inline constexpr double kMiB = 1024 * kKiB;
inline constexpr double kGiB = 1024 * kMiB;

}  // namespace msgr
