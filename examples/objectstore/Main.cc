#include <csignal>
#include <iostream>

#include "Daemon.h"
#include "Transfer.h"

namespace objectstore {
namespace {

constexpr const char* kUsage = R"(usage:
  objectstore replica osd.N FOLDER PUBLIC_ADDRESS CLUSTER_ADDRESS
  objectstore primary osd.N FOLDER PUBLIC_ADDRESS [REPLICA_CLUSTER_ADDRESS...]
  objectstore put PUBLIC_ADDRESS OBJECT FILE
  objectstore get PUBLIC_ADDRESS OBJECT FILE

A daemon's own addresses are IP:PORT, and the others HOST:PORT. Each command also takes -c FILE, a
ceph.conf, and any option of msgr, such as --ms_type=async+rdma. A daemon prints its status on SIGUSR1,
reads its options again on SIGHUP, and drains on SIGTERM or SIGINT.
)";

using Words = std::vector<std::string>;

msgr::Config load_config(const msgr::Arguments& arguments, const std::string& entity) {
  msgr::Config config = msgr::Config::load({.entity = entity, .arguments = arguments}).value();
  const auto by_default = [&](const char* name, const char* value) {
    if (!config.is_set(name)) {
      config.set(name, value).check();
    }
  };
  by_default("ms_max_message_bytes", "5M");  // A piece and its fields.
  by_default("ms_send_queue_bytes", "24M");  // More than the replies to one client's pieces.
  by_default("ms_max_backoff", "1");         // Writes wait for a replica, so find it again soon.
  by_default("ms_standby_timeout", "60");    // Forget a client that has gone, and its upload.
  return config;
}

/// There are no flags but the library's, so only a word after `--` may look like one.
Words operands(Words words) {
  const auto flag = std::ranges::find_if(words, [](auto& word) { return word.starts_with('-'); });
  if (flag != words.end()) {
    if (*flag != "--") {
      throw std::runtime_error("there is no option " + *flag + "; see --help");
    }
    words.erase(flag);
  }
  return words;
}

msgr::Address address(const std::string& text) { return msgr::Address::parse(text).value(); }

void reload(Daemon& daemon, const msgr::Arguments& arguments, const std::string& entity) try {
  daemon.reconfigure(load_config(arguments, entity)).check();
  std::cout << "reloaded the options\n" << std::flush;
} catch (const msgr::ErrorException& failure) {
  std::cerr << "objectstore: cannot reload: " << msgr::printable(failure.what()) << '\n';
}

void serve(const Words& words, const msgr::Arguments& arguments) {
  DaemonOptions options{msgr::EntityName::parse(words[1]).value(), load_config(arguments, words[1]),
                        words[2], address(words[3])};
  if (options.name.type != msgr::EntityType::osd) {
    throw std::runtime_error("a daemon's name is osd.N, not " + words[1]);
  }
  if (words[0] == "replica") {
    options.cluster_address = address(words[4]);
  } else {
    options.replicas.assign(words.begin() + 4, words.end());
  }

  // Blocked before any thread starts, so that only sigwait() gets them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) {
    sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  Daemon daemon(std::move(options));
  daemon.start();
  for (int number = 0; sigwait(&signals, &number) == 0 && number != SIGINT && number != SIGTERM;) {
    if (number == SIGHUP) {
      reload(daemon, arguments, words[1]);
    } else {
      std::cout << daemon.status() << '\n' << std::flush;
    }
  }
  daemon.drain();
}

int run(const msgr::Arguments& arguments) {
  if (arguments.rest == Words{"--help"} || arguments.rest == Words{"-h"}) {
    std::cout << kUsage;
    return 0;
  }
  const Words words = operands(arguments.rest);
  const std::string command = words.empty() ? "" : words[0];
  if ((command == "replica" && words.size() == 5) || (command == "primary" && words.size() >= 4)) {
    serve(words, arguments);
  } else if ((command == "put" || command == "get") && words.size() == 4) {
    Client client(load_config(arguments, "client.admin"), words[1]);
    (command == "put" ? put : get)(client, words[2], words[3]);
  } else {
    std::cerr << kUsage;
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace objectstore

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then a failed write like any other.
  return objectstore::run(msgr::Arguments::parse(argc, argv, objectstore::option_table()).value());
} catch (const std::exception& failure) {
  std::cerr << "objectstore: " << msgr::printable(failure.what()) << '\n';
  return 1;
}
