#pragma once

#include "msg/Buffer.h"

namespace msgr {

/// A smaller block is not worth a check of the headroom to itself.
inline constexpr size_t kProbedPagesBytes = size_t{16} << 10U;

/// Fresh page-aligned memory for a stack's cache. It has a Registration, so that what arrives on
/// one stack can leave on another without a copy.
/// Throws std::bad_alloc while some memory is still left; see Headroom.h.
Buffer allocate_pages(size_t size);

}  // namespace msgr
