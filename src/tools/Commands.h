#pragma once

// The subcommands, and their arguments as the user wrote them.

#include <string>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

struct ServeArguments {
  std::string bind;
  std::string policy = "stateless_server";
  bool queued = false;
};

struct ClientArguments {
  std::string address;
  std::string policy = "lossy_client";
  /// How long the server may take to let us in, or to send the next reply.
  std::string timeout;
};

struct PingArguments {
  ClientArguments client{.address = {}, .timeout = "10"};
  std::string count = "3";
};

struct BenchArguments {
  ClientArguments client{.address = {}, .timeout = "30"};
  std::string op = "send";
  std::string size = "4K";
  std::string depth = "64";
  std::string count = "10000";
  std::string connections = "1";
  bool verify = false;
  bool queued = false;
  bool json = false;
};

struct StatsArguments {
  std::string path;
  std::string connections = "100";
  bool watch = false;
  bool json = false;
  bool prometheus = false;
};

Error serve(const CommonArguments& settings, const ServeArguments& arguments);
Error ping(const CommonArguments& settings, const PingArguments& arguments);
Error bench(const CommonArguments& settings, const BenchArguments& arguments);
/// With `export_only`, prints the key that `name` has in place of making one.
Error keygen(const CommonArguments& settings, const std::string& name, bool export_only);
Error show_stats(const StatsArguments& arguments);
Error show_devices(bool json);
Error show_config(const CommonArguments& settings, bool json);

}  // namespace msgr::tool
