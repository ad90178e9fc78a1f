#include <array>

#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> auth_options() {
  using enum Option::Type;
  // clang-format off
  static constexpr auto kTable = std::to_array<Option>({
      {"keyring", text, "",
       "A file of named keys in Ceph's format, read again when it changes. Of a list with commas, "
       "the first that exists."},
      {"auth_keyring_search", text, "",
       "Where to look, as for keyring, if that is empty and a method needs keys. Reading a "
       "ceph.conf sets it to the places where Ceph looks."},

      {"auth_supported", text, "",
       "Sets auth_client_required, auth_service_required and auth_cluster_required at once. Here "
       "cephx brings psk with it."},
      {"auth_client_required", text, "",
       "A client's methods, best first, of psk, cephx and none. Empty means \"psk cephx\" with a "
       "keyring, and none without."},
      {"auth_service_required", text, "", "As auth_client_required, for a daemon with clients."},
      {"auth_cluster_required", text, "", "As auth_client_required, between daemons."},

      {"ms_client_mode", text, "",
       "A client's modes, best first, of secure and crc. Empty means secure, and crc only if an "
       "allowed method, such as none, cannot encrypt."},
      {"ms_service_mode", text, "", "As ms_client_mode, for a daemon with clients."},
      {"ms_cluster_mode", text, "", "As ms_client_mode, between daemons."},
      {"ms_mon_client_mode", text, "", "Replaces ms_client_mode if either end is a mon or mgr."},
      {"ms_mon_service_mode", text, "", "Replaces ms_service_mode if either end is a mon or mgr."},
      {"ms_mon_cluster_mode", text, "", "Replaces ms_cluster_mode if either end is a mon or mgr."},
  });
  // clang-format on
  return kTable;
}

}  // namespace msgr
