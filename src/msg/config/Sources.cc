// Config::load(): from a ceph.conf, the environment and the arguments to values.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "msg/Config.h"
#include "msg/Entity.h"
#include "msg/config/IniFile.h"
#include "msg/config/Names.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

constexpr std::string_view kVariablePrefix = "MSGR_";

std::string_view type_part(std::string_view entity) { return entity.substr(0, entity.find('.')); }

/// Ceph's `$name` and its kin, with their values.
using Metavariables = std::array<std::pair<std::string_view, std::string>, 5>;

Metavariables metavariables(const ConfigSources& sources) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string& entity = sources.entity;
  const std::string_view type = type_part(entity);
  const std::string file = sources.path.substr(sources.path.rfind('/') + 1);
  return {{{"cluster", file.ends_with(".conf") ? file.substr(0, file.rfind('.')) : "ceph"},
           {"type", std::string(type)},
           {"id", entity.substr(std::min(type.size() + 1, entity.size()))},
           {"name", entity},
           {"host", std::string(type_part(host.data()))}}};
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
    const auto* found = std::ranges::find(variables, word, &Metavariables::value_type::first);
    if (found == variables.end()) {
      out += '$';
    } else {
      out += found->second;
      text.remove_prefix(std::min(word.size() + (braces ? 2 : 0), text.size()));
    }
  }
  return out += text;
}

class ConfigLoader {
 public:
  explicit ConfigLoader(const ConfigSources& sources)
      : sources_(sources), entity_(lower_case(sources.entity)), log_(sources.log) {}

  Error read_file() {
    // Each level keeps its own values, since sections may come in any order.
    std::array<Config, 3> levels;
    const Metavariables variables = metavariables(sources_);
    Error error = read_ini_file(sources_.path, [&](const IniEntry& entry) -> Error {
      const std::string place = fmt::format("{}:{}", sources_.path, entry.line);
      const std::optional<size_t> level = level_of(entry, place);
      if (!level || !is_ours(canonical_name(entry.name), place)) {
        return {};
      }
      return levels.at(*level).set(entry.name, expanded(entry.value, variables), place);
    });
    for (const Config& level : levels) {
      for (const Option& option : Config::options()) {
        if (!error && level.is_set(option.name)) {
          error = config_.set(option.name, level.get(option.name), level.source(option.name));
        }
      }
    }
    return error;
  }

  Error read_environment() {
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
      if (!is_ours(name, place)) {
        continue;
      }
      if (const Error error = config_.set(name, text.substr(equals + 1), place)) {
        return {error.code(), printable(place) + ": " + error.message()};
      }
    }
    return {};
  }

  Error read_arguments() {
    for (const auto& [name, value] : sources_.arguments.options) {
      if (Error error = config_.set(name, value, "command line")) {
        return error;
      }
    }
    return {};
  }

  const Config& config() const { return config_; }

 private:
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
        Config::find_option(entry.name) != nullptr && is_first_mention("[" + section)) {
      log_.write(LogLevel::warning,
                 fmt::format("{}: the section [{}] is ignored; use [global], a type such as "
                             "[osd], or a name such as [osd.3]",
                             place, entry.section));
    }
    return std::nullopt;
  }

  /// Warns of a name that is not ours although it seems meant for a messenger.
  bool is_ours(const std::string& name, std::string_view place) {
    if (Config::find_option(name) != nullptr) {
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
    if (const std::string_view nearest = nearest_option(name, max_edits); !nearest.empty()) {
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
  ConfigLoader loader(chosen);
  Error error = chosen.path.empty() ? Error() : loader.read_file();
  if (!error && sources.environment) {
    error = loader.read_environment();
  }
  if (!error) {
    error = loader.read_arguments();
  }
  if (error) {
    return error;
  }
  return loader.config();
}

}  // namespace msgr
