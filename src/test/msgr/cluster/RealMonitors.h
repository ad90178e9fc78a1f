#pragma once

#include <deque>

#include "test/msgr/tools/Process.h"

namespace msgr::test {

/// The real ceph-mons of a new cluster with default authentication, on loopback. They are started,
/// but may take some seconds to serve.
class RealMonitors {
 public:
  /// `config` has more lines for the `[global]` section.
  RealMonitors(size_t count, const std::string& config);

  /// A keyring with the key of `osd.9`, `client.reader` or `client.capless` alone.
  std::string keyring_of(const std::string& name) const { return folder_.path(name); }
  std::string mon_host() const;
  size_t index_of(const AddressList& monitor) const;

  void start(size_t index);
  void kill(size_t index) { processes_.at(index).reset(); }

 private:
  Words monitor_command(size_t index) const;

  TempFolder folder_;
  std::deque<ReservedPort> ports_;
  std::deque<std::optional<Process>> processes_;
};

}  // namespace msgr::test
