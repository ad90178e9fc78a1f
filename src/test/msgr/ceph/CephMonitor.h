#pragma once

#include <optional>
#include <string>

#include "test/msgr/tools/Process.h"

namespace msgr::test {

struct CephMonitorOptions {
  /// Require cephx, as a cluster with default settings does. Otherwise the method is none.
  bool cephx = false;
  /// More lines for the `[global]` section of its ceph.conf.
  std::string config{};
  /// Listed as mon.b. The monitor keeps dialling it, and has no quorum.
  std::optional<Address> second_monitor{};
};

/// A real ceph-mon, mon.a of a new cluster, on loopback. The constructor returns once it
/// serves, and throws if it does not.
class CephMonitor {
 public:
  static constexpr std::string_view kFsid = "11111111-2222-3333-4444-555555555555";

  explicit CephMonitor(const CephMonitorOptions& options = {});

  const Address& address() const { return port_.address(); }
  /// With cephx: the file that holds the keys of `mon.` and `client.test`.
  std::string keyring_path() const { return folder_.path("keyring"); }
  std::string config_path() const { return folder_.path("ceph.conf"); }
  std::string log() const { return read_file(folder_.path("mon.log")); }

 private:
  TempFolder folder_;
  ReservedPort port_;
  std::optional<Process> process_;
};

/// The command line of the real `ceph ping mon.a`, aimed at `monitor`, with its files in `folder`.
/// After a reset it prints `None` and still exits 0, so compare its output.
Words ceph_ping_command(const Address& monitor, const TempFolder& folder);

}  // namespace msgr::test
