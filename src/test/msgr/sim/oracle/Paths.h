#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace msgr::sim {

/// The situations that the checks are about. A check that no run gets to proves nothing, so
/// msgr_sim counts them.
inline constexpr auto kPathNames = std::to_array<std::string_view>({
    "message expired unsent",
    "message withdrawn unsent",
    "message given up before its replay",
    "call replied",
    "call replied on loopback",
    "call replied on a later connection",
    "call replied after a restart",
    "call turned away as busy",
    "call ran twice",
    "call failed by a refused dial",
    "reply with no room to wait",
    "call failed by its handler",
    "call unanswered",
    "call with no such method",
    "call to a peer without an Rpc",
    "call refused by a full channel",
    "call timed out unsent",
    "call timed out after it was sent",
    "call cancelled unsent",
    "call cancelled after it was sent",
    "call lost its peer unsent",
    "call lost its peer after it was sent",
    "handler told of a cancellation",
    "handler told of a deadline",
    "handler told of a lost caller",
    "handler given less time for a delay",
    "quorum reached",
    "quorum missed",
    "stream read to its end",
    "stream closed",
    "stream closed after it was dropped",
    "stream closed across a reconnect",
    "stream filled its window",
    "stream aborted",
    "stream dropped",
    "stream stalled",
    "stream refused",
    "stream lost its peer",
});

/// One of kPathNames; any other name does not compile.
struct Path {
  consteval Path(const char* name)
      : index(std::ranges::find(kPathNames, name) - kPathNames.begin()) {
    static_cast<void>(kPathNames.at(index));
  }

  size_t index;
};

struct PathCounts {
  void note(Path path, bool taken = true) { counts[path.index] += taken ? 1 : 0; }

  std::array<uint64_t, kPathNames.size()> counts{};
};

}  // namespace msgr::sim
