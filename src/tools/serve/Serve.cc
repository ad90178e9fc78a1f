#include "tools/serve/Serve.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>

#include "msg/Encoding.h"
#include "msg/rpc/Rpc.h"
#include "tools/common/HostNames.h"
#include "tools/common/PortCounters.h"
#include "tools/common/Requests.h"
#include "tools/common/Wakeup.h"
#include "tools/serve/Regions.h"
#include "tools/serve/Replies.h"
#include "tools/serve/StreamSink.h"

namespace msgr::tool {
namespace {

/// Answers the requests of Requests.h: on each connection's worker or, if `queued`, on the
/// dispatch thread.
class PlainServer final : public Dispatcher {
 public:
  PlainServer(const EntityName& name, const Policy& policy, bool queued)
      : queued_(queued),
        ping_text_(Encoder()
                       .put(fmt::format(R"({{"server": "msgr", "version": "{}", "entity": "{}"}})",
                                        MSGR_VERSION, name.to_string()))
                       .to_buffer()),
        replies_(policy) {}

  void attach_to(Messenger& messenger) {
    messenger_ = &messenger;
    messenger.add_dispatcher_tail(*this);
  }

 private:
  bool ms_can_fast_dispatch(const MessageHeader& header) const override {
    return !queued_ && header.type != kStatusType;  // A port's counters are too slow for a worker.
  }
  void ms_fast_dispatch(MessagePtr request) override { answer(*request); }
  bool ms_dispatch(MessagePtr& request) override {
    answer(*request);
    return true;
  }
  void ms_handle_send_room(const ConnectionRef& connection) override {
    replies_.on_send_room(*connection);
  }
  void ms_handle_reset(const ConnectionRef& /*connection*/, const Error& /*reason*/) override {
    regions_.drop_unreachable();
  }

  void answer(Message& request) {
    MessagePtr reply = make_reply(request);
    switch (request.type) {
      case kSinkType:
        break;
      case kEchoType:
        static_cast<MessageHeader&>(*reply) = request;
        reply->front = std::move(request.front);
        reply->middle = std::move(request.middle);
        reply->data = std::move(request.data);
        break;
      case kPingType:
        reply->front = ping_text_;
        break;
      case kExposeType:
        return expose(request, std::move(reply));
      case kReadBackType:
        reply->data = read_back(request);
        break;
      case kStatusType:
        reply->front = Encoder()
                           .put(messenger_->stats().counters.copied_bytes,
                                read_retransmissions(request.connection()->info().rdma))
                           .to_buffer();
        break;
      default:
        return;
    }
    replies_.send(*request.connection(), std::move(reply), request.session());
  }

  void expose(const Message& request, MessagePtr reply) {
    const Buffer front = request.front.contiguous();
    regions_.expose(*messenger_, request.connection(), Decoder(front.bytes()).read<uint64_t>(),
                    [this, connection = request.connection(), session = request.session(),
                     reply = std::move(reply)](const Result<std::string>& key) mutable {
                      reply->front =
                          Encoder().put(key ? *key : "", key.error().message()).to_buffer();
                      replies_.send(*connection, std::move(reply), session);
                    });
  }

  Buffer read_back(const Message& request) {
    const Buffer front = request.front.contiguous();
    uint64_t offset = 0;
    uint64_t size = 0;
    Decoder(front.bytes()).get(offset, size);
    return regions_.part_of(request.connection(), offset, size);
  }

  const bool queued_;
  const Buffer ping_text_;
  Messenger* messenger_ = nullptr;
  Replies replies_;
  Regions regions_;
};

void add_methods(Rpc& rpc, bool queued) {
  const auto sink = [](SinkCall /*call*/, Responder<NoBody> reply) { reply({}); };
  const auto echo = [](EchoCall /*call*/, Responder<NoBody> reply) {
    reply({}, std::move(reply.request_data()));
  };
  if (queued) {
    rpc.on<SinkCall>(sink);
    rpc.on<EchoCall>(echo);
  } else {
    rpc.on_fast<SinkCall>(sink);
    rpc.on_fast<EchoCall>(echo);
  }
  // Each stream gets the window that it asks for, and an echo keeps the size of its chunk.
  rpc.on_stream<OpenSink>(sink_stream, {.window_bytes = 0, .chunk_bytes = SIZE_MAX});
}

/// Without --bind, a wildcard for the library to fill in from its options. It has their port, so
/// that a busy one is an error.
Result<AddressList> addresses_to_bind(const std::string& given, const Config& config) {
  if (!given.empty()) {
    return resolve_addresses(given);
  }
  for (const char* option : {"public_bind_addr", "public_addrv", "public_addr", "public_network"}) {
    if (const std::string value = config.get(option); value.find_first_of(".:") != value.npos) {
      Address any = *Address::parse(value.find('.') != value.npos ? "0.0.0.0" : "::");
      const Result<AddressList> named = parse_address_list(value);
      for (const Address& address : named ? *named : AddressList()) {
        if (address.kind != Address::Kind::v1 && address.socket.family() == any.socket.family()) {
          any.socket = any.socket.with_port(address.socket.port());
          break;
        }
      }
      return AddressList{any};
    }
  }
  return Error(Errc::invalid_argument,
               "--bind is required, unless public_addr or public_network is set");
}

}  // namespace

Error serve(const CommonArguments& common, const ServeArguments& arguments) {
  const MessengerOptions options = parse_messenger_options(common, "osd.0");
  Policy policy = parse_policy(arguments.policy);
  policy.throttle_bytes = parse_bytes("--throttle-bytes", arguments.throttle_bytes);
  policy.throttle_messages =
      parse_count("--throttle-messages", arguments.throttle_messages, 1'000'000'000, 0);
  const AddressList addresses = *addresses_to_bind(arguments.bind, options.config);

  PlainServer plain(options.name, policy, arguments.queued);
  Rpc rpc;
  add_methods(rpc, arguments.queued);
  const std::unique_ptr<Messenger> messenger = *Messenger::create(options);
  messenger->set_default_policy(policy);
  plain.attach_to(*messenger);
  messenger->add_dispatcher_head(rpc);
  if (Error error = messenger->bind(BindOptions{.addresses = addresses})) {
    return error;
  }
  const Wakeup wakeup;  // Only now, so that a signal ends a bind() that waits for its address.
  if (Error error = messenger->start()) {
    return error;
  }
  fmt::print("listening on {}\n", to_string(messenger->addresses()));
  std::fflush(stdout);

  while (wakeup.sleep()) {
  }
  constexpr std::chrono::seconds kDrainTimeout{5};
  messenger->drain(kDrainTimeout);
  messenger->wait();
  const Counters totals = messenger->stats().counters;
  // Standard output may be the log's pipe, and a full one must not defeat the signal.
  if (pollfd output{STDOUT_FILENO, POLLOUT, 0}; poll(&output, 1, 1000) == 0) {
    return {};
  }
  fmt::print("stopped: messages_received={} bytes_received={} copied_bytes={} reconnects={}\n",
             totals.messages_received, totals.bytes_received, totals.copied_bytes,
             totals.reconnects);
  return {};
}

}  // namespace msgr::tool
