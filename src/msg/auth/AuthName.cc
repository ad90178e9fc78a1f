#include "msg/auth/AuthName.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Encoding.h"
#include "msg/Log.h"

namespace msgr {

Error check_auth_name(std::string_view name) {
  const auto is_plain = [](char letter) {
    return letter > ' ' && letter <= '~' &&
           std::string_view("[]#;=\\\"").find(letter) == std::string_view::npos;
  };
  const size_t dot = name.find('.');
  if (dot != 0 && dot != std::string_view::npos && name.size() <= kMaxAuthNameBytes &&
      std::ranges::all_of(name, is_plain)) {
    return {};
  }
  return {Errc::invalid_argument,
          fmt::format("'{}' is not a name for a key; write a type, a dot and an id, as in "
                      "client.admin or osd.3, in at most {} ASCII characters with no space or "
                      "any of []#;=\\\"",
                      printable(name.substr(0, kMaxAuthNameBytes)), kMaxAuthNameBytes)};
}

bool names_type(std::string_view name, EntityType type) {
  return name.starts_with(to_string(type) + ".");
}

std::string encode_name_request(RequestForm form, const AuthContext& context, uint64_t global_id) {
  const std::string_view name = context.own_name;
  const size_t dot = name.find('.');
  const Result<EntityType> type = parse_entity_type(name.substr(0, dot));
  Encoder out;
  out.put(form, static_cast<uint32_t>(type ? *type : context.own_type), name.substr(dot + 1),
          global_id);
  return std::string(as_text(out.bytes()));
}

}  // namespace msgr
