#include "test/msgr/ceph/CephMonitor.h"

#include <fmt/core.h>

#include <stdexcept>

#include "test/msgr/support/Environment.h"

namespace msgr::test {
namespace {

void run_ceph_tool(const Words& command) {
  const Finished finished = run(command);
  if (finished.status != 0) {
    throw std::runtime_error(
        fmt::format("{} failed; the tests need ceph-mon, ceph-base and ceph-common:\n{}{}",
                    command[0], finished.out, finished.err));
  }
}

/// Aims Ceph's programs at `monitor`, and keeps their files in `folder`.
std::string ceph_global_section(const Address& monitor, const TempFolder& folder, bool cephx) {
  return fmt::format(R"([global]
fsid = {0}
mon_host = [{1}]
auth_cluster_required = {2}
auth_service_required = {2}
auth_client_required = {2}
keyring = {3}
run_dir = {4}
crash_dir = {4}
admin_socket =
)",
                     CephMonitor::kFsid, monitor.to_string(), cephx ? "cephx" : "none",
                     cephx ? folder.path("keyring") : "/dev/null", folder.path());
}

}  // namespace

Words ceph_ping_command(const Address& monitor, const TempFolder& folder) {
  const std::string path = folder.write("ceph.conf", ceph_global_section(monitor, folder, false));
  // `ceph ping` dials before it has made the object that authenticates. On a busy machine, about
  // one run in 300 therefore dies of SIGSEGV in MonConnection::get_auth_request(), before it has
  // asked for a session. Only that signal gets another try.
  constexpr const char* kScript = R"(
    for try in 1 2 3; do
      setpriv --pdeathsig KILL "$@"
      status=$?
      [ $status = 139 ] || break
    done
    exit $status)";
  return {"/bin/sh", "-c", kScript, "sh", "ceph", "-c", path, "ping", "mon.a"};
}

CephMonitor::CephMonitor(const CephMonitorOptions& options) {
  folder_.write("ceph.conf", ceph_global_section(address(), folder_, options.cephx) +
                                 options.config +
                                 fmt::format(R"(
[mon]
mon_data = {0}/data
keyring = {0}/data/keyring
log_file = {0}/mon.log
mon_cluster_log_file = {0}/cluster.log
mon_data_avail_crit = 0
debug_mon = 10
)",
                                             folder_.path()));
  const Words config = {"-c", config_path()};
  const std::string map = folder_.path("monmap");
  Words make_map = Words{"monmaptool", "--create", "--fsid", std::string(kFsid)} + config +
                   Words{"--addv", "a", "[" + address().to_string() + "]"};
  if (options.second_monitor) {
    make_map = make_map + Words{"--addv", "b", "[" + options.second_monitor->to_string() + "]"};
  }
  run_ceph_tool(make_map + Words{map});

  const Words monitor = Words{"ceph-mon", "-i", "a"} + config;
  Words make_store = monitor + Words{"--mkfs", "--monmap", map};
  if (options.cephx) {
    const Words keys = {"ceph-authtool", keyring_path(), "-g", "-n"};
    run_ceph_tool(keys + Words{"mon.", "--cap", "mon", "allow *", "-C"});
    run_ceph_tool(keys + Words{"client.test", "--cap", "mon", "allow r"});
    make_store = make_store + Words{"--keyring", keyring_path()};
  }
  run_ceph_tool(make_store);

  process_.emplace(monitor + Words{"-f"});
  // A monitor hangs up on clients until it has committed its first range of ids to give them.
  const std::string_view sign = options.second_monitor ? "my rank is now" : "max_global_id=14096";
  const auto serves = [&] { return log().find(sign) != std::string::npos; };
  if (!eventually([&] { return serves() || !process_->running(); }) || !serves()) {
    throw std::runtime_error("ceph-mon did not start:\n" + process_->err() + log());
  }
}

}  // namespace msgr::test
