// What someone between the two ends can and cannot do.

#include "msg/auth/KeyTable.h"
#include "msg/auth/Keyring.h"
#include "msg/auth/Methods.h"
#include "test/msgr/auth/KeyedCluster.h"
#include "test/msgr/auth/RawPeer.h"

namespace msgr::test {
namespace {

constexpr std::string_view kPayloadText = "attack at dawn, by the north gate";

MessagePtr text_message(size_t repeats) {
  MessagePtr message = make_message(kEcho);
  std::string data;
  while (repeats-- > 0) {
    data += kPayloadText;
  }
  message->front = Buffer::copy_of(kPayloadText);
  message->middle = Buffer::copy_of(kPayloadText);
  message->data = Buffer::copy_of(data);
  return message;
}

/// Changes the crc-mode frame of that kind, and mends its checksums.
template <typename Frame, typename Change>
BareStack::Tamper rewriting(Change change) {
  return [change](Passing& passing) {
    constexpr size_t kFraming = sizeof(protocol::Preamble) + sizeof(uint32_t);
    std::string& bytes = passing.bytes;
    for (size_t at = 0; at + kFraming <= bytes.size(); ++at) {
      const uint32_t length = protocol::load<uint32_t>(as_bytes(bytes).data() + at + 2);
      if (bytes.substr(at).starts_with(preamble_bytes(Frame::kTag, {length}))) {
        must(protocol::with_frame<Frame>(as_bytes(bytes).subspan(at + sizeof(protocol::Preamble)),
                                         [&](Frame& frame) {
                                           change(frame);
                                           bytes.replace(at, length + kFraming, frame_bytes(frame));
                                         }));
        return;
      }
    }
  };
}

/// A server whose public address is a relay's, and a client of it.
class Tampering : public KeyedCluster {
 protected:
  void start(const std::string& options = {}) {
    NodeOptions behind = daemon("osd.0", options);
    behind.start = Start::manually;
    Node& server = server_.emplace(behind);
    // The messenger reports only its public address, so the other must be known beforehand.
    const ReservedPort port(test_ip());
    must(server->bind({.addresses = {port.address()},
                       .public_addresses = {Address{bare_stack_.listen_as_relay()}}}));
    bare_stack_.set_relay_target(port.address().socket);
    must(server->start());
    client_.emplace(client("client.alice", options));
  }

  /// Returns once nothing more is on its way.
  ConnectionRef connect() {
    return client_->round_trip(client_->connect_to(*server_, {.anonymous = true}));
  }

  /// Has the next bytes from the client pass through `change`.
  void tamper_with_client(std::function<void(Passing&, size_t offset)> change) {
    const Relayed sockets = bare_stack_.relayed().back();
    const size_t start = sockets.dialler->received().size();
    bare_stack_.set_tamper([=, change = std::move(change)](Passing& passing) {
      if (passing.sockets.dialler == sockets.dialler && passing.from_dialler) {
        change(passing, passing.offset - start);
      }
    });
  }

