// Shows how the library that it is linked with reads options, files and keyrings. It is compiled
// against every release, so it may use only what the first one has.
//
//   reader candidates            prints NAME=VALUE lines to try, for every option
//   reader values <CANDIDATES    prints a line for each way in which one is accepted
//   reader files FILE...         prints every option, as each file sets it for several entities
//   reader keyrings FILE...      prints every key

#include <msg/Messenger.h>
#include <msg/auth/Keyring.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using msgr::Config;
using msgr::Option;

void ignore_line(msgr::LogLevel /*level*/, std::string_view /*line*/) {}

/// The spellings of a type's values, with `|` between them.
std::string spellings(Option::Type type) {
  switch (type) {
    case Option::Type::boolean:
      return "true|false|yes|no|on|off|1|0|TRUE|Off";
    case Option::Type::integer:
      return "0|1|2|8|010|200|4096|65535|1000000|18446744073709551615";
    case Option::Type::size:
      return "0|1|4096|100B|128K|128k|128 KB|64Ki|4Mi|4MiB|1.5M|1G|1.5GiB|2T|1P";
    case Option::Type::duration:
      return "0|1|0.2|.5|1500us|500ms|2s|2 sec|3secs|1second|9 seconds|5m|5min|5mins|1minute|"
             "2 Minutes|1h|1hr|1hour|2hours|1d|1day|7 days";
    case Option::Type::real:
      return "0|1|0.5|.25|1e-3";
    default:
      return "|none|psk|cephx|psk cephx|cephx,none|cephx, none|cephx;none|CEPHX|crc|secure|"
             "secure crc|crc,secure|async|async+posix|async+rdma|async+auto|Async+Posix|0|0,1|0-1|"
             "osd mon|mlx5_0|::ffff:192.0.2.1|WARNING|generated.keyring|missing,generated.keyring|"
             "/run/$cluster-$name.asok|$type/$id";
  }
}

void print_candidates() {
  for (const Option& option : Config::options()) {
    std::string choices(option.choices);
    std::ranges::replace(choices, ' ', '|');
    std::ostringstream all;
    all << std::setprecision(15) << spellings(option.type) << '|' << choices << '|'
        << option.default_value << '|' << option.min;
    if (std::isfinite(option.max)) {
      all << '|' << option.max;
    }
    std::istringstream values(all.str());
    for (std::string value; std::getline(values, value, '|');) {
      std::cout << option.name << '=' << value << '\n';
    }
  }
}

std::string typed_value(const Config& config, const std::string& name) {
  switch (Config::find_option(name)->type) {
    case Option::Type::boolean:
      return config.get_bool(name) ? "true" : "false";
    case Option::Type::integer:
    case Option::Type::size:
      return std::to_string(config.get_uint(name));
    case Option::Type::duration:
      return std::to_string(config.get_duration(name).count()) + " ns";
    case Option::Type::real:
      return std::to_string(config.get_real(name));
    default:
      return "'" + config.get(name) + "'";
  }
}

void print_value(const std::string& name, const std::string& value) {
  const auto say = [&](std::string_view way, const std::string& result) {
    std::cout << name << '=' << value << ' ' << way << ": " << result << '\n';
  };
  const auto load = [&](std::string_view way, msgr::ConfigSources sources) {
    sources.log = ignore_line;
    if (const auto config = Config::load(sources); config && config->is_set(name)) {
      say(way, typed_value(*config, name));
    }
  };

  if (Config config; !config.set(name, value)) {
    say("from the program", typed_value(config, name));
    // Some values, such as a list of methods, are only judged by a messenger.
    if (msgr::Messenger::create({.config = config, .log = ignore_line})) {
      say("without a keyring", "makes a messenger");
    }
    config.set("keyring", "generated.keyring").check();
    if (name.starts_with("auth_") || name.ends_with("_mode")) {
      if (msgr::Messenger::create({.config = config, .log = ignore_line})) {
        say("with a keyring", "makes a messenger");
      }
    }
  }

  std::string spaced = name;
  std::ranges::replace(spaced, '_', ' ');
  std::ofstream("one.conf") << "[global]\n" << spaced << " = " << value << '\n';
  load("from a file", {.path = "one.conf"});

  std::string variable = "MSGR_" + name;
  std::ranges::transform(variable, variable.begin(), ::toupper);
  setenv(variable.c_str(), value.c_str(), 1);
  load("from the environment", {});
  unsetenv(variable.c_str());

  const std::string word = "--" + name + "=" + value;
  const std::vector<const char*> words = {"reader", word.c_str()};
  if (const auto arguments = msgr::Arguments::parse(2, words.data())) {
    load("from the command line", {.arguments = *arguments});
  }
}

void print_file(const std::string& path) {
  for (const char* entity : {"client.admin", "osd.3", "osd.4", "mon.a"}) {
    const Config config = *Config::load({.path = path, .entity = entity, .log = ignore_line});
    for (const Option& option : Config::options()) {
      const std::string name(option.name);
      if (config.is_set(name)) {
        std::cout << path << ' ' << entity << ' ' << name << ": " << typed_value(config, name)
                  << " from " << config.source(name) << '\n';
      }
    }
  }
}

void print_keyring(const std::string& path) {
  for (const std::string& name : *msgr::key_names(path)) {
    std::cout << path << ' ' << msgr::printable(*msgr::export_key(path, name)) << '\n';
  }
}

}  // namespace

int main(int count, char** words) try {
  const std::string mode = count > 1 ? words[1] : "";
  if (mode == "candidates") {
    print_candidates();
  } else if (mode == "values") {
    for (const Option& option : Config::options()) {
      const std::string name(option.name);
      std::cout << name << " by default: " << typed_value(Config(), name) << '\n';
    }
    for (std::string name, value; std::getline(std::getline(std::cin, name, '='), value);) {
      print_value(name, value);
    }
  } else if (mode == "files" || mode == "keyrings") {
    std::for_each(words + 2, words + count, mode == "files" ? print_file : print_keyring);
  } else {
    throw std::invalid_argument("name one of candidates, values, files and keyrings");
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
