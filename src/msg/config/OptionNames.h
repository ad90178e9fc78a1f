#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "msg/Config.h"

namespace msgr {

/// In lower case, with one `_` for each run of `_`, `-` and blanks.
std::string canonical_name(std::string_view name);

/// The name in `table` that differs from `name` by the fewest added, dropped or changed letters.
/// Empty if that takes more than `max_edits`.
std::string_view nearest_option(const OptionTable& table, std::string_view name,
                                size_t max_edits = SIZE_MAX);

/// Whether Ceph's messenger has an option of this canonical name.
bool is_ceph_option(std::string_view name);

}  // namespace msgr
