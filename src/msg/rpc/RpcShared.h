#pragma once

#include <atomic>

#include "msg/rpc/RpcWire.h"
#include "msg/rpc/WindowBudget.h"

namespace msgr::detail {

/// What an Rpc shares with its channels, which may outlive it.
struct RpcShared {
  explicit RpcShared(const RpcOptions& given) : options(given) {}

  /// Channels take ids in blocks, so that a call writes no cache line that workers share.
  static constexpr uint64_t kIdsInBlock = 1024;
  /// Returns the first. Ids repeat only after 2^48, and are never 0.
  uint64_t take_id_block() {
    const uint64_t first = wire::id_of(next_id.fetch_add(kIdsInBlock, std::memory_order_relaxed));
    return first != 0 ? first : take_id_block();
  }

  const RpcOptions options;
  std::atomic<uint64_t> next_id = kIdsInBlock;
  std::atomic<uint64_t> waiting_reply_bytes = 0;
  WindowBudget windows{options.max_total_window_bytes};
};

/// The `Part` that is attached to a connection; null if there is none yet.
template <typename Part>
Part* find_part(const Connection& connection) {
  return static_cast<Part*>(connection.attachment(&Part::kAttachmentKey));
}

template <typename Part>
[[gnu::noinline]] Part* attach_part(Connection& connection, auto&... arguments) {
  return static_cast<Part*>(
      connection.attach(&Part::kAttachmentKey, std::make_shared<Part>(arguments...)));
}

/// Like find_part(), but made from `arguments` if there is none. It lives as long as the
/// Connection.
template <typename Part>
Part& part_of(Connection& connection, auto&&... arguments) {
  Part* part = find_part<Part>(connection);
  return *(part != nullptr ? part : attach_part<Part>(connection, arguments...));
}

/// Why Connection::post() has failed.
inline Error reason_to_refuse_tasks(const Connection& connection) {
  if (connection.state() == ConnectionState::closed) {
    return connection.last_error();
  }
  return {Errc::forked, "a channel cannot be used in a child that was forked after start()"};
}

inline Error peer_lacks_calls() {
  return {Errc::not_supported,
          "calls and streams need an Rpc among the dispatchers at both ends; the peer has none, "
          "or is Ceph or msgr 0.1",
          Error::Ran::no};
}

}  // namespace msgr::detail
