#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "msg/Error.h"
#include "msg/Log.h"
#include "msg/Time.h"

namespace msgr {

/// One row of the table of options.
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
  /// If not empty, the words that a text may be, with spaces between them.
  std::string_view choices{};

  /// The type and the range in words, such as "a whole number, from 1 to 256".
  std::string allowed() const;
};

/// A command line, sorted into what is for the library and what is for the program.
struct MSGR_API Arguments {
  /// Takes out `-c FILE`, and each option written as `--ms_type=async+rdma` or `--ms_type
  /// async+rdma`, up to any `--`. A bad value or an unknown `--ms_*` is an error. It takes only
  /// `keyring` and the options that begin with `ms_` or `auth_`, now and in later releases.
  static Result<Arguments> parse(int argc, const char* const* argv);

  std::string config_path{};
  /// Names and values, in their order.
  std::vector<std::pair<std::string, std::string>> options{};
  /// Every other word after the program's name, in order, `--` included.
  std::vector<std::string> rest{};
};

/// Where Config::load() looks. docs/options.md describes the file and the variables.
struct ConfigSources {
  /// A ceph.conf, or empty for none.
  std::string path{};
  /// Chooses the file's sections: for `osd.3`, `[osd.3]` overrides `[osd]`, and that `[global]`.
  std::string entity = "client.admin";
  /// Let variables such as `MSGR_MS_TYPE` override the file.
  bool environment = true;
  /// For warnings about misspelt and unused names. Standard error if empty.
  LogSink log{};
  /// Its file replaces `path`, and its options override all others.
  Arguments arguments{};
};

/// The values of the options. Names and values are checked when set, so a Config is always valid.
/// In names, case does not matter, and `-` or a space stands for `_`.
class MSGR_API Config {
 public:
  /// Every option, sorted by name.
  static std::vector<Option> options();
  /// Null if there is no such option.
  static const Option* find_option(std::string_view name);

  /// The defaults, then the file, the environment and the arguments. Other programs' options are
  /// passed over. An error names the file and line, or the variable.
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
};

/// Read a value as an option of that type is read.
MSGR_API Result<uint64_t> parse_size(std::string_view text);
MSGR_API Result<Duration> parse_duration(std::string_view text);

}  // namespace msgr
