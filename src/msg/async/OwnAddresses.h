#pragma once

#include <mutex>
#include <optional>

#include "msg/Address.h"

namespace msgr {

/// The addresses by which peers know a messenger. Thread-safe.
class OwnAddresses {
 public:
  /// `bound` are the listening addresses, and `published` what peers dial.
  void set(AddressList bound, AddressList published);
  AddressList get() const;

  /// Fills the hosts that are still unknown with that of `seen`, and returns the result.
  AddressList learn(const SocketAddress& seen);
  /// If a peer that dialled `target` meant this messenger, its addresses, with `target` among them.
  std::optional<AddressList> answer_to(const Address& target);
  bool contains_any(const AddressList& addresses) const;
  /// A bound address of that family, with port 0, to dial from.
  std::optional<SocketAddress> source(int family) const;

 private:
  void fill_hosts(const SocketAddress& seen);

  mutable std::mutex mutex_;
  AddressList bound_;
  AddressList configured_;  // As published, before any host was learnt.
  AddressList published_;
};

}  // namespace msgr