  BareStack bare_stack_;
  std::optional<Node> server_;
  std::optional<Node> client_;
};

class Capture : public Tampering {
 protected:
  std::string capture() {
    const ConnectionRef connection = connect();
    for (const size_t repeats : {1, 200, 20000}) {
      send(connection, text_message(repeats));
      EXPECT_EQ(client_->receive()->data, text_message(repeats)->data);
    }
    const Relayed sockets = bare_stack_.relayed().at(0);
    return sockets.dialler->received() + sockets.acceptor->received();
  }
};

TEST_F(Capture, OfCrcModeHoldsThePayload) {
  start("ms_client_mode=crc ms_service_mode=crc");
  EXPECT_TRUE(mentions(capture(), kPayloadText));
}

TEST_F(Capture, OfSecureModeHoldsNoPayloadText) {
  start();
  const std::string bytes = capture();
  EXPECT_GT(bytes.size(), 40000 * kPayloadText.size());
  for (size_t at = 0; at + 8 <= kPayloadText.size(); ++at) {
    EXPECT_FALSE(mentions(bytes, kPayloadText.substr(at, 8)));
  }
}

TEST_F(Tampering, NoKeyIsInTheCaptureOrTheLogs) {
  start("ms_log_level=debug");
  connect();
  const Key key = read_keyring(all_keys_)->at("client.alice");
  const std::string section = *export_key(all_keys_, "client.alice");
  const Relayed sockets = bare_stack_.relayed().at(0);
  const std::string seen =
      sockets.dialler->received() + sockets.acceptor->received() + server_->log() + client_->log();
  EXPECT_FALSE(mentions(seen, as_text(key.secret.bytes())));
  EXPECT_FALSE(mentions(seen, printable(as_text(key.secret.bytes()))));
  EXPECT_FALSE(mentions(seen, section.substr(section.size() - 20, 16)));
}

TEST_F(Tampering, AReplayedHandshakeGetsNowhere) {
  start();
  connect();
  const Relayed recorded = bare_stack_.relayed().at(0);
  BareSocket& replay = bare_stack_.dial(server_->address().socket);
  replay.write(recorded.dialler->received());
  ASSERT_TRUE(replay.closes());
  EXPECT_TRUE(mentions(server_->log(), "replaying"));
  EXPECT_EQ(server_->count(Event::fast_accept), 1U);

  bare_stack_.set_tamper([replies = recorded.acceptor->received()](Passing& passing) {
    if (!passing.from_dialler) {
      passing.bytes = passing.offset == 0 ? replies : "";
    }
  });
  EXPECT_TRUE(mentions(refusal_of(*client_, *server_), "did not prove"));
}

TEST_F(Tampering, StrikingSecureModeFromTheOfferBreaksTheSignature) {
  start("ms_client_mode=secure,crc ms_service_mode=secure,crc");
  bare_stack_.set_tamper(rewriting<protocol::AuthRequest>(
      [](protocol::AuthRequest& request) { request.modes = {ConnectionMode::crc}; }));
  const ConnectionRef connection = client_->connect_to(*server_);
  await([&] { return mentions(connection->last_error(), "signature is wrong"); });
  EXPECT_EQ(server_->count(Event::fast_accept) + client_->count(Event::fast_connect), 0U);

  bare_stack_.set_tamper({});
  EXPECT_TRUE(client_->round_trip(connection)->info().secure);
}

TEST_F(Tampering, AModeThatWasNotOfferedIsRefused) {
  start();
  bare_stack_.set_tamper(rewriting<protocol::AuthDone>(
      [](protocol::AuthDone& done) { done.mode = ConnectionMode::crc; }));
  EXPECT_TRUE(mentions(refusal_of(*client_, *server_), "chose crc mode"));
}

TEST_F(Tampering, AForgedCallForMethodNoneIsRefused) {
  start("auth_service_required=psk,none");
  bare_stack_.set_tamper(rewriting<protocol::AuthRequest>(
      [](protocol::AuthRequest& request) { request = {kAuthNone, {ConnectionMode::crc}}; }));
  EXPECT_EQ(refusal_of(*client_, *server_).code(), Errc::permission_denied);
  EXPECT_EQ(server_->count(Event::fast_accept), 0U);
}

TEST_F(Tampering, AFlippedBitAtEveryOffsetEndsTheConnection) {
  // The preamble's block, three sections of 33 bytes padded to 48, the epilogue and its tag.
  constexpr size_t kFrameBytes = 96 + 3 * 48 + 32;
  start("ms_heartbeat_timeout=0");
  for (size_t at = 0; at < kFrameBytes; ++at) {
    const ConnectionRef connection = connect();
    tamper_with_client([at](Passing& passing, size_t offset) {
      if (at >= offset && at - offset < passing.bytes.size()) {
        passing.bytes[at - offset] =
            static_cast<char>(passing.bytes[at - offset] ^ (1 << (at % 8)));
      }
    });
    send(connection, text_message(1));
    ASSERT_EQ(server_->await(Event::reset, at + 1).reason.code(), Errc::corrupt) << "byte " << at;
  }
  EXPECT_EQ(server_->counters().messages_received, kFrameBytes) << "one before each flip";
}

TEST_F(Tampering, AReflectedFrameIsRejected) {
  start("ms_heartbeat_timeout=0");
  const ConnectionRef connection = connect();
  tamper_with_client([](Passing& passing, size_t /*offset*/) {
    passing.sockets.dialler->write(std::exchange(passing.bytes, {}));
  });
  send(connection, numbered(1));
  EXPECT_EQ(client_->await(Event::reset).reason.code(), Errc::corrupt);
  EXPECT_EQ(client_->unread(), 0U);
}

TEST_F(Tampering, ARepeatedFrameIsRejected) {
  start("ms_heartbeat_timeout=0");
  const ConnectionRef connection = connect();
  tamper_with_client([](Passing& passing, size_t /*offset*/) { passing.bytes += passing.bytes; });
  send(connection, numbered(1));
  EXPECT_EQ(server_->await(Event::reset).reason.code(), Errc::corrupt);
  EXPECT_EQ(server_->unread(), 1U);
}

}  // namespace
}  // namespace msgr::test
