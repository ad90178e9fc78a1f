#include <msg/Version.h>
#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "Monitors.h"

namespace mini {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUsage = R"(usage: mini-osd -c CONF osd.N IP[:PORT]

Joins a cluster as an OSD that stores nothing, and answers `ceph tell osd.N version`. It also takes
the options of msgr, such as --ms_service_mode="crc secure".
)";

constexpr auto kTimeout = 60s;

std::string prefix_of(const MCommand& command) try {
  return nlohmann::json::parse(command.json.at(0)).at("prefix");
} catch (const std::exception&) {
  return "";
}

void answer(const MCommand& command, msgr::MessagePtr request) {
  const msgr::ConnectionInfo peer = request->connection()->info();
  const std::string prefix = prefix_of(command);
  MCommandReply reply;
  msgr::BufferList output;
  // A ticket proves a name, even one with no rights. ms_authorize() could turn that away sooner,
  // but `ceph tell` would dial again for ever instead of showing an error.
  if (peer.peer_caps != "allow *") {
    reply = {-EACCES, "the osd caps of " + peer.authenticated_name + " are not 'allow *'"};
  } else if (prefix == "get_command_descriptions") {
    output.append(R"({"cmd000": {"sig": ["version"], "help": "report the version of msgr"}})");
  } else if (prefix == "version") {
    output.append(R"({"version": "mini-osd on msgr )" MSGR_VERSION_STRING "\"}\n");
  } else {
    reply = {-EINVAL, "the only command is 'version'"};
  }
  std::cout << msgr::printable(peer.authenticated_name + " asked for '" + prefix.substr(0, 80))
            << "' in " << (peer.secure ? "secure" : "crc") << " mode: " << reply.result << '\n'
            << std::flush;
  (void)msgr::send_reply(*request, msgr::make_message(reply, output));  // Or else it asks again.
}

/// Last in the chain, for the monitors' maps and other OSDs' heartbeats.
struct Discarder : msgr::Dispatcher {
  bool ms_dispatch(msgr::MessagePtr& /*message*/) override { return true; }
};

/// Returns once the OSD map has us up, since that is where tools look for an OSD's address.
void boot(msgr::Messenger& messenger, int32_t number) {
  const Monitors monitors(messenger, kTimeout);
  const auto deadline = std::chrono::steady_clock::now() + kTimeout;
  for (auto pause = 100ms; std::chrono::steady_clock::now() < deadline; pause += 100ms) {
    const OsdRecord record = monitors.osd(number);
    if (record.up && record.address == messenger.addresses().at(0)) {
      return;
    }
    const msgr::MonitorStatus status = monitors.status();
    const MOSDBoot request{record.epoch, status.fsid, number, record.uuid, messenger.addresses()};
    (void)messenger.connect_to(msgr::EntityType::mon, status.monitor_addresses)
        ->send_message(msgr::make_message(request));  // If it is lost, the next round repeats it.
    std::this_thread::sleep_for(pause);
  }
  throw std::runtime_error(
      "the monitors do not mark us up; the mon caps must include 'allow profile osd', and the flag "
      "noup must not be set");
}

int run(const msgr::Arguments& arguments) {
  const std::vector<std::string>& words = arguments.rest;
  if (words.size() != 2) {
    const bool asked = words.size() == 1 && words[0] == "--help";
    (asked ? std::cout : std::cerr) << kUsage;
    return asked ? 0 : 2;
  }
  const msgr::EntityName name = msgr::EntityName::parse(words[0]).value();
  if (name.type != msgr::EntityType::osd || name.number < 0 || name.number > INT32_MAX) {
    throw std::runtime_error("the name must be osd.N, not " + words[0]);
  }
  msgr::Address address = msgr::Address::parse(words[1]).value();
  if (address.socket.is_wildcard()) {
    throw std::runtime_error("give an IP address that clients can dial, not " + words[1]);
  }
  address.nonce = static_cast<uint32_t>(getpid());  // By this the monitors see a restart.

  msgr::TypedDispatcher commands;
  commands.on<MCommand>(answer);
  Discarder discarder;
  msgr::Config config = msgr::Config::load({.entity = words[0], .arguments = arguments}).value();
  config.set("auth_supported", "cephx").check();  // Without it, no tickets are accepted.
  const auto messenger = msgr::Messenger::create({.name = name, .config = config}).value();
  messenger->set_default_policy(msgr::Policy::stateless_server());
  messenger->set_policy(msgr::EntityType::mon, msgr::Policy::lossy_client());
  messenger->add_dispatcher_tail(commands);
  messenger->add_dispatcher_tail(discarder);
  messenger->bind(address).check();
  messenger->start().check();

  boot(*messenger, static_cast<int32_t>(name.number));
  std::cout << words[0] + " is up at " + msgr::to_string(messenger->addresses()) + '\n'
            << std::flush;
  messenger->wait();  // There is nothing to save, so any signal may end the process.
  return 0;
}

}  // namespace
}  // namespace mini

int main(int argc, char** argv) try {
  return mini::run(msgr::Arguments::parse(argc, argv).value());
} catch (const std::exception& failure) {
  std::cerr << "mini-osd: " + msgr::printable(failure.what()) + '\n';
  return 1;
}
