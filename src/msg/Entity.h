#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "msg/Error.h"

namespace msgr {

/// What kind of daemon or client an end is. The values are Ceph's, and unlisted ones work too.
enum class EntityType : uint8_t {
  mon = 1,
  mds = 2,
  osd = 4,
  client = 8,
  mgr = 16,
  any = 255,  ///< For connect_to(): accept whichever type answers.
};

MSGR_API std::string to_string(EntityType type);
MSGR_API Result<EntityType> parse_entity_type(std::string_view text);

/// The name that an end claims, such as `osd.3`. It is not authenticated.
struct MSGR_API EntityName {
  EntityType type = EntityType::client;
  int64_t number = -1;  ///< -1 until one is assigned; printed as `?`.

  /// Reads `osd.3`, or a bare type.
  static Result<EntityName> parse(std::string_view text);
  std::string to_string() const;
  bool operator==(const EntityName&) const = default;
};

}  // namespace msgr
