#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "msg/Error.h"
#include "msg/Log.h"
#include "msg/Time.h"

namespace msgr {

/// Describes one option: its name, the values that it allows, and its default.
struct MSGR_API Option {
  enum class Type {
    boolean,   ///< true, yes, on or 1; false, no, off or 0
    integer,   ///< a whole number
    size,      ///< bytes: 4096, 128K, 4Mi, 1GiB; every multiple is a power of 1024
    duration,  ///< seconds, or a number with us, ms, s, m, h or d
    real,      ///< a number with a fraction
    text,
  };

  std::string_view name;
  Type type = Type::text;
  std::string_view default_value{};
  std::string_view help{};
  /// The range of a number, in bytes or seconds where it has a unit.
  double min = 0;
  double max = std::numeric_limits<double>::infinity();
  /// For a text, the allowed values in lower case, with spaces between them. Empty allows any.
  std::string_view choices{};
  /// Messenger::reconfigure() may change it. For one of your own, see
  /// Dispatcher::ms_handle_config().
  bool reconfigurable = false;

  /// The type and the range in words, such as "a whole number, from 1 to 256".
  std::string allowed() const;

  bool operator==(const Option&) const = default;
};

/// The library's options, and those that a stack or the application has declared. Give it to
/// Arguments::parse(), Config::load() or a new Config. Declared options are then read from files,
/// the environment and flags, and checked, just as the library's are.
class MSGR_API OptionTable {
 public:
  /// Adds copies of `options`, texts included. It adds none if a name is malformed or taken, or a
  /// default is not an allowed value. To declare the very same option again is no error.
  Error declare(const std::vector<Option>& options);

  /// The library's options and the declared ones, sorted by name.
  std::vector<Option> options() const;
  /// Only the declared ones. The texts of any option last while this table or a copy of it does.
  std::vector<Option> declared() const;
  /// Null if there is no such option.
  const Option* find(std::string_view name) const;

 private:
  std::vector<std::shared_ptr<const Option>> declared_;
};

/// A command line, sorted into what is for the library and what is for the program.
struct MSGR_API Arguments {
  /// Takes out `-c FILE`, and options written as `--ms_type=async+rdma` or `--ms_type async+rdma`,
  /// up to any `--`. A bad value or an unknown `--ms_*` is an error. So that it never hides a flag
  /// of the program's, it takes only `keyring` and the options that begin with `ms_` or `auth_`,
  /// now and in later releases.
  static Result<Arguments> parse(int argc, const char* const* argv);
  /// Also takes the options that were declared in `table`, whatever they begin with.
  static Result<Arguments> parse(int argc, const char* const* argv, const OptionTable& table);

  std::string config_path{};
  /// Names and values, in their order.
  std::vector<std::pair<std::string, std::string>> options{};
  /// Every other word after the program's name, in order, `--` included.
  std::vector<std::string> rest{};
  /// What parse() was given. Config::load() takes the declarations from here too.
  OptionTable option_table{};
};

/// Where Config::load() looks. docs/options.md describes the file and the variables.
struct ConfigSources {
  /// A ceph.conf, or empty for none.
  std::string path{};
  /// Chooses the file's sections: for `osd.3`, `[osd.3]` overrides `[osd]`, which overrides
  /// `[global]`.
  std::string entity = "client.admin";
  /// Let variables such as `MSGR_MS_TYPE` override the file.
  bool environment = true;
  /// For warnings about misspelt and unused names. Standard error if empty.
  LogSink log{};
  /// Its file replaces `path`, and its options override all others.
  Arguments arguments{};
  /// Declared options to read, in addition to those of `arguments`.
  OptionTable option_table{};
};

/// The values of the options. Names and values are checked when set, so a Config is always valid.
/// In names, case does not matter, and `-` or a space stands for `_`.
class MSGR_API Config {
 public:
  Config() = default;
  /// Has the declared options of `table` too, each with its default.
  explicit Config(OptionTable table) : table_(std::move(table)) {}

  const OptionTable& option_table() const { return table_; }
  /// The library's own options, sorted by name. For declared ones, see option_table().
  static std::vector<Option> options();
  /// Null if the library has no such option.
  static const Option* find_option(std::string_view name);

  /// Reads the file, the environment and the arguments; each overrides those before it. Other
  /// programs' options are ignored. An error names the file and line, or the variable.
  static Result<Config> load(const ConfigSources& sources);

  /// `source` says where the value came from, for messages.
  Error set(std::string_view name, std::string_view value, std::string_view source = "program");

  /// The getters throw std::invalid_argument if no option has that name and type.
  /// get() gives any option as text.
  std::string get(std::string_view name) const;
  bool get_bool(std::string_view name) const;
  /// For an integer or a size.
  uint64_t get_uint(std::string_view name) const;
  Duration get_duration(std::string_view name) const;
  double get_real(std::string_view name) const;

  /// False while the option has its default because nobody chose a value.
  bool is_set(std::string_view name) const;
  /// `default`, `FILE:LINE`, `environment MSGR_NAME`, `command line`, or what set() was told.
  std::string source(std::string_view name) const;

 private:
  struct Setting {
    std::string value;
    std::string source;
  };

  std::map<std::string_view, Setting> settings_;  // The keys point into the table.
  OptionTable table_;
};

/// These accept the same forms as an option of that type, such as `4Mi` and `500ms`.
MSGR_API Result<uint64_t> parse_size(std::string_view text);
MSGR_API Result<Duration> parse_duration(std::string_view text);

}  // namespace msgr
