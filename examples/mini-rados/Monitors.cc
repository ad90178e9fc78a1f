#include "Monitors.h"

#include <msg/Future.h>

#include <nlohmann/json.hpp>

namespace mini {
namespace {

using nlohmann::json;

uint32_t parse_hex(const std::string& digits) {
  return static_cast<uint32_t>(std::stoul(digits, nullptr, 16));
}

/// A group's id is the pool's id, a dot and a hexadecimal number.
uint32_t after_dot(const std::string& id) { return parse_hex(id.substr(id.find('.') + 1)); }

Uuid parse_uuid(std::string text) {
  std::erase(text, '-');
  Uuid uuid{};
  for (size_t i = 0; i < uuid.size(); ++i) {
    uuid[i] = static_cast<uint8_t>(parse_hex(text.substr(2 * i, 2)));
  }
  return uuid;
}

/// Blank if there is none.
msgr::Address v2_address(const json& addresses) {
  for (const json& entry : addresses.at("addrvec")) {
    if (entry.at("type") == "v2") {
      return {msgr::SocketAddress::parse(entry.at("addr").get<std::string>()).value(),
              entry.at("nonce").get<uint32_t>()};
    }
  }
  return {};
}

}  // namespace

Monitors::Monitors(msgr::Messenger& messenger, msgr::Duration timeout)
    : client_(messenger.monitor_client().value()), timeout_(timeout) {
  client_->log_in(timeout, msgr::as_future).get().value();
}

json Monitors::ask(json command) const {
  command["format"] = "json";
  std::string text;
  try {
    text = command.dump();
  } catch (const json::type_error&) {
    throw std::runtime_error("the monitors can only be asked about names that are UTF-8");
  }
  const msgr::MonitorReply reply =
      client_->command(text, {.timeout = timeout_}, msgr::as_future).get();
  if (reply.result == -EACCES) {
    throw std::runtime_error("the monitors refuse '" + command["prefix"].get<std::string>() +
                             "': this name's mon caps must include 'allow r'");
  }
  reply.error.check();
  return json::parse(reply.output.to_string());
}

void Monitors::check_pool(const std::string& pool) const {
  constexpr int kReplicated = 1;
  for (const json& entry : ask({{"prefix", "osd pool ls"}, {"detail", "detail"}})) {
    if (entry.at("pool_name") != pool) {
      continue;
    }
    // The first would need a shard in each request, and the second a detour to another pool.
    if (entry.at("type") != kReplicated) {
      throw std::runtime_error("pool '" + pool + "' is erasure-coded; use a replicated pool");
    }
    if (entry.at("tier_of") != -1 || !entry.at("tiers").empty()) {
      throw std::runtime_error("pool '" + pool + "' has or is a cache tier; use a plain pool");
    }
    return;
  }
  throw std::runtime_error("there is no pool '" + pool + "'");
}

Placement Monitors::locate(const std::string& pool, const std::string& object) const {
  const json map = ask({{"prefix", "osd map"}, {"pool", pool}, {"object", object}});
  Placement placement{.epoch = map.at("epoch"),
                      .pool = map.at("pool_id"),
                      .hash = after_dot(map.at("raw_pgid")),
                      .group = after_dot(map.at("pgid")),
                      .osd = map.at("acting_primary")};
  if (placement.osd >= 0) {
    placement.address =
        v2_address(ask({{"prefix", "osd find"}, {"id", placement.osd}}).at("addrs"));
  }
  return placement;
}

OsdRecord Monitors::osd(int32_t number) const {
  const json map = ask({{"prefix", "osd dump"}});
  for (const json& entry : map.at("osds")) {
    if (entry.at("osd") == number) {
      return {map.at("epoch"), parse_uuid(entry.at("uuid")), entry.at("up") == 1,
              v2_address(entry.at("public_addrs"))};
    }
  }
  const std::string id = std::to_string(number);
  throw std::runtime_error("the cluster has no osd." + id + "; run: ceph osd new UUID " + id);
}

}  // namespace mini
