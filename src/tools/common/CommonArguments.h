#pragma once

// Turns the user's words into values. The parse functions throw std::runtime_error with a message
// for the user, which main() prints.

#include <string>

#include "msg/Messenger.h"

namespace msgr::tool {

/// What every subcommand that makes a messenger is told.
struct CommonArguments {
  std::string config_path;
  std::string entity;
  std::string auth_name;
  /// The library's options on the command line.
  Arguments library;
};

/// What ping, bench and selftest are told about the server.
struct ClientArguments {
  std::string address;
  std::string policy = "lossy_client";
  /// How long the server may take to let us in, or to send the next reply.
  std::string timeout;
};

/// Reads the file, the environment and the command line.
Config parse_config(const CommonArguments& common, const std::string& entity);
/// `default_entity` applies if neither --entity nor --name is given.
MessengerOptions parse_messenger_options(const CommonArguments& common,
                                         std::string_view default_entity);

/// `flag` names the argument in messages.
uint64_t parse_count(std::string_view flag, std::string_view text, uint64_t max, uint64_t min = 1);
uint64_t parse_bytes(std::string_view flag, std::string_view text);
Duration parse_timeout(std::string_view text);

Policy parse_policy(std::string_view name);
std::string policy_names();

}  // namespace msgr::tool
