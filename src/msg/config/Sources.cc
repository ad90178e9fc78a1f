// Config::load(): from a ceph.conf, the environment and the arguments to values.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "msg/Config.h"
#include "msg/Entity.h"
#include "msg/config/IniFile.h"
#include "msg/config/OptionNames.h"
#include "msg/config/Options.h"
#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

constexpr std::string_view kVariablePrefix = "MSGR_";

std::string_view type_part(std::string_view entity) { return entity.substr(0, entity.find('.')); }

/// Ceph's `$name` and its kin, with their values.
using Metavariables = std::vector<std::pair<std::string_view, std::string>>;

Metavariables metavariables(const ConfigSources& sources) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string& entity = sources.entity;
  const std::string_view type = type_part(entity);
  const std::string file = sources.path.substr(sources.path.rfind('/') + 1);
  return {{"cluster", file.ends_with(".conf") ? file.substr(0, file.rfind('.')) : "ceph"},
          {"type", std::string(type)},
          {"id", entity.substr(std::min(type.size() + 1, entity.size()))},
          {"name", entity},
          {"host", std::string(type_part(host.data()))}};
}

std::string expanded(std::string_view text, const Metavariables& variables) {
  std::string out;
  for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    out += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const bool braces = text.starts_with('{');
    const size_t end =
        braces ? text.find('}') : text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
    const std::string_view word = text.substr(0, end).substr(braces ? 1 : 0);
    const auto found = std::ranges::find(variables, word, &Metavariables::value_type::first);
    if (found == variables.end()) {
      out += '$';
    } else {
      out += found->second;
      text.remove_prefix(std::min(word.size() + (braces ? 2 : 0), text.size()));
    }
  }
  return out += text;
}

/// Where Ceph looks for keys, after a daemon's own data folder.
constexpr std::string_view kCephKeyrings =
    "/etc/ceph/$cluster.$name.keyring,/etc/ceph/$cluster.keyring,/etc/ceph/keyring,"
    "/etc/ceph/keyring.bin";
constexpr std::string_view kCephDataFolder = "/var/lib/ceph/$type/$cluster-$id";

/// The line of a file that gives an option its value for one entity.
struct FileValue {
  std::string text;
  std::string place;
  size_t level = 0;  ///< From level_of().
};

class ConfigLoader {
 public:
  explicit ConfigLoader(const ConfigSources& sources)
      : sources_(sources),
        entity_(lower_case(sources.entity)),
        log_(sources.log),
        config_(sources.option_table) {}

  Result<Config> load() {
    if (Error error = sources_.path.empty() ? Error() : read_file()) {
      return error;
    }
    if (Error error = sources_.environment ? read_environment() : Error()) {
      return error;
    }
    for (const auto& [name, value] : sources_.arguments.options) {
      if (Error error = config_.set(name, value, "command line")) {
        return error;
      }
    }
    return config_;
  }

 private:
  Error read_file() {
    const Metavariables variables = metavariables(sources_);
    const std::string data_option = fmt::format("{}_data", type_part(entity_));
    std::map<std::string, FileValue> values;
    Error error = read_ini_file(sources_.path, [&](const IniEntry& entry) -> Error {
      const std::string place = fmt::format("{}:{}", sources_.path, entry.line);
      const std::string name = canonical_name(entry.name);
      const std::optional<size_t> level = level_of(entry, place);
      if (!level || (name != data_option && !is_ours(name, place))) {
        return {};
      }
      const std::string text = expanded(entry.value, variables);
      // Sections may come in any order, so the closest one wins, and within it the last line.
      if (FileValue& value = values[name]; value.level <= *level) {
        value = {text, place, *level};
      }
      const Option* option = sources_.option_table.find(name);
      return option == nullptr ? Error() : checked_value(*option, text).error();
    });
    if (error) {
      return error;
    }

    std::string keyrings = expanded(kCephKeyrings, variables);
    Metavariables data_variable;
    if (type_part(entity_) != "client") {
      const auto data = values.find(data_option);
      const std::string folder =
          data != values.end() ? data->second.text : expanded(kCephDataFolder, variables);
      keyrings = fmt::format("{}/keyring,{}", folder, keyrings);
      data_variable.emplace_back(data_option, folder);
    }
    error = config_.set("auth_keyring_search", keyrings, "default with a file");

    // Set first, so that each auth_*_required line overrides it.
    if (const auto all = values.extract("auth_supported"); all && !error) {
      error = config_.set("auth_supported", all.mapped().text, all.mapped().place);
    }
    for (const auto& [name, value] : values) {
      if (!error && sources_.option_table.find(name) && !yields_to_auth_supported(name, value)) {
        error = config_.set(name, expanded(value.text, data_variable), value.place);
      }
    }
    return error;
  }

