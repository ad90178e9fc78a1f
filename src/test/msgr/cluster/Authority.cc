#include "test/msgr/cluster/Authority.h"

#include "msg/auth/cephx/CephxSeal.h"

namespace msgr::test {
namespace {

constexpr uint8_t kV1 = 1;

Encoder& put_key(Encoder& out, const Key& key) {
  return out.put(key.type, uint64_t{0}, static_cast<uint16_t>(key.secret.size()))
      .put_raw(key.secret.bytes());
}

std::string sealed(const Key& key, SealUsage usage, const Encoder& contents) {
  return *cephx_seal(key, usage, contents.bytes());
}

void put_grant(Encoder& out, uint32_t service, const Key& key, const Ticket& ticket,
               const Key* hidden_under) {
  Encoder grant;
  put_key(grant.put(kV1), ticket.session_key).put(ticket.validity);
  out.put(service, kV1, sealed(key, SealUsage::session_key, grant), hidden_under != nullptr);
  out.put(hidden_under != nullptr
              ? sealed(*hidden_under, SealUsage::hidden_ticket, Encoder().put(ticket.encoded))
              : ticket.encoded);
}

}  // namespace

Authority::Authority(uint16_t key_type) : key_type_(key_type) {
  for (const char* name : {"client.a", "client.b", "osd.1", "osd.2", "mds.x"}) {
    keys_[name] = {new_key()};
    files_.write(name, as_text(format_key(name, keys_[name]).bytes()));
  }
}

std::string Authority::keyring_of(const std::string& name) const { return files_.path(name); }

std::string Authority::caps_of(const std::string& name, EntityType service) {
  return name == "client.b" ? "" : "allow " + name + " on " + to_string(service);
}

ceph::RotatingKeys Authority::rotating_keys(EntityType service) {
  const std::lock_guard lock(mutex_);
  for (const uint64_t id : {current_id_ - 1, current_id_, current_id_ + 1}) {
    rotating_[service].try_emplace(id, new_key());
  }
  return rotating_[service];
}

void Authority::replace_rotating_keys(bool keep_ids) {
  const std::lock_guard lock(mutex_);
  rotating_.clear();
  current_id_ += keep_ids ? 0 : 3;
}

void Authority::forget_global_ids() {
  const std::lock_guard lock(mutex_);
  auth_tickets_.clear();
}

void Authority::set_validity(Duration validity) {
  const std::lock_guard lock(mutex_);
  validity_ = validity;
}

size_t Authority::logins() const {
  const std::lock_guard lock(mutex_);
  return logins_;
}

Ticket Authority::issue(const std::string& name, uint64_t global_id, EntityType service,
                        Duration validity) {
  const std::lock_guard lock(mutex_);
  const size_t dot = name.find('.');
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  const std::string caps = caps_of(name, service);
  const Key session_key = new_key();
  Encoder contents;
  contents.put(kV1, uint8_t{2}, static_cast<uint32_t>(*parse_entity_type(name.substr(0, dot))),
               name.substr(dot + 1));
  contents.put(global_id, uint64_t{0}, now, now + validity);
  contents.put(kV1, false, caps.empty() ? "" : text_of(Encoder().put(caps)), uint32_t{0});
  const std::string blob = sealed(rotating_keys(service).at(current_id_), SealUsage::ticket,
                                  put_key(contents, session_key));
  return {session_key, validity, text_of(Encoder().put(kV1, current_id_, blob))};
}

std::optional<std::string> Authority::log_in(Session& session, Bytes request,
                                             const Secret& connection_secret) {
  const std::lock_guard lock(mutex_);
  Decoder in(request);
  in.get_raw(3);  // The kind of request, and a version.
  const auto client_challenge = in.read<uint64_t>();
  const auto proof = in.read<uint64_t>();
  in.get_raw(9);  // The old ticket's version and secret id.
  const auto old = auth_tickets_.find(in.read<std::string>());
  const auto wanted = in.read<uint32_t>();
  const auto key = keys_.find(session.name);
  const uint64_t provable_id = old == auth_tickets_.end() ? 0 : old->second.global_id;
  if (key == keys_.end() ||
      proof != *cephx_proof(key->second, session.challenge, client_challenge) ||
      session.global_id != provable_id) {
    return std::nullopt;
  }
  session.global_id = provable_id == 0 ? ++last_global_id_ : provable_id;
  session.session_key = new_key();
  const std::string auth_ticket = "ticket " + std::to_string(++logins_);

  Encoder out;
  out.put(uint16_t{0x100}, int32_t{0}, kV1, uint32_t{1});
  put_grant(
      out, kAuthService, key->second,
      {session.session_key, 72 * validity_, text_of(Encoder().put(kV1, uint64_t{1}, auth_ticket))},
      provable_id == 0 ? nullptr : &old->second.session_key);
  out.put(text_of(Encoder().put(sealed(session.session_key, SealUsage::connection_secret,
                                       Encoder().put(as_text(connection_secret.bytes()))))));
  Encoder extra;
  extra.put(kV1, static_cast<uint32_t>(std::popcount(wanted & ~kAuthService)));
  for (const EntityType service : {EntityType::mds, EntityType::osd, EntityType::mgr}) {
    if (const auto number = static_cast<uint32_t>(service); (wanted & number) != 0) {
      put_grant(extra, number, session.session_key,
                issue(session.name, session.global_id, service, validity_), nullptr);
    }
  }
  auth_tickets_[auth_ticket] = session;
  return text_of(out.put(text_of(extra)));
}

std::string Authority::rotating_keys_for(const Session& session, EntityType service) {
  const ceph::RotatingKeys keys = rotating_keys(service);
  Encoder contents;
  contents.put(kV1, static_cast<uint32_t>(keys.size()));
  for (const auto& [id, key] : keys) {
    put_key(contents.put(id, kV1), key).put(uint64_t{0});
  }
  contents.put(keys.rbegin()->first);
  return text_of(Encoder().put(uint16_t{0x400}, int32_t{0},
                               sealed(keys_.at(session.name), SealUsage::rotating_keys, contents)));
}

}  // namespace msgr::test
