#include "msg/async/admin/CommandTable.h"

#include <fmt/format.h>

#include <algorithm>

#include "msg/config/Values.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

using Rows = std::vector<std::vector<std::string>>;

CommandReply failed(std::string reason) {
  return {CommandReply::Status::failed, std::move(reason)};
}
CommandReply absent(std::string reason) {
  return {CommandReply::Status::absent, std::move(reason)};
}

bool is_command_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 && name[0] >= 'a' && name[0] <= 'z' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

std::string in_columns(const Rows& rows) {
  constexpr size_t kWidest = 48;  // So that one long cell does not widen every row.
  std::vector<size_t> widths(rows.at(0).size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size() <= kWidest ? row[i].size() : 0);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

/// A JSON string of any length, which keeps its newlines and tabs.
std::string quoted_lines(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of("\n\t"));
    const std::string quoted = in_quotes(part, part.size());
    json.append(quoted, 1, quoted.size() - 2);
    text.remove_prefix(part.size());
    if (!text.empty()) {
      json += text[0] == '\n' ? "\\n" : "\\t";
      text.remove_prefix(1);
    }
  }
  return json + '"';
}

/// As `msgr config --json` has it.
std::string json_value(const Config& config, const Option& option) {
  switch (option.type) {
    case Option::Type::boolean:
      return fmt::to_string(config.get_bool(option.name));
    case Option::Type::integer:
    case Option::Type::size:
      return fmt::to_string(config.get_uint(option.name));
    case Option::Type::duration:
      return fmt::to_string(in_seconds(config.get_duration(option.name)));
    case Option::Type::real:
      return fmt::to_string(config.get_real(option.name));
    case Option::Type::text:
      break;
  }
  return quoted_lines(config.get(option.name));
}

/// Any free text of the application's could be a password.
bool may_be_secret(const Config& config, const Option& option) {
  return option.type == Option::Type::text && option.choices.empty() &&
         Config::find_option(option.name) == nullptr && config.is_set(option.name);
}

/// Whether an address, with or without its nonce, is the peer's or that of its socket.
bool is_at(const ConnectionInfo& info, const Address& wanted, bool with_nonce) {
  if (!with_nonce && wanted.socket.port() == 0) {
    return false;  // Or it would name every client on that host.
  }
  return (!with_nonce && wanted.socket == info.peer_socket) ||
         std::ranges::any_of(info.peer_addresses, [&](const Address& own) {
           return own.socket == wanted.socket && (!with_nonce || own.nonce == wanted.nonce);
         });
}

std::vector<ConnectionRef> connections_named(const Messenger& messenger, std::string_view word) {
  const std::optional<uint64_t> id = parse_number<uint64_t>(word);
  const Result<AddressList> addresses = parse_address_list(word);
  const bool with_nonce = word.find('/') != std::string_view::npos;
  std::vector<ConnectionRef> found = messenger.connections();
  std::erase_if(found, [&](const ConnectionRef& connection) {
    if (id) {
      return connection->stats().id != *id;
    }
    const ConnectionInfo info = connection->info();
    if (!addresses) {
      return word.empty() || (info.peer_host != word && info.authenticated_name != word &&
                              info.peer_name.to_string() != word);
    }
    return std::ranges::none_of(*addresses,
                                [&](const Address& each) { return is_at(info, each, with_nonce); });
  });
  return found;
}

std::string_view mark_one_down(Connection& connection) {
  // Not mark_down(), of which the application would never hear.
  connection.force_reset({Errc::connection_lost, "it was marked down with msgr admin"});
  return "marked down";
}

std::string_view dial_one_now(Connection& connection) {
  const ConnectionState state = connection.state();
  connection.dial_now();
  if (state == ConnectionState::standby) {
    return "told to dial, if its policy and the peer's address allow that";
  }
  return state == ConnectionState::ready ? "connected already" : "told to dial";
}