  Error read_environment() {
    // First, as in a file, since the order of variables means nothing.
    constexpr const char* kAllMethods = "MSGR_AUTH_SUPPORTED";
    if (const char* methods = std::getenv(kAllMethods); methods != nullptr && *methods != 0) {
      if (Error error =
              config_.set("auth_supported", methods, fmt::format("environment {}", kAllMethods))) {
        return error;
      }
    }
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      const size_t equals = text.find('=');
      // Scripts set a variable to nothing when they mean to leave it out.
      if (!text.starts_with(kVariablePrefix) || equals >= text.size() - 1) {
        continue;
      }
      const std::string_view variable = text.substr(0, equals);
      const std::string name = canonical_name(variable.substr(kVariablePrefix.size()));
      const std::string place = fmt::format("environment {}", variable);
      if (variable == kAllMethods || !is_ours(name, place)) {
        continue;
      }
      if (const Error error = config_.set(name, text.substr(equals + 1), place)) {
        return {error.code(), printable(place) + ": " + error.message()};
      }
    }
    return {};
  }

  /// Whether auth_supported overrides this auth_*_required line, as it does only if the line is
  /// empty. In Ceph it always does, so a line that disagrees about `none` gets a warning.
  bool yields_to_auth_supported(std::string_view name, const FileValue& value) {
    const std::vector<std::string> general = list_words(config_.get("auth_supported"));
    if (general.empty() || std::ranges::count(kMethodOptions, name) == 0) {
      return false;
    }
    const std::vector<std::string> own = list_words(value.text);
    if (!own.empty() && std::ranges::count(own, "none") != std::ranges::count(general, "none")) {
      log_.write(LogLevel::warning,
                 fmt::format("{}: {} contradicts auth_supported at {}; msgr follows the first and "
                             "Ceph the second, so remove one",
                             value.place, name, config_.source("auth_supported")));
    }
    return own.empty();
  }

  /// How closely the entry's section names the entity, if it applies at all.
  std::optional<size_t> level_of(const IniEntry& entry, std::string_view place) {
    const std::string section = lower_case(entry.section);
    if (section.empty() || section == "global") {
      return 0;
    }
    if (section == type_part(entity_)) {
      return 1;
    }
    if (section == entity_) {
      return 2;
    }
    const std::string_view type = type_part(section);
    if (type != type_part(entity_) && !parse_entity_type(type) &&
        sources_.option_table.find(entry.name) != nullptr && is_first_mention("[" + section)) {
      log_.write(LogLevel::warning,
                 fmt::format("{}: the section [{}] is ignored; use [global], a type such as "
                             "[osd], or a name such as [osd.3]",
                             place, entry.section));
    }
    return std::nullopt;
  }

  /// Whether the table has the name. If not, it warns of one that seems meant for a messenger.
  bool is_ours(const std::string& name, std::string_view place) {
    if (sources_.option_table.find(name) != nullptr) {
      return true;
    }
    if (!is_first_mention(name)) {
      return false;
    }
    if (is_ceph_option(name)) {
      log_.write(LogLevel::warning,
                 fmt::format("{}: {} is an option of Ceph that msgr does not use", place, name));
      return false;
    }
    const size_t max_edits = name.starts_with("ms_") ? SIZE_MAX : name.size() < 10 ? 1 : 2;
    if (const std::string_view nearest = nearest_option(sources_.option_table, name, max_edits);
        !nearest.empty()) {
      log_.write(LogLevel::warning, fmt::format("{}: there is no option {}; the nearest name is {}",
                                                place, name, nearest));
    }
    return false;
  }

  /// The limit bounds the search for near names in a file that is no configuration at all.
  bool is_first_mention(const std::string& name) {
    constexpr size_t kMaxNames = 5000;
    return mentioned_.size() < kMaxNames && mentioned_.insert(name).second;
  }

  const ConfigSources& sources_;
  std::string entity_;
  Logger log_;
  Config config_;
  std::set<std::string> mentioned_;
};

}  // namespace

Result<Config> Config::load(const ConfigSources& sources) {
  ConfigSources chosen = sources;
  if (!sources.arguments.config_path.empty()) {
    chosen.path = sources.arguments.config_path;
  }
  if (Error error = chosen.option_table.declare(sources.arguments.option_table.declared())) {
    return error;
  }
  return ConfigLoader(chosen).load();
}

}  // namespace msgr
