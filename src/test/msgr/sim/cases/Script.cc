#include "test/msgr/sim/cases/Script.h"

#include <stdexcept>

namespace msgr::sim {
namespace {

constexpr Host kScriptHost = 99;

struct WireAddress {
  void encode(Encoder& out) const {
    out.put(uint8_t{1}).versioned(1, 1, [&] {
      out.put(address.kind, address.nonce,
              std::string_view(reinterpret_cast<const char*>(address.socket.native()),
                               address.socket.native_length()));
    });
  }

  Address address;
};

struct WireAddressList {
  void encode(Encoder& out) const { out.put(uint8_t{2}, uint32_t{1}, WireAddress{only}); }

  Address only;
};

}  // namespace

Resumption Resumption::from(const WireFrame& frame) {
  return {frame.word(-40), frame.word(-32), frame.word(-24), frame.word(-16), frame.word(-8)};
}

Ident ident_in(const WireFrame& frame) {
  return {frame.word(-8), frame.word(-40), frame.word(-32), (frame.word(-16) & 1U) != 0};
}

ScriptSocket& ScriptSocket::greet(std::optional<Address> seen_as) {
  constexpr uint32_t kMethodNone = 1;
  constexpr uint32_t kModeCrc = 1;
  const std::string no_blob;
  end_->write(plain_banner());
  expect(Tag::banner);
  send(Tag::hello, EntityType::osd,
       WireAddress{seen_as.value_or(end_->dialler() ? peer_ : Address{end_->peer().address()})});
  expect(Tag::hello);
  if (end_->dialler()) {
    send(Tag::auth_request, kMethodNone, std::vector{kModeCrc}, no_blob);
    expect(Tag::auth_done);
  } else {
    expect(Tag::auth_request);
    send(Tag::auth_done, uint64_t{0}, kModeCrc, no_blob);
  }
  end_->write(write_frame(Tag::auth_signature, std::string(32, '\0')));
  expect(Tag::auth_signature);
  return *this;
}

void ScriptSocket::send_ident(const Ident& ident) {
  Encoder out;
  out.put(WireAddressList{own_});
  if (end_->dialler()) {
    out.put(WireAddress{peer_});
  }
  out.put(kScriptNumber, ident.global_seq, ident.features, uint64_t{0}, uint64_t{ident.lossy},
          ident.cookie);
  end_->write(
      write_frame(end_->dialler() ? Tag::client_ident : Tag::server_ident, as_text(out.bytes())));
}

void ScriptSocket::send_reconnect(const Resumption& resumption) {
  send(Tag::reconnect, WireAddressList{own_}, resumption.client_cookie, resumption.server_cookie,
       resumption.global_seq, resumption.connect_seq, resumption.received_seq);
}

void ScriptSocket::send_message(uint64_t seq, uint64_t ack_seq) {
  send(Tag::message, seq, kScriptTid + seq, uint16_t{0x100}, kPriorityDefault, uint16_t{1},
       uint32_t{0}, uint16_t{0}, ack_seq, uint8_t{3}, uint16_t{1}, uint16_t{0});
}

WireFrame ScriptSocket::receive() {
  const std::vector<WireFrame>& frames = end_->peer().frames();
  const auto has_frame = [&] {
    return frames_read_ < frames.size() &&
           end_->readable() >= frames[frames_read_].end - frames[frames_read_].begin;
  };
  if (!simulation_->run_until([&] { return has_frame() || end_->ending(); }, 5s)) {
    throw std::runtime_error("the messenger says nothing");
  }
  if (!has_frame()) {
    return {};
  }
  WireFrame frame = frames[frames_read_++];
  end_->read(frame.end - frame.begin);
  return frame;
}

WireFrame ScriptSocket::expect(Tag tag) {
  for (;;) {
    WireFrame frame = receive();
    if (frame.tag == tag) {
      return frame;
    }
    if (frame.tag != Tag::ack && frame.tag != Tag::keepalive) {
      throw std::runtime_error(fmt::format("the messenger answered {}, where tag {} was due",
                                           frame.describe(), static_cast<int>(tag)));
    }
  }
}

bool ScriptSocket::stays_quiet() {
  simulation_->run_for(1s);
  return end_->readable() == 0 && !end_->ending();
}

Script::Script(Cluster& cluster, const SimNode& node, uint32_t nonce)
    : cluster_(cluster),
      node_address_(node.address()),
      address_(node_address(kScriptHost, nonce)),
      process_(cluster.network, kScriptHost, "script", 0, {}) {
  cluster.network.listen(address_.socket,
                         {&process_, [this](SocketEnd& end) { backlog_.push_back(&end); }});
}

Script::~Script() { cluster_.finish(); }  // The network refers to the process until then.

ScriptSocket Script::dial() {
  return {cluster_.simulation, cluster_.network.dial(process_, node_address_.socket), address_,
          node_address_};
}

ScriptSocket Script::accept() {
  if (!cluster_.simulation.run_until([&] { return was_dialled(); }, 1min)) {
    throw std::runtime_error("the messenger does not dial");
  }
  SocketEnd& end = *backlog_.front();
  backlog_.pop_front();
  return {cluster_.simulation, end, address_, node_address_};
}

}  // namespace msgr::sim
