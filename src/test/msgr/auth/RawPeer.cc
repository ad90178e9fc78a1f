#include "test/msgr/auth/RawPeer.h"

#include "msg/async/protocol/Crc32c.h"
#include "msg/auth/Methods.h"
#include "test/msgr/auth/Fixtures.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {

using protocol::FrameReader;
using protocol::Tag;

std::string opening_bytes() {
  protocol::FrameWriter writer;
  writer.write_banner({protocol::kRevision1, protocol::kRevision1});
  return writer.output().to_string() + frame_bytes(protocol::HelloFrame{EntityType::client});
}

std::string joining_bytes(const Address& server, uint32_t own_nonce) {
  protocol::FrameWriter writer;
  protocol::write(writer, protocol::AuthRequest{kAuthNone, {ConnectionMode::crc}});
  writer.write_control(Tag::auth_signature, std::array<std::byte, 32>{});
  protocol::write(writer, ident_for(client_address(own_nonce), server, 1));
  return opening_bytes() + writer.output().to_string();
}

std::string preamble_bytes(Tag tag, const std::vector<uint32_t>& lengths) {
  protocol::Preamble preamble{};
  preamble.tag = tag;
  for (const uint32_t length : lengths) {
    preamble.segments.at(preamble.segment_count++) = {length, 8};
  }
  preamble.crc =
      protocol::crc32c(protocol::kPreambleCrcSeed,
                       protocol::bytes_of(preamble).first(protocol::kPreambleCheckedBytes));
  return std::string(as_text(protocol::bytes_of(preamble)));
}

std::string announcement_bytes(uint32_t data_bytes) {
  protocol::MessageHead head{};
  head.seq = 1;
  head.type = kQueued;
  Encoder out;
  out.put_raw(protocol::bytes_of(head))
      .put(protocol::crc32c(protocol::kSegmentCrcSeed, protocol::bytes_of(head)));
  return preamble_bytes(Tag::message, {sizeof head, 0, 0, data_bytes}).append(as_text(out.bytes()));
}

Address client_address(uint32_t nonce) { return {test_ip(), nonce, Address::Kind::any}; }

protocol::ClientIdent ident_for(const Address& own, const Address& server, uint64_t cookie) {
  return {{own}, server, {.global_seq = 1, .features_supported = kCephFeatures, .cookie = cookie}};
}

RawPeer::RawPeer(BareStack& bare_stack, const Address& server, const MessengerOptions& self)
    : bare_(bare_stack.dial(server.socket)), auth_(*AuthRegistry::create(self, Logger())) {
  protocol::Handshake handshake({.own_type = self.name.type,
                                 .peer_address = server,
                                 .banner_features = protocol::kRevision1 | protocol::kGoodbye,
                                 .max_frame_bytes = 1 << 16},
                                *auth_, reader_, writer_);
  while (!handshake.done()) {
    flush();
    const std::string byte = bare_.read(1);
    must(byte.empty() ? Error(Errc::connection_lost, "the server hung up") : Error());
    Bytes input = as_bytes(byte);
    must(handshake.on_bytes(input));
    const FrameReader::Event event = reader_.read(input);
    must(reader_.error());
    if (event == FrameReader::Event::banner) {
      must(handshake.on_banner(reader_.banner()));
    } else if (event == FrameReader::Event::control) {
      must(handshake.on_frame(reader_.tag(), reader_.payload()));
    }
    if (const auto call = handshake.take_auth_call()) {
      must(handshake.on_auth_step(step_now(*call->exchange, call->payload, call->peer_done)));
    }
  }
}

void RawPeer::send_message(uint64_t seq, uint16_t type) {
  protocol::MessageHead head{};
  head.seq = seq;
  head.tid = seq;
  head.type = type;
  const BufferList none;
  writer_.write_frame(Tag::message, protocol::bytes_of(head), {&none, &none, &none});
  flush();
}

std::optional<RawFrame> RawPeer::receive() {
  for (std::string byte; !(byte = bare_.read(1)).empty();) {
    Bytes input = as_bytes(byte);
    if (reader_.read(input) != FrameReader::Event::need_more) {
      must(reader_.error());
      return RawFrame{reader_.tag(), std::string(as_text(reader_.payload()))};
    }
  }
  return std::nullopt;
}

protocol::ServerIdent RawPeer::join(const protocol::ClientIdent& ident) {
  send(ident);
  const RawFrame frame = receive().value();
  must(frame.tag == Tag::server_ident ? Error() : protocol::unexpected_frame(frame.tag));
  protocol::ServerIdent answer;
  must(protocol::with_frame<protocol::ServerIdent>(
      as_bytes(frame.payload), [&](const protocol::ServerIdent& read) { answer = read; }));
  return answer;
}

void RawPeer::flush() {
  if (writer_.pending_bytes() > 0) {
    bare_.write(std::exchange(writer_.output(), {}).to_string());
  }
}

Error RawPeer::refusal() {
  const RawFrame frame = receive().value();
  if (frame.tag != Tag::goodbye) {
    return {};
  }
  return protocol::with_frame<protocol::Goodbye>(
      as_bytes(frame.payload), [](const protocol::Goodbye& goodbye) { return goodbye.to_error(); });
}

}  // namespace msgr::test
