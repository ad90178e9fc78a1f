// The `msgr` command's grammar and main(). docs/command.md is its manual.

#include <fmt/core.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <sstream>

#include "tools/Commands.h"
#include "tools/admin/Admin.h"
#include "tools/bench/Bench.h"
#include "tools/common/AdminClient.h"
#include "tools/common/Json.h"
#include "tools/selftest/Selftest.h"
#include "tools/serve/Serve.h"
#include "tools/stats/ShowStats.h"

namespace msgr::tool {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

int complain(std::string_view message, int status) {
  std::fflush(stdout);
  std::fputs(fmt::format("msgr: {}\n", printable(message)).c_str(), stderr);
  return status;
}

std::string wrapped(std::string_view text, std::string_view indent) {
  constexpr size_t kColumns = 100;
  std::istringstream words{std::string(text)};
  std::string out;
  size_t column = kColumns;
  for (std::string word; words >> word; column += 1 + word.size()) {
    if (column + 1 + word.size() > kColumns) {
      out += fmt::format("\n{}", indent);
      column = indent.size();
    }
    out += " " + word;
  }
  return out;
}

std::string library_options_help() {
  std::string help = "Library options, shown with their defaults:";
  for (const Option& option : Config::options()) {
    const bool any_text = option.type == Option::Type::text && option.choices.empty();
    help +=
        fmt::format("\n  --{}={}{}{}", option.name, option.default_value,
                    any_text ? "" : "  (" + option.allowed() + ")", wrapped(option.help, "     "));
  }
  return help;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "msgr " MSGR_VERSION);
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    app_.require_subcommand(0, 1);
    add_serve();
    add_ping();
    add_bench();
    add_selftest();
    add_stats();
    add_admin();
    add_devices();
    add_config();
    add_keygen();
    add_value(app_, "-c,--conf", common_.config_path, "FILE", "Read options from a ceph.conf");
    app_.footer(library_options_help());
  }

  int run(std::vector<const char*> arguments) {
    try {
      admin_.words = take_admin_words(arguments);
      take_library_options(std::move(arguments));
      std::vector<std::string> words = common_.library.rest;
      std::ranges::reverse(words);  // As CLI11 wants them.
      app_.parse(words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& problem) {
      const auto chosen = app_.get_subcommands();
      return complain(fmt::format("{}; see msgr {}--help", problem.what(),
                                  chosen.empty() ? "" : chosen[0]->get_name() + " "),
                      kBadUsage);
    }
    if (!action_) {
      return complain("name a command, such as serve, ping or bench; see msgr --help", kBadUsage);
    }
    const Error error = action_();
    return error ? complain(error.message(), kFailed) : 0;
  }

 private:
  void take_library_options(std::vector<const char*> words) {
    const int count = static_cast<int>(words.size());
    // Declaring the library's options makes flags of those that Arguments would leave alone.
    OptionTable table;
    table.declare(Config::options()).check();
    // This flag is read ahead of the rest, as it decides which other flags there are.
    CLI::App ahead;
    ahead.allow_extras()->set_help_flag();
    const CLI::Option* daemon = ahead.add_option("--options-from", options_from_)->take_last();
    ahead.parse(count, words.data());
    if (daemon->count() > 0) {
      stack_types_ = *declare_daemon_options(ask_admin_socket(options_from_, "options"), table);
    }
    // The file is left to CLI11, which knows the subcommands that take one.
    std::ranges::replace(words, std::string_view("-c"), "--conf");
    Result<Arguments> parsed = Arguments::parse(count, words.data(), table);
    if (const std::string& problem = parsed.error().message(); problem.ends_with("needs a value")) {
      throw CLI::ArgumentMismatch(problem);
    }
    common_.library = *std::move(parsed);
  }

  static CLI::Option* add_value(CLI::App& command, const std::string& name, std::string& value,
                                const std::string& kind, const std::string& help) {
    return command.add_option(name, value, help)->type_name(kind)->capture_default_str();
  }

  CLI::App& add_command(const std::string& name, const std::string& help,
                        const std::function<Error()>& action) {
    return *app_.add_subcommand(name, help)->callback([this, action] { action_ = action; });
  }

  void add_common(CLI::App& command, std::string_view default_entity) {
    add_value(command, "-c,--conf", common_.config_path, "FILE", "Read options from a ceph.conf");
    add_value(command, "--entity", common_.entity, "NAME",
              fmt::format("Who to be; it picks the file's sections (default: --name, else {})",
                          default_entity));
    add_value(command, "-n,--name", common_.auth_name, "NAME",
              "Whose key to use from --keyring=FILE (default: the entity's)");
    command.footer([] { return library_options_help(); });
  }

  void add_client(CLI::App& command, ClientArguments& client) {
    add_value(command, "address", client.address, "ADDR", "The server: [v2:]HOST[:PORT][/NONCE]")
        ->required();
    add_value(command, "--policy", client.policy, "POLICY",
              "lossy_client, lossless_client, lossless_peer or lossless_peer_reuse");
    add_value(command, "--timeout", client.timeout, "SECONDS",
              "Give up after this long without a connection or a reply");
    add_common(command, "client.admin");
  }

  void add_serve() {
    CLI::App& command = add_command("serve", "Answer ping, bench and selftest",
                                    [this] { return serve(common_, serve_); });
    add_value(command, "--bind", serve_.bind, "ADDR",
              "Where to listen: [v2:]HOST[:PORT][/NONCE]; port 0 takes a free one. "
              "Required unless public_addr or public_network is set");
    command.parse_complete_callback([this] {
      if (serve_.bind.empty() && common_.config_path.empty() && common_.library.options.empty()) {
        throw CLI::RequiredError("--bind");
      }
    });
    add_value(command, "--policy", serve_.policy, "POLICY", "One of: " + policy_names());
    add_value(command, "--throttle-bytes", serve_.throttle_bytes, "BYTES",
              "The most to hold of the requests from one type of peer; 0 is no limit");
    add_value(command, "--throttle-messages", serve_.throttle_messages, "N",
              "The same, as a number of requests");
    command.add_flag("--queued", serve_.queued, "Use queued dispatch, and reply from that thread");
    command
        .add_option_function<std::string>(
            "--admin-socket",
            [this](const std::string& path) {
              common_.library.options.emplace_back("ms_admin_socket", path);
            },
            "Make a socket for msgr stats and admin; the same as --ms_admin_socket")
        ->type_name("PATH");
    add_common(command, "osd.0");
  }

  void add_ping() {
    CLI::App& command = add_command("ping", "Time round trips to msgr serve or a Ceph daemon",
                                    [this] { return ping(common_, ping_); });
    add_value(command, "--count", ping_.count, "N", "Pings to send");
    add_client(command, ping_.client);
    // An option may give mon_host instead.
    CLI::Option* address = command.get_option("address")->required(false);
    command.parse_complete_callback([this, address] {
      if (address->count() == 0 && common_.config_path.empty() && common_.library.options.empty()) {
        throw CLI::RequiredError("address");
      }
    });
  }

  void add_bench() {
    CLI::App& command = add_command("bench", "Measure rate and latency against msgr serve",
                                    [this] { return bench(common_, bench_); });
    add_value(command, "--op", bench_.op, "OP",
              "send requests, call with them, stream chunks, or put or get in the server's memory");
    add_value(command, "--size", bench_.size, "BYTES",
              "The payload of each request or chunk; or a mix, as in 64,4K or 1K-8K");
    add_value(command, "--depth", bench_.depth, "N",
              "Requests in flight on each connection, or a stream's window in chunks");
    add_value(command, "--count", bench_.count, "N", "Requests or chunks in all");
    add_value(command, "--connections", bench_.connections, "N", "Connections to share them");
    command.add_flag("--verify", bench_.verify, "Have the payload sent back, and check every byte");
    command.add_flag("--queued", bench_.queued, "Use queued dispatch, and send from that thread");
    command.add_flag("--json", bench_.json, "Print the result as JSON");
    add_client(command, bench_.client);
  }

  void add_selftest() {
    CLI::App& command =
        add_command("selftest", "Check every path to msgr serve byte for byte, and report on it",
                    [this] { return selftest(common_, selftest_); });
    add_value(command, "--seconds", selftest_.seconds, "N",
              "The time that the steps share; with 0, each sends each of its sizes once");
    add_value(command, "--size", selftest_.size, "BYTES", "The largest payload");
    command.add_flag("--json", selftest_.json, "Print the report as JSON");
    add_client(command, selftest_.client);
  }

  void add_stats() {
    CLI::App& command =
        add_command("stats", "Show a daemon's traffic, and why a connection is slow",
                    [this] { return show_stats(stats_); });
    add_value(command, "path", stats_.path, "PATH", "The daemon's admin socket")->required();
    add_value(command, "--connections", stats_.connections, "N",
              "How many of each messenger's to list, those in trouble first");
    CLI::Option* watch = command.add_flag("--watch", stats_.watch, "Show rates, every second");
    CLI::Option* json = command.add_flag("--json", stats_.json, "Print everything as JSON");
    command.add_flag("--prometheus", stats_.prometheus, "Print everything as Prometheus text")
        ->excludes(watch, json);
    command.footer(
        "MSGS counts both ways; IN and OUT are bytes. SENDQ is unsent or unacknowledged, and "
        "DISPQ\n"
        "awaits dispatch. SEND, RECV and HANDLER are 99th percentiles. RECON counts reconnects.");
  }

  void add_admin() {
    CLI::App& command = add_command("admin", "Give a command to a running daemon",
                                    [this] { return admin(admin_); });
    add_value(command, "path", admin_.path, "PATH", "The daemon's admin socket")->required();
    add_value(command, "--messenger", admin_.messenger, "N",
              "Only this one of the daemon's messengers (default: all)");
    add_value(command, "--timeout", admin_.timeout, "SECONDS", "How long to wait for each answer");
    command.add_flag("--json", admin_.json, "Print the answer as JSON");
    command.footer(
        "After PATH comes the command, and its arguments:\n"
        "  get [NAME], set NAME VALUE, connections, mark-down PEER, dial-now PEER\n"
        "  (PEER is a connection's id, an address or a name)\n"
        "msgr admin PATH help also lists the daemon's own commands.");
  }

  void add_devices() {
    add_command("devices", "Show the RDMA devices, and what keeps any from being used", [this] {
      return show_devices(json_);
    }).add_flag("--json", json_, "Print them as JSON");
  }

  void add_config() {
    CLI::App& command = add_command("config", "Show each option's value and where it came from",
                                    [this] { return show_config(common_, stack_types_, json_); });
    command.add_flag("--json", json_, "Print them as JSON");
    add_value(
        command, "--options-from", options_from_, "PATH",
        "Also show and check the options and stacks that the daemon at this admin socket adds");
    add_common(command, "client.admin");
  }

  void add_keygen() {
    CLI::App& command = add_command("keygen", "Add a key to a keyring file, or rotate one",
                                    [this] { return keygen(common_, keygen_); });
    add_value(command, "name", keygen_.name, "NAME", "Whose key it is, such as client.admin")
        ->required();
    using Action = KeygenArguments::Action;
    std::vector<CLI::Option*> actions;
    const auto offer = [&](Action action, CLI::Option* option) {
      option->each([this, action](const std::string& /*value*/) { keygen_.action = action; });
      for (CLI::Option* other : actions) {
        option->excludes(other);
      }
      actions.push_back(option);
    };
    const auto flag = [&](const std::string& name, const std::string& help) {
      return command.add_flag(name, help)->disable_flag_override();
    };
    command.add_flag("--export", keygen_.export_only,
                     "Print the key that NAME already has, as a keyring");
    actions.push_back(command.get_option("--export"));
    offer(Action::rotate, flag("--rotate", "Rotation, step 1, on one keyring: add a pending key"));
    offer(Action::import, add_value(command, "--import", keygen_.import_path, "FILE",
                                    "Step 1, on the others: take the pending key from an export"));
    offer(Action::switch_over, flag("--switch", "Step 2: dial with the new key, and accept both"));
    offer(Action::retire, flag("--retire", "Step 3: remove the old key"));
    offer(Action::cancel, flag("--cancel", "Undo step 1: remove the pending key"));
    CLI::Option* key_type =
        add_value(command, "--key-type", keygen_.key_type, "TYPE",
                  "Of the new key (default: aes, or with --rotate the type that NAME has)")
            ->check(CLI::IsMember({"aes", "aes256k"}));
    for (CLI::Option* action : actions) {
      if (action != command.get_option("--rotate")) {  // The others make no key.
        key_type->excludes(action);
      }
    }
    command.footer("The file is --keyring=FILE, or else ./keyring.");
  }

  CLI::App app_{"Serves, pings and measures the msgr messenger, over TCP, shared memory and RDMA.",
                "msgr"};
  std::function<Error()> action_;
  CommonArguments common_;
  AdminArguments admin_;
  ServeArguments serve_;
  PingArguments ping_;
  BenchArguments bench_;
  SelftestArguments selftest_;
  StatsArguments stats_;
  std::string options_from_;
  std::vector<std::string> stack_types_;
  KeygenArguments keygen_;
  bool json_ = false;
};

/// The usual soft limit of 1,024 would cap the connections.
void allow_all_descriptors() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

}  // namespace
}  // namespace msgr::tool

int main(int argc, char** argv) {
  using namespace msgr::tool;
  try {
    allow_all_descriptors();
    const int status = CommandLine().run({argv, argv + argc});
    if (status == 0 && std::fflush(stdout) != 0) {
      return complain(msgr::Error::from_errno(errno, "cannot write the output").message(), kFailed);
    }
    return status;
  } catch (const std::exception& problem) {
    return complain(problem.what(), kFailed);
  }
}
