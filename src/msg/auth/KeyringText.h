#pragma once

#include <string_view>

#include "msg/auth/KeyTable.h"

namespace msgr {

/// The keyring `text` with `keys` in place of those that `name` has. Every other line stays as it
/// is, and so do the comments, indents and line ends of the keys' own lines.
Result<Secret> with_keys_replaced(std::string_view text, std::string_view name,
                                  const KeyEntry& keys);

}  // namespace msgr
