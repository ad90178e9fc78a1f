#include "msg/auth/AuthOptions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "msg/auth/AuthName.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

using MethodList = std::vector<std::shared_ptr<AuthMethod>>;

std::string name_to_prove(const MessengerOptions& options) {
  if (!options.auth_name.empty()) {
    return options.auth_name;
  }
  const bool unnumbered_client = options.name.type == EntityType::client && options.name.number < 0;
  return unnumbered_client ? "client.admin" : options.name.to_string();
}

/// Turns options into choices. It makes each built-in method once, and only if it is chosen.
class ChoiceReader {
 public:
  ChoiceReader(const MessengerOptions& options, Logger log)
      : options_(options), log_(std::move(log)), keyring_paths_(options.config.get("keyring")) {
    if (keyring_paths_.empty() && options.auth_methods.empty() && asks_for_keys()) {
      keyring_paths_ = first_existing_path(searched_paths());
    } else if (keyring_paths_.empty() && options.auth_methods.empty() && !asks_for("none") &&
               has_monitors()) {
      look_for_cluster_key();
    }
  }

  Result<AuthChoices> read(EntityType peer) {
    const std::string methods_option = option_towards(peer);
    const std::string modes_option = modes_option_towards(peer);

    Result<MethodList> methods = read_methods(methods_option);
    if (!methods) {
      return methods.error();
    }
    Result<std::vector<ConnectionMode>> modes = read_modes(modes_option, *methods);
    if (!modes) {
      return modes.error();
    }
    if (*modes == std::vector{ConnectionMode::secure}) {
      std::erase_if(*methods, [](const auto& method) { return !method->supports_secure_mode(); });
    }
    if (methods->empty()) {
      return Error(Errc::invalid_argument,
                   fmt::format("{} allows only secure mode, which needs a key; set keyring and "
                               "let {} allow psk, or allow crc",
                               modes_option, methods_option));
    }
    return AuthChoices{std::move(*methods), std::move(*modes)};
  }

  /// Null if no option chose it.
  std::shared_ptr<AuthMethod> made(const std::string& name) { return made_[name]; }
  const std::shared_ptr<KeyringFile>& keyring() const { return keyring_; }
  bool found_cluster_key() const { return found_cluster_key_; }

  Result<std::shared_ptr<KeyringFile>> monitor_keys() {
    const auto lacking = [](std::string_view what) {
      return Error(Errc::not_supported, std::string(what));
    };
    if (options_.name.type == EntityType::mon) {
      return lacking("a messenger of type mon cannot be a client of Ceph's monitors");
    }
    if (!options_.auth_methods.empty()) {
      return lacking("MessengerOptions::auth_methods has replaced cephx");
    }
    if (!made("cephx") && (!keyring_paths_.empty() || asks_for("none"))) {
      return lacking(fmt::format("{} leaves out cephx", option_towards(EntityType::mon)));
    }
    if (!made("cephx")) {
      return lacking(fmt::format("cephx needs a readable keyring with the key of {}; set keyring",
                                 name_to_prove(options_)));
    }
    if (!has_monitors()) {
      return lacking("cephx gets its tickets from the cluster's monitors; set mon_host");
    }
    return keyring_;
  }

  std::string option_towards(EntityType peer) const {
    return "auth_" + role_towards(peer) + "_required";
  }

  /// Whether an option that applies to this messenger names `method`.
  bool asks_for(std::string_view method) const {
    return std::ranges::any_of(std::array{EntityType::client, EntityType::osd}, [&](auto peer) {
      return std::ranges::count(list_words(options_.config.get(option_towards(peer))), method) > 0;
    });
  }

 private:
  /// The ceph.conf of a default cluster names no method and no keyring. Method none stays first
  /// then, and a keyring that cannot be used is no error, since no option has asked for one.
  void look_for_cluster_key() {
    keyring_paths_ = first_existing_path(searched_paths());
    found_cluster_key_ =
        !keyring_paths_.empty() && !open_keyring() && keyring_->find(name_to_prove(options_));
    if (!found_cluster_key_) {
      keyring_paths_.clear();
      keyring_.reset();
    }
  }

  bool has_monitors() const { return !list_words(options_.config.get("mon_host")).empty(); }
  bool asks_for_keys() const { return !option_that_needs_keys().empty(); }
  std::string searched_paths() const { return options_.config.get("auth_keyring_search"); }

  /// Empty if none of this messenger's does.
  std::string option_that_needs_keys() const {
    for (const EntityType peer : {EntityType::osd, EntityType::mon, EntityType::client}) {
      const std::vector<std::string> methods =
          list_words(options_.config.get(option_towards(peer)));
      if (std::ranges::count(methods, "psk") + std::ranges::count(methods, "cephx") > 0) {
        return option_towards(peer);
      }
      if (list_words(options_.config.get(modes_option_towards(peer))) ==
          std::vector<std::string>{"secure"}) {
        return modes_option_towards(peer);
      }
    }
    return {};
  }

  std::string modes_option_towards(EntityType peer) const {
    const bool with_monitor =
        is_monitor_or_manager(options_.name.type) || is_monitor_or_manager(peer);
    return (with_monitor ? "ms_mon_" : "ms_") + role_towards(peer) + "_mode";
  }

  std::string role_towards(EntityType peer) const {
    if (options_.network == Network::cluster_network) {
      return "cluster";
    }
    if (options_.name.type == EntityType::client) {
      return "client";
    }
    return is_daemon(peer) ? "cluster" : "service";
  }

