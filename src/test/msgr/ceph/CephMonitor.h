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

/// The lines of a ceph.conf that aim Ceph's programs at `monitor` and keep their files in `folder`.
std::string ceph_global_section(const Address& monitor, const TempFolder& folder, bool cephx);

}  // namespace msgr::test