std::string notes_on(const ConnectionSnapshot& connection) {
  std::vector<std::string> notes;
  if (!connection.info.peer_host.empty()) {
    notes.push_back(connection.info.peer_host);
  }
  if (connection.info.peer_leaving) {
    notes.emplace_back("peer is leaving");
  }
  if (connection.state != ConnectionState::ready && connection.last_error) {
    notes.push_back(connection.last_error.message());
  }
  return fmt::to_string(fmt::join(notes, "; "));
}

}  // namespace

struct CommandTable::Call {
  /// The reply is `text`, or else JSON that has `value` under `field`.
  CommandReply reply(std::string text, std::string_view field, std::string_view value) const {
    if (!request.json) {
      return {.body = std::move(text)};
    }
    return {.body = fmt::format(
                R"({{"messengers":[{{"messenger":{},"name":{},"network":{},"{}":{}}}]}}{})", number,
                in_quotes(messenger.name().to_string()), in_quotes(messenger.stats().network),
                field, value, '\n')};
  }

  CommandReply reply_with(const Config& config, const std::vector<Option>& options) const {
    Rows rows = {{"OPTION", "VALUE", "CHANGES", "SOURCE"}};
    std::vector<std::string> members;
    for (const Option& option : options) {
      const bool hidden = request.arguments.empty() && may_be_secret(config, option);
      const std::string value = hidden ? "(hidden)" : config.get(option.name);
      const std::string source = config.source(option.name);
      rows.push_back({std::string(option.name), value.empty() ? "\"\"" : value,
                      option.reconfigurable ? "while running" : "at restart", source});
      members.push_back(fmt::format(R"("{}":{{"value":{},"source":{},"reconfigurable":{}}})",
                                    option.name, hidden ? "null" : json_value(config, option),
                                    in_quotes(source), option.reconfigurable));
    }
    return reply(in_columns(rows), "options", fmt::format("{{{}}}", fmt::join(members, ",")));
  }

  Messenger& messenger;
  size_t number;
  const CommandRequest& request;
};

/// A further command must give way to an application's of the same name; see AdminCommand::name.
CommandTable::CommandTable(Messenger& messenger) : messenger_(messenger) {
  entries_["help"] = {"help", "List the commands", [this](const Call& call) { return help(call); },
                      0, 0};
  entries_["get"] = {"get [NAME]", "Show one option in force, or all", get, 0, 1};
  entries_["set"] = {"set NAME VALUE", "Change an option, until the daemon ends", set, 2, 2};
  entries_["connections"] = {"connections", "List the connections", connections, 0, 0};
  entries_["mark-down"] = {
      "mark-down ID|ADDRESS|NAME", "Close a connection, and discard what it has queued",
      [](const Call& call) { return act_on_connections(call, mark_one_down); }, 1, 1};
  entries_["dial-now"] = {"dial-now ID|ADDRESS|NAME", "End a connection's pause between dials",
                          [](const Call& call) { return act_on_connections(call, dial_one_now); },
                          1, 1};
}

Error CommandTable::add(AdminCommand command) {
  const auto refusal = [&](std::string_view reason) {
    return Error(Errc::invalid_argument, fmt::format("cannot add the admin command '{}': {}",
                                                     printable(command.name), reason));
  };
  if (!is_command_name(command.name)) {
    return refusal("a name begins with a letter, and has up to 64 of a-z, 0-9, - and _");
  }
  if (!command.run) {
    return refusal("its function is empty");
  }
  Entry entry{command.name, command.help, [function = std::move(command.run)](const Call& call) {
                const Result<std::string> result = function(call.request.arguments);
                if (result.error()) {
                  return failed(result.error().message());
                }
                const std::string text = result ? *result : "";
                return call.reply(text, "output", call.request.json ? quoted_lines(text) : "");
              }};
  const std::lock_guard lock(mutex_);
  return entries_.try_emplace(command.name, std::move(entry)).second
             ? Error()
             : refusal("another command has that name");
}

