#pragma once

#include "msg/Future.h"
#include "msg/rpc/Rpc.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {

/// A request that is only a number.
template <uint16_t Type>
struct Numbered {
  static constexpr uint16_t kType = Type;
  uint64_t number = 0;
  void encode(Encoder& out) const { out.put(number); }
  void decode(Decoder& in) { in.get(number); }
};

// Every RpcNode answers an echo with its number and data, and keeps the others for the test.
using QueuedEcho = Numbered<1>;
using FastEcho = Numbered<2>;
using QueuedHold = Numbered<3>;
using FastHold = Numbered<4>;
using Open = Numbered<5>;
using Unserved = Numbered<6>;

using Answer = Result<Reply<uint64_t>>;
using Answers = Recorder<Answer>;
using Ran = Error::Ran;

/// Passes things that cannot be copied to the test's thread.
template <typename T>
class Handover {
 public:
  void operator()(T value) const { values_(std::make_shared<T>(std::move(value))); }
  T take(Where where = Where::current()) {
    ++taken_;
    return std::move(*values_.await(taken_, where)[taken_ - 1]);
  }
  size_t count() const { return values_.all().size(); }

 private:
  Recorder<std::shared_ptr<T>> values_;
  size_t taken_ = 0;
};

struct RpcNodeOptions {
  NodeOptions node{};
  RpcOptions rpc{};
  StreamOptions stream{};
  std::function<void(Rpc&)> more_handlers{};
};

struct RpcNode {
  explicit RpcNode(const RpcNodeOptions& options = {})
      : rpc(options.rpc), node(unstarted(options.node)) {
    const auto echo = [this](auto request, Responder<uint64_t> reply) {
      echoed(request.number);
      reply(request.number, std::move(reply.request_data()));
    };
    const auto hold = [this](auto /*request*/, Responder<uint64_t> reply) {
      held(std::move(reply));
    };
    rpc.on<QueuedEcho>(echo);
    rpc.on_fast<FastEcho>(echo);
    rpc.on<QueuedHold>(hold);
    rpc.on_fast<FastHold>(hold);
    rpc.on_stream<Open>([this](Open /*request*/, Stream stream) { streams(std::move(stream)); },
                        options.stream);
    if (options.more_handlers) {
      options.more_handlers(rpc);
    }
    node->add_dispatcher_head(rpc);
    if (options.node.start == Start::listening) {
      must(node->bind(options.node.address));
    }
    must(node->start());
  }

  static NodeOptions unstarted(NodeOptions options) {
    options.start = Start::manually;
    return options;
  }

  Channel channel_to(const Node& peer, const ChannelOptions& options = {.timeout = kPatience}) {
    return rpc.channel(node.connect_to(peer), options);
  }

  Recorder<uint64_t> echoed;
  Handover<Responder<uint64_t>> held;
  Handover<Stream> streams;
  Rpc rpc;
  Node node;
};

/// Makes a call, and waits for it.
template <typename Request>
Answer call(const Channel& channel, Request request, BufferList data = {},
            const CallOptions& options = {}, Where where = Where::current()) {
  const Answers answers;
  channel.call<uint64_t>(request, std::move(data), options, answers);
  return answers.first(where);
}

inline testing::AssertionResult failed(const Answer& answer, Errc code, Ran ran) {
  return testing::AssertionResult(answer.error().code() == code && answer.error().ran() == ran)
         << answer.error() << ", ran " << static_cast<int>(answer.error().ran());
}

/// A daemon, and a client whose channel to it has made a call.
struct RpcPair {
  explicit RpcPair(const RpcNodeOptions& server_options = {osd()},
                   const RpcNodeOptions& client_options = {})
      : server(server_options), client(client_options), channel(client.channel_to(server.node)) {
    must(call(channel, FastEcho{0}).error());
  }

  RpcNode server;
  RpcNode client;
  Channel channel;
};

/// Both nodes have a cable.
inline RpcPair lossy_rpc_pair(const std::string& options = {}, const RpcOptions& rpc = {}) {
  return RpcPair(
      {osd({.policy = Policy::stateless_server(), .options = options, .cable = true}), rpc},
      {{.options = options, .cable = true}, rpc});
}

inline RpcPair lossless_rpc_pair() {
  return RpcPair({osd({.policy = Policy::stateful_server(), .cable = true})},
                 {{.policy = Policy::lossless_client(), .cable = true}});
}

/// A busy machine may let a short deadline pass before the handler has run.
inline Responder<uint64_t> hold_briefly(RpcPair& pair, Answers& answers) {
  for (Duration timeout = std::chrono::milliseconds(50);; timeout *= 2) {
    answers = {};
    pair.channel.call<uint64_t>(FastHold{}, {}, {.timeout = timeout}, answers);
    must(call(pair.channel, FastEcho{}).error());
    if (pair.server.held.count() != 0) {
      return pair.server.held.take();
    }
  }
}

/// Leaves the connection's socket full, so that later messages stay in its send queue.
inline void jam(const ConnectionRef& connection, const Node& reader) {
  // Only an empty queue takes a message over its limit, and one that has arrived may still count.
  await([&] { return connection->stats().send_queue_bytes == 0; });
  reader.cable().stall(Cable::Sockets::all);
  send(connection, numbered(0, 24 * kMegabyte, kFast));
  await([&] { return connection->stats().send_stalled; });
}

inline void unjam(const Node& reader) { reader.cable().stall(Cable::Sockets::none); }

}  // namespace msgr::test
