// What people write: addresses, configuration, keyrings and admin commands. And what keys seal.

#include "msg/Address.h"
#include "msg/Config.h"
#include "msg/async/admin/CommandWire.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/KeyringText.h"
#include "msg/auth/cephx/CephxSeal.h"
#include "msg/auth/cephx/Rfc8009.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

void fuzz_addresses(std::string_view input) {
  const Result<AddressList> list = parse_address_list(input);
  check_printable(list.error());
  if (list) {
    AddressList expected = *list;
    for (Address& address : expected) {  // Ceph prints the kind `any` as no prefix, which is v2.
      address.kind = address.kind == Address::Kind::any ? Address::Kind::v2 : address.kind;
    }
    MSGR_ASSERT(*parse_address_list(to_string(*list)) == expected);
  }
  check_printable(Address::parse(input).error());
  check_printable(HostAddress::parse(input).error());
  const Result<SocketAddress> socket = SocketAddress::parse(input);
  MSGR_ASSERT(!socket || *SocketAddress::parse(socket->to_string()) == *socket);
  const Result<EntityName> name = EntityName::parse(input);
  MSGR_ASSERT(!name || *EntityName::parse(name->to_string()) == *name);
}

Seeds address_seeds() {
  return {"v2:192.0.2.1:3300/7", "[v2:[2001:db8::1]:3300/1,v1:192.0.2.1:6789,any:[::1]:0]",
          "[fe80::1%lo]:1", "-", "osd.3"};
}

void fuzz_admin_command(std::string_view input) {
  const Result<monitoring::CommandRequest> request = monitoring::parse_command(input);
  check_printable(request.error());
  MSGR_ASSERT(!request || request->name.size() + request->arguments.size() < input.size());
}

Seeds admin_command_seeds() { return {"command text get", "command json set a%20b%0A  %ff\r"}; }

void fuzz_config(std::string_view input) {
  const Result<Config> config = Config::load(
      {.path = file_with(input), .entity = "osd.3", .environment = false, .log = no_log()});
  check_printable(config.error());
  if (!config) {
    return;
  }
  // The getters throw on a value that should not have been let in.
  static const std::vector<Option> options = Config::options();
  for (const Option& option : options) {
    if (!config->is_set(option.name)) {
      continue;
    }
    switch (option.type) {
      case Option::Type::boolean:
        config->get_bool(option.name);
        break;
      case Option::Type::integer:
      case Option::Type::size:
        config->get_uint(option.name);
        break;
      case Option::Type::duration:
        config->get_duration(option.name);
        break;
      case Option::Type::real:
        config->get_real(option.name);
        break;
      case Option::Type::text:
        break;
    }
  }
}

Seeds config_seeds() {
  return {"[global]\nms type = async+rdma # fast\nms_tcp_rcvbuf = 1.5Mi\n[osd]\nms_crc_data=no\n",
          "[osd.3]\r\nkeyring = \"/etc/$cluster/${name}\" ; x\r\nms-max-backoff = \\\n 500ms",
          "ms_inject_delay_probability = 1e-3\nms_async_op_threads = 4\nms_tipe = 1",
          std::string("\xff\xfe[\0a\0]\0\n\0b\0=\0\x3d\xd8\x00\xde", 18)};
}

void fuzz_keyring(std::string_view input) {
  const Result<KeyTable> keys = parse_keyring(input, "keyring", BadSecondKey::refused);
  check_printable(keys.error());
  if (!keys) {
    return;
  }
  for (const auto& [name, key] : *keys) {
    const KeyTable again = *parse_keyring(as_text(format_key(name, key).bytes()), "written");
    MSGR_ASSERT(key.secret.size() >= kAesKeyBytes);
    MSGR_ASSERT(again.at(name) == key);
  }
  if (keys->empty()) {
    return;
  }
  // An edit that begins or ends a rotation is refused, or changes that name's keys and no others.
  KeyTable expected = *keys;
  auto& [name, entry] = *expected.begin();
  entry = entry.second() ? KeyEntry{*entry.second()}
                         : KeyEntry{entry.current(), Key{.secret = Secret(kAesKeyBytes)}};
  const Result<Secret> edited = with_keys_replaced(input, name, entry);
  check_printable(edited.error());
  MSGR_ASSERT(!edited || *parse_keyring(as_text(edited->bytes()), "edited") == expected);
}

Seeds keyring_seeds() {
  return {
      std::string(kKeyring),
      std::string(kKeyring) + "\tpending key = AQDH4y1rjflVOBAAAAAAiekWvmfhjkKmVxxsDg== # new\n",
      "[a.]\rretiring_key=AQDH4y1rjflVOBAAAAAAiekWvmfhjkKmVxxsDg==\r"
      "key='AQDH4y1rjflVOBAABBBBiekWvmfhjkKmVxxsDg==';x",
      std::string(kKeyring) + "[mon.]\r\nkey=\"AQDH4y1rjflVOBAAAAAAiekWvmfhjkKmVxxsDg==\""};
}

constexpr std::string_view kEnvelopeStart{"\x01\x55\xaa\x26\x88\xad\x9c\x00\xff", 9};

void fuzz_aes256k(std::string_view input) {
  const Key key{.type = kKeyTypeAes256k, .secret = Secret(kAes256kKeyBytes)};
  MSGR_ASSERT(!cephx_unseal(key, SealUsage::ticket, as_bytes(input)));
  // No mutation gets past the checksum, so the input is also sent as by a holder of the key.
  const std::string sealed =
      *rfc8009_encrypt(key.secret, static_cast<uint32_t>(SealUsage::ticket),
                       Secret(kRfc8009ConfounderBytes).bytes(), as_bytes(input));
  const std::optional<Secret> opened = cephx_unseal(key, SealUsage::ticket, as_bytes(sealed));
  MSGR_ASSERT(opened.has_value() == input.starts_with(kEnvelopeStart));
  MSGR_ASSERT(!opened || as_text(opened->bytes()) == input.substr(kEnvelopeStart.size()));
}

Seeds aes256k_seeds() {
  return {std::string(kEnvelopeStart), std::string(kEnvelopeStart) + std::string(55, 'x')};
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"addresses", fuzz_addresses, address_seeds},
          {"admin_command", fuzz_admin_command, admin_command_seeds},
          {"aes256k", fuzz_aes256k, aes256k_seeds},
          {"config", fuzz_config, config_seeds},
          {"keyring", fuzz_keyring, keyring_seeds}};
}

}  // namespace msgr::fuzz