CommandReply CommandTable::run(const CommandRequest& request, size_t number) const {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(request.name);
  if (found == entries_.end()) {
    return absent(fmt::format("there is no command '{}'; help lists those that there are",
                              printable(request.name)));
  }
  const Entry& entry = found->second;
  lock.unlock();
  const size_t count = request.arguments.size();
  if (count < entry.min_arguments || count > entry.max_arguments) {
    return failed("usage: " + entry.usage);
  }
  try {
    return entry.run({messenger_, number, request});
  } catch (const std::exception& problem) {
    return failed(fmt::format("{} threw an exception: {}", request.name, problem.what()));
  } catch (...) {
    return failed(request.name + " threw an exception");
  }
}

CommandReply CommandTable::help(const Call& call) const {
  Rows rows;
  std::vector<std::string> elements;
  std::unique_lock lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    rows.push_back({entry.usage, entry.help});
    elements.push_back(fmt::format(R"({{"name":"{}","usage":{},"help":{}}})", name,
                                   in_quotes(entry.usage), quoted_lines(entry.help)));
  }
  lock.unlock();
  return call.reply(in_columns(rows), "commands", fmt::format("[{}]", fmt::join(elements, ",")));
}

CommandReply CommandTable::get(const Call& call) {
  Config config = call.messenger.config();
  if (call.request.arguments.empty()) {
    return call.reply_with(config, config.option_table().options());
  }
  const std::string& name = call.request.arguments[0];
  const Option* option = config.option_table().find(name);
  // The error of set() suggests the nearest name.
  return option != nullptr ? call.reply_with(config, {*option})
                           : absent(config.set(name, "").message());
}

CommandReply CommandTable::set(const Call& call) {
  const std::vector<std::string>& words = call.request.arguments;
  if (call.messenger.config().option_table().find(words[0]) != nullptr) {
    if (const Error error = call.messenger.set_option(words[0], words[1], "msgr admin")) {
      return failed(error.message());
    }
  }
  return get(call);
}

CommandReply CommandTable::connections(const Call& call) {
  const Snapshot snapshot = take_snapshot(call.messenger, call.number, {SIZE_MAX});
  if (call.request.json) {
    return {.body = json_text({&snapshot, 1})};
  }
  Rows rows = {{"ID", "PEER", "ADDRESS", "SOCKET", "STATE", "STACK", "NOTES"}};
  for (const ConnectionSnapshot& each : snapshot.connections) {
    const ConnectionInfo& info = each.info;
    rows.push_back({std::to_string(each.stats.id),
                    info.authenticated_name.empty() ? info.peer_name.to_string()
                                                    : info.authenticated_name.substr(0, 512),
                    info.peer_addresses.empty() ? "-" : to_string(info.peer_addresses),
                    info.peer_socket.port() == 0 ? "-" : info.peer_socket.to_string(),
                    std::string(to_string(each.state)), info.stack.empty() ? "-" : info.stack,
                    notes_on(each)});
  }
  return {.body = in_columns(rows)};
}

CommandReply CommandTable::act_on_connections(const Call& call,
                                              std::string_view (*act)(Connection&)) {
  const std::string& word = call.request.arguments[0];
  std::string text;
  std::vector<std::string> elements;
  for (const ConnectionRef& connection : connections_named(call.messenger, word)) {
    const uint64_t id = connection->stats().id;
    const ConnectionInfo info = connection->info();
    const std::string peer = info.peer_name.to_string();
    const std::string addresses = to_string(info.peer_addresses);
    const std::string_view result = act(*connection);
    text += fmt::format("connection {} to {} at {}: {}\n", id, peer, addresses, result);
    elements.push_back(
        fmt::format(R"({{"id":"{}","peer_name":{},"peer_addresses":{},"result":"{}"}})", id,
                    in_quotes(peer), in_quotes(addresses), result));
  }
  if (elements.empty()) {
    return absent(fmt::format(
        "no connection has the id, address or name '{}'; connections lists them", printable(word)));
  }
  return call.reply(text, "connections", fmt::format("[{}]", fmt::join(elements, ",")));
}

}  // namespace msgr::monitoring
