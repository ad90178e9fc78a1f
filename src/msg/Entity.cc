#include "msg/Entity.h"

#include <array>

#include "msg/Log.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

constexpr std::array<std::pair<EntityType, std::string_view>, 5> kTypeNames = {{
    {EntityType::mon, "mon"},
    {EntityType::mds, "mds"},
    {EntityType::osd, "osd"},
    {EntityType::client, "client"},
    {EntityType::mgr, "mgr"},
}};

}  // namespace

std::string to_string(EntityType type) {
  for (const auto& [known, name] : kTypeNames) {
    if (known == type) {
      return std::string(name);
    }
  }
  return type == EntityType::any ? "any" : "type" + std::to_string(static_cast<int>(type));
}

Result<EntityType> parse_entity_type(std::string_view text) {
  for (const auto& [type, name] : kTypeNames) {
    if (name == text) {
      return type;
    }
  }
  return Error(Errc::invalid_argument,
               "'" + printable(text) + "' is not an entity type; use mon, mds, osd, client or mgr");
}

Result<EntityName> EntityName::parse(std::string_view text) {
  const size_t dot = text.find('.');
  const Result<EntityType> type = parse_entity_type(text.substr(0, dot));
  if (!type) {
    return type.error();
  }
  EntityName name{*type};
  if (dot == std::string_view::npos || text.substr(dot + 1) == "?") {
    return name;
  }
  name.number = parse_number<int64_t>(text.substr(dot + 1)).value_or(-1);
  if (name.number < 0) {
    return Error(
        Errc::invalid_argument,
        "'" + printable(text) + "' is not an entity name; write a type and a number, as in osd.3");
  }
  return name;
}

std::string EntityName::to_string() const {
  return msgr::to_string(type) + "." + (number < 0 ? "?" : std::to_string(number));
}

}  // namespace msgr
