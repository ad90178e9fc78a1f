#include "msg/ceph/Authorizer.h"

#include "msg/auth/AuthName.h"
#include "msg/auth/cephx/CephxSeal.h"

namespace msgr::ceph {
namespace {

std::string read_caps(Decoder& in) {
  in.read<uint8_t>();  // Versions come first throughout.
  const bool allow_all = in.read<bool>();
  Decoder caps(read_blob(in));
  return allow_all ? "allow *" : caps.read<std::string>();  // No caps is no bytes.
}

}  // namespace

Result<std::string> encode_authorizer(uint64_t global_id, EntityType service, const Ticket& ticket,
                                      const Proof& proof) {
  const Result<std::string> sealed = cephx_seal(
      ticket.session_key, SealUsage::authorizer,
      Encoder()
          .put(uint8_t{2}, proof.nonce, proof.answer.has_value(), proof.answer.value_or(0))
          .bytes());
  if (!sealed) {
    return sealed.error();
  }
  Encoder out;
  out.put(RequestForm::to_daemon, global_id, static_cast<uint32_t>(service));
  return std::string(as_text(out.put_raw(as_bytes(ticket.encoded)).put(*sealed).bytes()));
}

Result<Authorizer> decode_authorizer(Bytes bytes) {
  Decoder in(bytes);
  if (const auto form = in.read<RequestForm>(); form != RequestForm::to_daemon) {
    in.fail(form == RequestForm::to_monitor ? "it is a login, which only a monitor can answer"
                                            : "it has an unknown form");
  }
  Authorizer authorizer;
  in.get(authorizer.global_id, authorizer.service);
  in.read<uint8_t>();
  in.get(authorizer.secret_id);
  authorizer.sealed_ticket = read_blob(in);
  authorizer.sealed_proof = read_blob(in);
  return in.error() ? Result<Authorizer>(in.error()) : authorizer;
}

std::optional<TicketContents> open_ticket(const Authorizer& authorizer, const RotatingKeys& keys) {
  const auto key = keys.find(authorizer.secret_id);
  if (key == keys.end()) {
    return std::nullopt;
  }
  return unseal_with(key->second, SealUsage::ticket, authorizer.sealed_ticket, [](Decoder& in) {
    TicketContents ticket;
    in.read<uint8_t>();
    const auto version = in.read<uint8_t>();
    in.get(ticket.name_type, ticket.name_id, ticket.global_id);
    if (version >= 2) {
      in.read<uint64_t>();  // Unused.
    }
    read_utime(in);  // When it was made.
    ticket.expires +=
        std::chrono::duration_cast<std::chrono::system_clock::duration>(read_utime(in));
    ticket.caps = read_caps(in);
    in.read<uint32_t>();  // Flags.
    in.get(ticket.session_key);
    return ticket;
  });
}

std::optional<Proof> open_proof(const Authorizer& authorizer, const Key& session_key) {
  return unseal_with(session_key, SealUsage::authorizer, authorizer.sealed_proof, [](Decoder& in) {
    in.read<uint8_t>();
    Proof proof{.nonce = in.read<uint64_t>()};
    const bool answered = in.read<bool>();
    if (const auto answer = in.read<uint64_t>(); answered) {
      proof.answer = answer;
    }
    return proof;
  });
}

Result<std::string> seal_challenge(const Key& session_key, uint64_t challenge) {
  return cephx_seal(session_key, SealUsage::challenge,
                    Encoder().put(uint8_t{1}, challenge).bytes());
}

std::optional<uint64_t> open_challenge(const Key& session_key, Bytes bytes) {
  return unseal_with(session_key, SealUsage::challenge, bytes, [](Decoder& in) {
    in.read<uint8_t>();
    return in.read<uint64_t>();
  });
}

Result<std::string> seal_acceptance(const Key& session_key, uint64_t nonce, const Secret& secret) {
  Encoder head;
  head.put(static_cast<uint8_t>(secret.empty() ? 1 : 2), nonce + 1);
  if (!secret.empty()) {
    head.put(static_cast<uint32_t>(secret.size()));
  }
  const Result<std::string> sealed =
      cephx_seal(session_key, SealUsage::authorizer_reply,
                 join_secret({head.bytes(), secret.bytes()}).bytes());
  return sealed ? std::string(as_text(Encoder().put(*sealed).bytes())) : sealed;
}

std::optional<Secret> open_acceptance(const Key& session_key, uint64_t nonce, Bytes bytes) {
  Decoder outer(bytes);
  return unseal_with(session_key, SealUsage::authorizer_reply, read_blob(outer), [&](Decoder& in) {
    const auto version = in.read<uint8_t>();
    if (in.read<uint64_t>() != nonce + 1) {
      in.fail("it answers another nonce");
    }
    return Secret(version >= 2 ? read_blob(in) : Bytes());
  });
}

}  // namespace msgr::ceph