  Result<MethodList> read_methods(const std::string& option) {
    if (!options_.auth_methods.empty()) {
      if (std::ranges::count(options_.auth_methods, nullptr) > 0) {
        return Error(Errc::invalid_argument, "auth_methods holds a null pointer; remove it");
      }
      return options_.auth_methods;
    }
    std::vector<std::string> names = list_words(options_.config.get(option));
    if (names.empty()) {
      names = list_words(found_cluster_key_                           ? "none cephx"
                         : keyring_paths_.empty() && !asks_for_keys() ? "none"
                                                                      : "psk cephx");
    }
    // As in Ceph, "cephx none" means keys if there are any.
    if (keyring_paths_.empty() && !searched_paths().empty() &&
        std::ranges::count(names, "none") > 0 &&
        std::erase(names, "psk") + std::erase(names, "cephx") > 0 &&
        !std::exchange(warned_, true)) {
      log_.write(LogLevel::warning,
                 fmt::format("there is no keyring at any of {}, so {} leaves only the method none",
                             searched_paths(), option));
    }
    MethodList methods;
    for (const std::string& name : names) {
      if (!made_[name]) {
        Result<std::shared_ptr<AuthMethod>> method = make(name, option);
        if (!method) {
          return method.error();
        }
        made_[name] = *method;
      }
      methods.push_back(made_[name]);
    }
    return methods;
  }

  Result<std::shared_ptr<AuthMethod>> make(const std::string& name, const std::string& option) {
    if (name == "none") {
      return make_none_method();
    }
    if (name != "psk" && name != "cephx") {
      return Error(Errc::invalid_argument,
                   fmt::format("{} names the method '{}'; use psk, cephx or none (set by {})",
                               option, printable(name), printable(options_.config.source(option))));
    }
    if (keyring_paths_.empty()) {
      return no_keyring_error();
    }
    if (Error error = keyring_ ? Error() : open_keyring()) {
      return error;
    }
    return name == "psk" ? make_psk_method(keyring_) : make_cephx_method(keyring_);
  }

  Error no_keyring_error() const {
    const std::string option = option_that_needs_keys();
    const std::string asked = fmt::format("{} is '{}', which needs a key", option,
                                          printable(options_.config.get(option)));
    if (searched_paths().empty()) {
      return {Errc::invalid_argument, asked + "; set keyring"};
    }
    return {Errc::invalid_argument,
            fmt::format("keyring: there is none at any of {}, and {}; set keyring",
                        printable(searched_paths()), asked)};
  }

  Error open_keyring() {
    const std::string name = name_to_prove(options_);
    if (Error error = check_auth_name(name)) {
      return error;
    }
    if (!names_type(name, options_.name.type)) {
      return {Errc::invalid_argument, fmt::format("a messenger of type {0} cannot authenticate as "
                                                  "{1}; give it a name that starts with '{0}.'",
                                                  to_string(options_.name.type), name)};
    }
    Result<std::shared_ptr<KeyringFile>> keyring = KeyringFile::open(keyring_paths_, log_);
    if (keyring) {
      keyring_ = *keyring;
    }
    return keyring.error();
  }

  Result<std::vector<ConnectionMode>> read_modes(const std::string& option,
                                                 const MethodList& methods) const {
    std::vector<ConnectionMode> modes;
    for (const std::string& word : list_words(options_.config.get(option))) {
      if (word != "crc" && word != "secure") {
        return Error(
            Errc::invalid_argument,
            fmt::format("{} names the mode '{}'; use secure or crc", option, printable(word)));
      }
      modes.push_back(word == "crc" ? ConnectionMode::crc : ConnectionMode::secure);
    }
    if (modes.empty()) {
      if (std::ranges::any_of(methods, &AuthMethod::supports_secure_mode)) {
        modes.push_back(ConnectionMode::secure);
      }
      if (!std::ranges::all_of(methods, &AuthMethod::supports_secure_mode)) {
        modes.push_back(ConnectionMode::crc);
      }
    }
    return modes;
  }

  const MessengerOptions& options_;
  Logger log_;
  std::string keyring_paths_;
  bool found_cluster_key_ = false;
  bool warned_ = false;
  std::shared_ptr<KeyringFile> keyring_;
  std::map<std::string, std::shared_ptr<AuthMethod>> made_;
};

}  // namespace

Result<AuthOptions> AuthOptions::read(const MessengerOptions& options, const Logger& log) {
  AuthOptions result;
  result.own_type = options.name.type;
  result.own_name = name_to_prove(options);
  ChoiceReader reader(options, log);
  for (const auto& [peer, choices] : {std::pair(EntityType::osd, &result.with_daemons),
                                      std::pair(EntityType::mon, &result.with_monitors),
                                      std::pair(EntityType::client, &result.with_clients)}) {
    Result<AuthChoices> found = reader.read(peer);
    if (!found) {
      return found.error();
    }
    *choices = std::move(*found);
  }
  const Config& config = options.config;
  if (!config.get("keyring").empty() && reader.made("none") &&
      std::ranges::count(list_words(config.get("auth_supported")), "none") > 0) {
    log.write(LogLevel::warning,
              fmt::format("{}: auth_supported allows peers with no authentication or encryption, "
                          "although a keyring is set ({}); remove one of the two",
                          config.source("auth_supported"), config.source("keyring")));
  }
  result.cephx = reader.made("cephx");
  result.psk_keys = reader.made("psk") ? reader.keyring() : nullptr;
  result.monitor_keys = reader.monitor_keys();
  result.invites_tickets = reader.asks_for("cephx") || reader.found_cluster_key();
  result.open_by_default = reader.made("none") && !reader.asks_for("none");
  result.clients_option = reader.option_towards(EntityType::client);
  result.daemons_option = reader.option_towards(EntityType::osd);
  return result;
}

}  // namespace msgr
