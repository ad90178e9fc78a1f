#pragma once

#include <msg/Buffer.h>

namespace mini {

// The path `-` is standard input or output. Both throw on failure.

/// Fails as soon as there are more than `limit` bytes.
msgr::BufferList read_file(const std::string& path, size_t limit);
/// A regular file is replaced whole or not at all.
void write_file(const std::string& path, const msgr::BufferList& data);

}  // namespace mini
