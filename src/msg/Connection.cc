#include "msg/Connection.h"

#include <array>

namespace msgr {

std::string_view to_string(ConnectionState state) {
  constexpr std::array<std::string_view, 4> kNames = {"connecting", "ready", "standby", "closed"};
  return kNames.at(static_cast<size_t>(state));
}

Connection::~Connection() {
  // Each leaves the list first, since its destructor may look for the others.
  while (const Attachment* newest = attachments_.load()) {
    attachments_ = newest->next;
    delete newest;
  }
}

void Connection::put_inline(const RemoteKey& key, uint64_t offset, Bytes bytes, Completion done) {
  put(key, offset, Buffer::copy_of(bytes), std::move(done));
}

void* Connection::attach(const void* key, std::shared_ptr<void> state) {
  if (!state) {
    return attachment(key);
  }
  auto added = std::make_unique<Attachment>(Attachment{key, std::move(state), attachments_.load()});
  do {
    if (void* earlier = attachment(key)) {
      return earlier;
    }
  } while (!attachments_.compare_exchange_weak(added->next, added.get()));
  return added.release()->state.get();
}

}  // namespace msgr
