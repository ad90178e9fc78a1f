#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "test/msgr/rdma_faults/Gauges.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test::gauges {

uint64_t queue_pairs() {
  const Finished listed = run({"rdma", "resource", "show", "qp"});
  if (listed.status != 0) {
    throw std::runtime_error("iproute2's rdma command failed: " + listed.err);
  }
  // What it calls the pid is the thread that made the queue pair.
  std::istringstream words(listed.out);
  uint64_t count = 0;
  for (std::string word; words >> word;) {
    if (word == "pid" && words >> word && std::filesystem::exists("/proc/self/task/" + word)) {
      ++count;
    }
  }
  return count;
}

uint64_t pinned_bytes() {
  const std::string status = read_file("/proc/self/status");
  return std::stoull(status.substr(status.find("VmPin:") + 6)) * 1024;
}

// The kernel frees every other object with its context.
uint64_t objects() {
  uint64_t contexts = 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    contexts += read_symlink(descriptor, gone).string().starts_with("/dev/infiniband/") ? 1 : 0;
  }
  return contexts;
}

uint64_t receiver_not_ready_events() {
  uint64_t events = 0;
  for (const auto& device : std::filesystem::directory_iterator("/sys/class/infiniband")) {
    for (const auto& port : std::filesystem::directory_iterator(device.path() / "ports")) {
      // The names of soft-RoCE, then that of mlx5.
      for (const char* name : {"send_rnr_err", "rcvd_rnr_err", "out_of_buffer"}) {
        events += std::stoull("0" + read_file(port.path() / "hw_counters" / name));
      }
    }
  }
  return events;
}

void enforce_locked_memory_limit(bool enforce) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2] = {};
  syscall(SYS_capget, &header, sets);
  sets[0].effective = sets[0].permitted & ~(enforce ? 1U << CAP_IPC_LOCK : 0);
  syscall(SYS_capset, &header, sets);
}

int churn_cycles() { return std::getenv("MSGR_TEST_LONG") != nullptr ? 1000 : 200; }

}  // namespace msgr::test::gauges
