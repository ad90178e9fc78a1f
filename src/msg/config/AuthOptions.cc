#include <array>

#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> auth_options() {
  using enum Option::Type;
  // clang-format off
  static constexpr auto kTable = std::to_array<Option>({
      {"keyring", text, "",
       "A file of named keys in Ceph's format. It is read again when it changes. If several paths are "
       "given with commas, the first that exists is used."},
      {"auth_keyring_search", text, "",
       "Paths to try, with commas between them, if keyring is empty and a method needs keys. Reading a "
       "ceph.conf sets it to the places where Ceph looks."},

      {"auth_supported", text, "",
       "Sets auth_client_required, auth_service_required and auth_cluster_required at once. Naming cephx "
       "here also allows psk."},
      {"auth_client_required", text, "",
       "The authentication methods that a client allows, best first: psk, cephx or none. Empty means "
       "\"psk cephx\" if there is a keyring, and none otherwise."},
      {"auth_service_required", text, "",
       "The methods that a daemon allows its clients, written as for auth_client_required."},
      {"auth_cluster_required", text, "",
       "The methods allowed between daemons, written as for auth_client_required."},

      {"ms_client_mode", text, "",
       "The modes that a client allows, best first: secure (encrypted) or crc. Empty means secure, and "
       "also crc if an allowed method, such as none, cannot encrypt."},
      {"ms_service_mode", text, "",
       "The modes that a daemon allows its clients, written as for ms_client_mode."},
      {"ms_cluster_mode", text, "",
       "The modes allowed between daemons, written as for ms_client_mode."},
      {"ms_mon_client_mode", text, "", "Replaces ms_client_mode if either end is a mon or mgr."},
      {"ms_mon_service_mode", text, "", "Replaces ms_service_mode if either end is a mon or mgr."},
      {"ms_mon_cluster_mode", text, "", "Replaces ms_cluster_mode if either end is a mon or mgr."},
  });
  // clang-format on
  return kTable;
}

}  // namespace msgr
