#include "test/msgr/hosts/OtherHost.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

// The guests have no other program that could take it.
constexpr uint16_t kDaemonPort = 6800;

std::string from_rdma_vm(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) {
    throw std::runtime_error("run this program under scripts/rdma-vm --hosts 2");
  }
  return value;
}

std::string order_path(int number) {
  return from_rdma_vm("MSGR_VM_SHARED") + "/order-" + std::to_string(number);
}

// Leaves an order in the shared folder, and waits until the other host has removed it.
void order(const std::string& verb, const std::string& argument) {
  static int orders = 0;
  const std::string path = order_path(++orders);
  std::ofstream(path + ".new") << verb << ' ' << argument;
  std::filesystem::rename(path + ".new", path);
  await([&] { return verb == "quit" || !std::filesystem::exists(path); });
}

void follow_orders() {
  std::optional<Process> daemon;
  for (int number = 1;; ++number) {
    while (!std::filesystem::exists(order_path(number))) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    const std::string text = read_file(order_path(number));
    const std::string argument = text.substr(text.find(' ') + 1);
    if (text.starts_with("run")) {
      run_here(argument);
    } else if (text.starts_with("signal")) {
      daemon->signal(std::stoi(argument));
    } else if (text.starts_with("start")) {
      daemon.emplace(Words{std::filesystem::read_symlink("/proc/self/exe"), "daemon", argument});
      daemon->await_line("ready");
    } else {
      return;
    }
    std::filesystem::remove(order_path(number));
  }
}

[[noreturn]] void be_daemon(const std::string& options) {
  const Node daemon(osd({.policy = Policy::stateful_server(),
                         .options = options,
                         .address = {test_ip().with_port(kDaemonPort)}}));
  std::cout << "ready\n" << std::flush;
  for (;;) {
    pause();
  }
}

}  // namespace

std::string run_here(const std::string& command) {
  const Finished finished = run({"sh", "-c", command});
  if (finished.status != 0) {
    throw std::runtime_error(command + ": " + finished.err);
  }
  return finished.out;
}

void run_there(const std::string& command) { order("run", command); }

Address start_daemon_there(const std::string& options) {
  order("start", options);
  return {SocketAddress::parse(from_rdma_vm("MSGR_TEST_PEER_IP"))->with_port(kDaemonPort)};
}

void signal_daemon_there(int number) { order("signal", std::to_string(number)); }

}  // namespace msgr::test

int main(int argc, char** argv) try {
  using namespace msgr::test;
  if (argc == 3 && std::string_view(argv[1]) == "daemon") {
    be_daemon(argv[2]);
  }
  if (from_rdma_vm("MSGR_VM_HOST") == "2") {
    follow_orders();
    return 0;
  }
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  order("quit", "");
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
