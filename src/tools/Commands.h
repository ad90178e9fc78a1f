#pragma once

// The subcommands, and their arguments as the user wrote them.

#include <string>
#include <vector>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

struct ServeArguments {
  std::string bind;
  std::string policy = "stateless_server";
  bool queued = false;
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

Error serve(const CommonArguments& common, const ServeArguments& arguments);
Error ping(const CommonArguments& common, const PingArguments& arguments);
Error bench(const CommonArguments& common, const BenchArguments& arguments);
/// With `export_only`, prints the key that `name` has in place of making one.
Error keygen(const CommonArguments& common, const std::string& name, bool export_only);
Error show_stats(const StatsArguments& arguments);
Error show_devices(bool json);
/// `stack_types` may name stacks that only a daemon has, which are then taken on trust.
Error show_config(const CommonArguments& common, const std::vector<std::string>& stack_types,
                  bool json);

}  // namespace msgr::tool
