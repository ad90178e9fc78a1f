#pragma once

#include "msg/rpc/Stream.h"
#include "tools/common/CallRequests.h"

namespace msgr::tool {

/// Begins to read a client's stream to its end, as `request` asks.
void sink_stream(const OpenSink& request, Stream stream);

}  // namespace msgr::tool
