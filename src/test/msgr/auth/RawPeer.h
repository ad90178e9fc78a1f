#pragma once

// Peers that write their own frames.

#include <optional>

#include "msg/async/protocol/Handshake.h"
#include "test/msgr/auth/BareSocket.h"

namespace msgr::test {

/// The bytes of a frame in crc mode.
template <typename Frame>
std::string frame_bytes(Frame frame) {
  protocol::FrameWriter writer;
  protocol::write(writer, std::move(frame));
  return writer.output().to_string();
}

/// A banner and a client's HELLO.
std::string opening_bytes();
/// All that a client with method none sends before its first message.
std::string joining_bytes(const Address& server, uint32_t own_nonce);
/// The start of a frame that claims these lengths.
std::string preamble_bytes(protocol::Tag tag, const std::vector<uint32_t>& lengths);
/// A message's frame, up to its data.
std::string announcement_bytes(uint32_t data_bytes);

/// An address that no test listens on.
Address client_address(uint32_t nonce);
protocol::ClientIdent ident_for(const Address& own, const Address& server, uint64_t cookie);

struct RawFrame {
  protocol::Tag tag{};
  std::string payload{};
};

/// Dials and authenticates by the rules, and then sends whatever it is told to.
class RawPeer {
 public:
  /// Throws if the handshake fails.
  RawPeer(BareStack& bare_stack, const Address& server, const MessengerOptions& self = {});

  BareSocket& bare() const { return bare_; }

  template <typename Frame>
  void send(Frame frame) {
    protocol::write(writer_, std::move(frame));
    flush();
  }
  void send_message(uint64_t seq, uint16_t type);
  /// The next control frame; nothing if the socket closes first.
  std::optional<RawFrame> receive();

  /// Sends the ident and returns the answer. Throws if that is not the server's ident.
  protocol::ServerIdent join(const protocol::ClientIdent& ident);
  /// Sends the request. Returns the reason if the server sends this peer away.
  template <typename Request>
  Error ask(Request request) {
    send(std::move(request));
    return refusal();
  }

 private:
  void flush();
  Error refusal();

  BareSocket& bare_;
  std::shared_ptr<AuthRegistry> auth_;
  protocol::FrameReader reader_{1 << 16};
  protocol::FrameWriter writer_;
};

}  // namespace msgr::test
