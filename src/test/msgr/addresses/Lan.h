#pragma once

// Hosts on one switch, each an anonymous network namespace that goes with its last user. Making
// them takes CAP_SYS_ADMIN, which `unshare --map-root-user --net` gives.

#include <string>
#include <vector>

#include "msg/Address.h"

namespace msgr::test {

/// Host `n`, from 1, has 192.0.2.n, 2001:db8::n and fe80::n on `eth0`. That interface has another
/// index on each host.
class Lan {
 public:
  explicit Lan(int hosts);
  Lan(const Lan&) = delete;
  Lan& operator=(const Lan&) = delete;
  /// Takes the calling thread back to where it was.
  ~Lan();

  /// Moves the calling thread to that host. What it starts there, threads too, stays there.
  void enter(int host) const;
  /// Runs these lines of `ip -batch` on the calling thread's host. Throws if one fails.
  static void ip(const std::string& lines);

 private:
  int home_;
  std::vector<int> namespaces_;  // The switch's, then the hosts'.
};

inline AddressList list_of(std::string_view text) { return *parse_address_list(text); }

}  // namespace msgr::test
