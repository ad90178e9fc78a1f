#pragma once

#include <memory>

#include "msg/Messenger.h"
#include "msg/rpc/Channel.h"
#include "msg/rpc/Responder.h"

namespace msgr {

/// An Rpc takes the message types from here up. Plain messages may use all the others.
inline constexpr uint16_t kFirstRpcType = 0xffe0;

struct RpcOptions {
  /// The most bytes of requests that may wait in one channel for a connection or for send room.
  /// Further calls fail with `Errc::queue_full`, but a channel may always keep one.
  uint64_t max_waiting_request_bytes = 256 << 20;
  /// The most bytes of replies that may wait for send room, on all connections together. Further
  /// ones become `Errc::over_limit`, but a connection may always keep one.
  uint64_t max_waiting_reply_bytes = 256 << 20;
  /// The most calls from one connection that handlers may hold unanswered. The caller keeps further
  /// ones until there is room.
  size_t max_calls_per_connection = 16384;
  /// The most streams that one connection's peer may have open here. Further ones fail with
  /// `Errc::over_limit`.
  size_t max_streams_per_connection = 64;
  /// The limit on the windows of all streams together. Where StreamOptions::window_bytes would pass
  /// it, streams get equal parts, but never less than 64 KiB.
  uint64_t max_total_window_bytes = 1 << 30;
};

namespace detail {

struct RpcShared;

/// Decodes a body and, unless that fails, runs a handler with it.
template <typename Argument>
using Method = Callback<Error(const MessageHeader& header, Bytes body, Argument&& argument)>;

}  // namespace detail

/// Calls and streams for a messenger; docs/calls.md is the manual. Both ends need one:
///
///     Rpc rpc;
///     rpc.on<Write>([](Write write, Responder<Written> reply) { reply(Written{}); });
///     messenger->add_dispatcher_head(rpc);
///     messenger->start().check();
///     Channel channel = rpc.channel(messenger->connect_to(EntityType::osd, address));
///
/// Like any Dispatcher it must outlive the messenger, so declare it first. A messenger has at
/// most one Rpc, and an Rpc may serve several. Once one of them has started, adding a handler
/// throws std::logic_error.
class MSGR_API Rpc final : public Dispatcher {
 public:
  explicit Rpc(const RpcOptions& options = {});
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  ~Rpc() override;

  /// `handler(Request, Responder<Body>)` runs on the dispatch thread. A second handler for one
  /// type number replaces the first, with a warning.
  template <MessageBody Request, typename Handler>
  void on(Handler handler) {
    add(Request::kType, method<Request, detail::ArrivedCall>(std::move(handler)), false);
  }

  /// The same on the connection's worker, where it must not block.
  template <MessageBody Request, typename Handler>
  void on_fast(Handler handler) {
    add(Request::kType, method<Request, detail::ArrivedCall>(std::move(handler)), true);
  }

  /// `handler(Request, Stream)` runs on the connection's worker when a peer opens a stream, and
  /// must not block. It must keep the Stream.
  template <MessageBody Request, std::invocable<Request, Stream> Handler>
  void on_stream(Handler handler, const StreamOptions& options = {}) {
    add(Request::kType, method<Request, Stream>(std::move(handler)), options);
  }

  /// A channel to the peer of `connection`, which may have been dialled or accepted. It dials again
  /// with Connection::dial_again(). Throws std::invalid_argument if `connection` is null, or if
  /// its messenger has no Rpc.
  Channel channel(const ConnectionRef& connection, const ChannelOptions& options = {});

 private:
  template <typename Request, typename Argument, typename Handler>
  static detail::Method<Argument> method(Handler handler) {
    return [handler = std::move(handler)](const MessageHeader& header, Bytes body,
                                          Argument&& argument) mutable {
      Request request{};
      Error error = detail::decode_body(body, header, detail::header_of<Request>(), request);
      if (!error) {
        handler(std::move(request), std::move(argument));
      }
      return error;
    };
  }

  void add(uint16_t type, detail::Method<detail::ArrivedCall> method, bool fast);
  void add(uint16_t type, detail::Method<Stream> method, const StreamOptions& options);

  bool ms_answers_calls() const override;
  std::vector<std::string> ms_setup_warnings() const override;
  bool ms_can_fast_dispatch(const MessageHeader& header) const override;
  void ms_fast_dispatch(MessagePtr message) override;
  bool ms_dispatch(MessagePtr& message) override;
  void ms_handle_fast_connect(const ConnectionRef& connection) override;
  void ms_handle_fast_accept(const ConnectionRef& connection) override;
  void ms_handle_fast_peer_leaving(const ConnectionRef& connection) override;
  bool ms_has_work_on(const ConnectionRef& connection, bool receiving) override;
  void ms_handle_refused(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_fast_send_room(const ConnectionRef& connection) override;
  void ms_handle_fast_unsent(const ConnectionRef& connection, uint64_t tag) override;
  void ms_handle_fast_remote_reset(const ConnectionRef& connection) override;
  void ms_handle_fast_close(const ConnectionRef& connection, const Error& reason) override;

  struct Methods;
  const std::unique_ptr<Methods> methods_;
  const std::shared_ptr<detail::RpcShared> shared_;
};

}  // namespace msgr
