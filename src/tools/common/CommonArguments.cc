#include "tools/common/CommonArguments.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <stdexcept>

namespace msgr::tool {
namespace {

constexpr auto kPolicies = std::to_array<std::pair<std::string_view, Policy>>({
    {"lossy_client", Policy::lossy_client()},
    {"lossless_client", Policy::lossless_client()},
    {"lossless_peer", Policy::lossless_peer()},
    {"lossless_peer_reuse", Policy::lossless_peer_reuse()},
    {"stateless_server", Policy::stateless_server()},
    {"stateless_registered_server", Policy::stateless_registered_server()},
    {"stateful_server", Policy::stateful_server()},
});

template <typename T>
T value_of(std::string_view flag, Result<T> result) {
  if (!result) {
    throw std::runtime_error(fmt::format("{}: {}", flag, result.error().message()));
  }
  return *std::move(result);
}

/// Ceph also names daemons and clients with words, as in mon.a, which have no number on the wire.
EntityName wire_name(std::string_view flag, std::string_view name) {
  const Result<EntityName> numbered = EntityName::parse(name);
  return numbered ? *numbered
                  : EntityName{value_of(flag, parse_entity_type(name.substr(0, name.find('.'))))};
}

}  // namespace

Config parse_config(const CommonArguments& common, const std::string& entity) {
  return *Config::load({.path = common.config_path, .entity = entity, .arguments = common.library});
}

MessengerOptions parse_messenger_options(const CommonArguments& common,
                                         std::string_view default_entity) {
  std::string entity = common.entity.empty() ? common.auth_name : common.entity;
  if (entity.empty()) {
    entity = default_entity;
  }
  MessengerOptions options{.name = wire_name(common.entity.empty() ? "--name" : "--entity", entity),
                           .config = parse_config(common, entity),
                           .auth_name = common.auth_name};
  if (options.auth_name.empty() && options.name.number < 0 && entity.find('.') != entity.npos) {
    options.auth_name = entity;
  }
  return options;
}

uint64_t parse_count(std::string_view flag, std::string_view text, uint64_t max, uint64_t min) {
  uint64_t count = 0;
  const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (problem != std::errc() || stop != text.data() + text.size() || count < min || count > max) {
    throw std::runtime_error(fmt::format(
        "{} cannot be '{}'; it must be a whole number from {} to {}", flag, text, min, max));
  }
  return count;
}

uint64_t parse_bytes(std::string_view flag, std::string_view text) {
  return value_of(flag, parse_size(text));
}

Duration parse_timeout(std::string_view text) {
  const Duration timeout = value_of("--timeout", parse_duration(text));
  if (timeout == Duration::zero()) {
    throw std::runtime_error("--timeout must be more than 0 seconds");
  }
  return timeout;
}

Policy parse_policy(std::string_view name) {
  for (const auto& [known, policy] : kPolicies) {
    if (known == name) {
      return policy;
    }
  }
  throw std::runtime_error(
      fmt::format("--policy cannot be '{}'; it must be one of: {}", name, policy_names()));
}

std::string policy_names() {
  std::string names;
  for (const auto& entry : kPolicies) {
    names += fmt::format("{}{}", names.empty() ? "" : " ", entry.first);
  }
  return names;
}

}  // namespace msgr::tool
