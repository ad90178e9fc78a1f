#pragma once

#include "msg/Buffer.h"

namespace msgr {

/// Fresh page-aligned memory for a stack's cache. It has a Registration, so that what arrives on
/// one stack can leave on another without a copy.
///
/// Throws std::bad_alloc while some memory is still left. Peers choose these sizes, and must not
/// be able to take what accepting, closing and logging need.
Buffer allocate_pages(size_t size);

}  // namespace msgr
