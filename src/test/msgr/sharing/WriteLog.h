#pragma once

// Counts how often each cache line moves: a worker writes it, and another worker wrote it last.
// Locking a mutex is a write. What memcpy(), the kernel or the verbs stand-in writes is not seen.
// Every allocation gets lines of its own, so the result does not depend on the heap's layout.

#include <cstdint>
#include <string>
#include <vector>

namespace msgr::test {

/// Forgets the earlier counts. No worker may be running.
void clear_write_log();
void set_logging_writes(bool logging);
/// Describes the lines that have moved at least `times`. No worker may be running.
std::vector<std::string> lines_that_moved(uint64_t times);

}  // namespace msgr::test
