#include "test/msgr/cluster/RealMonitors.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace msgr::test {
namespace {

void run_or_throw(const Words& command) {
  if (const Finished finished = run(command); finished.status != 0) {
    throw std::runtime_error(
        fmt::format("{} failed:\n{}{}", command[0], finished.out, finished.err));
  }
}

}  // namespace

RealMonitors::RealMonitors(size_t count, const std::string& config)
    : ports_(count), processes_(count) {
  const std::string fsid = "11111111-2222-3333-4444-555555555555";
  const Words use_config = {
      "-c", folder_.write("ceph.conf", fmt::format(R"([global]
fsid = {0}
mon_host = {1}
run_dir = {2}
crash_dir = {2}
admin_socket =
mon_data = {2}/$name
keyring = {2}/$name/keyring
log_file = {2}/$name.log
mon_cluster_log_file = {2}/cluster.log
mon_data_avail_crit = 0
paxos_propose_interval = 0.05
{3})",
                                                   fsid, mon_host(), folder_.path(), config))};

  const std::string all_keys = folder_.path("all");
  run_or_throw(
      Words{"ceph-authtool", all_keys, "-C", "-g", "-n", "mon.", "--cap", "mon", "allow *"});
  for (const auto& [name, caps] :
       {std::pair("osd.9", Words{"--cap", "mon", "allow profile osd"}),
        {"client.reader", Words{"--cap", "mon", "allow r", "--cap", "osd", "allow r pool=data"}},
        {"client.capless", Words{"--cap", "mds", "allow"}}}) {
    run_or_throw(Words{"ceph-authtool", keyring_of(name), "-C", "-g", "-n", name} + caps);
    run_or_throw({"ceph-authtool", all_keys, "--import-keyring", keyring_of(name)});
  }
  Words make_map =
      Words{"monmaptool", "--create", "--fsid", fsid, folder_.path("map")} + use_config;
  for (size_t i = 0; i < count; ++i) {
    make_map = make_map +
               Words{"--addv", fmt::format("m{}", i), "[" + ports_[i].address().to_string() + "]"};
  }
  run_or_throw(make_map);
  for (size_t i = 0; i < count; ++i) {
    run_or_throw(monitor_command(i) +
                 Words{"--mkfs", "--monmap", folder_.path("map"), "--keyring", all_keys});
  }
  for (size_t i = 0; i < count; ++i) {
    start(i);
  }
}

std::string RealMonitors::mon_host() const {
  std::string list;
  for (const ReservedPort& port : ports_) {
    list += (list.empty() ? "" : ",") + port.address().to_string();
  }
  return list;
}

size_t RealMonitors::index_of(const AddressList& monitor) const {
  return static_cast<size_t>(std::ranges::find(ports_, monitor.at(0), &ReservedPort::address) -
                             ports_.begin());
}

void RealMonitors::start(size_t index) {
  processes_.at(index).emplace(monitor_command(index) + Words{"-f"});
}

Words RealMonitors::monitor_command(size_t index) const {
  return {"ceph-mon", "-i", fmt::format("m{}", index), "-c", folder_.path("ceph.conf")};
}

}  // namespace msgr::test
