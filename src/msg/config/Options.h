#pragma once

#include <array>
#include <span>
#include <string_view>

#include "msg/Config.h"

namespace msgr {

// The table of options, one part for each topic.
std::span<const Option> messenger_options();
std::span<const Option> rdma_options();
std::span<const Option> auth_options();
std::span<const Option> cluster_options();

/// The options that auth_supported sets.
inline constexpr std::array<std::string_view, 3> kMethodOptions = {
    "auth_client_required", "auth_service_required", "auth_cluster_required"};

inline constexpr double kKiB = 1024;
inline constexpr double kMiB = 1024 * kKiB;
inline constexpr double kGiB = 1024 * kMiB;

}  // namespace msgr
