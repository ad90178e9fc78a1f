#include <csignal>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "Client.h"
#include "Files.h"

namespace mini {
namespace {

constexpr const char* kUsage = R"(usage: mini-rados -c CONF put|get|stat POOL OBJECT [FILE]

Without FILE, or with -, it reads standard input or writes standard output.

  --name NAME      whose key to use; client.admin by default
  --timeout TIME   when to give up; 30s by default. The time in which bytes move does not count
  --verbose        report each attempt
  --               no flags follow

It also takes the options of msgr, such as --keyring=FILE and --ms_client_mode=secure.
)";

/// Puts our own flags into `options`, and returns the other words.
std::vector<std::string> take_flags(const std::vector<std::string>& words, ClientOptions& options) {
  std::vector<std::string> operands;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string flag = word->substr(0, word->find('='));
    const auto value = [&] {
      if (flag != *word) {
        return word->substr(flag.size() + 1);
      }
      return ++word != words.end() ? *word : throw std::runtime_error(flag + " needs a value");
    };
    if (*word == "--") {
      operands.insert(operands.end(), word + 1, words.end());
      break;
    }
    if (flag == "--name") {
      options.messenger.auth_name = value();
    } else if (flag == "--timeout") {
      const msgr::Result<msgr::Duration> timeout = msgr::parse_duration(value());
      if (!timeout || timeout->count() <= 0 || *timeout > std::chrono::days(365)) {
        throw std::runtime_error("--timeout takes a time above 0 and up to 365d, such as 30s");
      }
      options.timeout = *timeout;
    } else if (*word == "--verbose") {
      options.verbose = true;
    } else if (word->starts_with('-') && *word != "-") {
      throw std::runtime_error("there is no option " + *word + "; see --help");
    } else {
      operands.push_back(*word);
    }
  }
  return operands;
}

msgr::Buffer describe(const ObjectStatus& status) {
  const time_t seconds = status.modified.seconds;
  tm utc{};
  std::ostringstream text;
  text << "size " << status.size << ", modified "
       << std::put_time(gmtime_r(&seconds, &utc), "%FT%TZ") << '\n';
  return msgr::Buffer::copy_of(text.str());
}

int run(const msgr::Arguments& arguments) {
  if (arguments.rest == std::vector<std::string>{"--help"}) {
    std::cout << kUsage;
    return 0;
  }
  ClientOptions options{.messenger = {.auth_name = "client.admin"}};
  const std::vector<std::string> words = take_flags(arguments.rest, options);
  if (words.size() < 3 || words.size() > 4 ||
      (words[0] != "put" && words[0] != "get" && words[0] != "stat")) {
    std::cerr << kUsage;
    return 2;
  }
  const std::string& command = words[0];
  const std::string& object = words[2];
  const std::string file = words.size() == 4 ? words[3] : "-";
  if (object.empty()) {
    throw std::runtime_error("an object's name cannot be empty");
  }
  options.pool = words[1];
  options.messenger.config =
      msgr::Config::load({.entity = options.messenger.auth_name, .arguments = arguments}).value();

  Client client(options);
  if (command == "put") {
    client.put(object, read_file(file, options.messenger.config.get_uint("ms_max_message_bytes")));
  } else {
    write_file(file, command == "get" ? client.get(object) : describe(client.stat(object)));
  }
  return 0;
}

}  // namespace
}  // namespace mini

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then a failed write like any other.
  return mini::run(msgr::Arguments::parse(argc, argv).value());
} catch (const std::exception& failure) {
  std::cerr << "mini-rados: " + msgr::printable(failure.what()) + '\n';
  return 1;
}
