#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace msgr {

/// In lower case, with one `_` for each run of `_`, `-` and blanks.
std::string canonical_name(std::string_view name);

/// Empty if every option's name is more than `max_edits` added, dropped or changed letters away.
std::string_view nearest_option(std::string_view name, size_t max_edits = SIZE_MAX);

/// Whether Ceph's messenger has an option of this canonical name.
bool is_ceph_option(std::string_view name);

}  // namespace msgr
