#pragma once

#include <memory>

#include "msg/CompletionToken.h"
#include "msg/rpc/Call.h"
#include "msg/rpc/Stream.h"

namespace msgr {

struct ChannelOptions {
  /// For calls that name none.
  Duration timeout = std::chrono::seconds(30);
  /// How many connections or sessions may end under a call before it fails. Dials that are repeated
  /// within one connection do not count.
  unsigned attempts = 3;
  /// Calls fail with `Errc::refused`, `unreachable` or `unknown_host` while that is the result of
  /// the latest dial. Otherwise they wait for the peer until their deadline.
  bool fail_if_refused = false;
};

namespace detail {

class Caller;

/// Gets a reply's header and body, and its data; or else an error.
class ReplyHandler {
 public:
  virtual ~ReplyHandler() = default;
  virtual void on_reply(const MessageHeader& header, Bytes body, BufferList&& data) = 0;
  virtual void on_failure(Error error) = 0;
};

template <ReplyBody Body, typename Done>
class TypedReplyHandler final : public ReplyHandler {
 public:
  explicit TypedReplyHandler(Done done) : done_(std::move(done)) {}

  void on_reply(const MessageHeader& header, Bytes body, BufferList&& data) override {
    Body decoded{};
    if (const Error error = decode_body(body, header, reply_header_of<Body>(), decoded)) {
      return on_failure(
          {error.code(), "the reply is unusable: " + error.message(), Error::Ran::yes});
    }
    done_(Result<Reply<Body>>(Reply<Body>{std::move(decoded), std::move(data)}));
  }
  void on_failure(Error error) override { done_(Result<Reply<Body>>(std::move(error))); }

 private:
  Done done_;
};

}  // namespace detail

/// Makes calls and opens streams to one peer. It outlives its connections: when one has ended, it
/// dials again. Get one from Rpc::channel().
///
/// Any thread may use it, and copies are cheap and equal. Dropping it cancels nothing and closes
/// nothing. It may outlive its Rpc and its Messenger; its calls then fail with `Errc::closed`.
class MSGR_API Channel {
 public:
  /// Sends `request` and `data` to the peer's handler for `Request`. `done(Result<Reply<Body>>)`
  /// runs exactly once, and must not block. It runs on the connection's worker; or on the dispatch
  /// thread if no connection can be had; or inside this call once the messenger has stopped. If the
  /// call fails, Error::ran() tells whether the handler may have run. `data` is not copied, and may
  /// still be in use after `done`, so never change its bytes.
  ///
  /// Returns the CallId. If `done` is a completion token, of <msg/Future.h> or <msg/Asio.h>, it
  /// returns what the token makes, such as an awaitable.
  template <ReplyBody Body, MessageBody Request, typename Done>
  auto call(const Request& request, BufferList data, const CallOptions& options,
            Done&& done) const {
    Encoder body;
    body.put(request);
    constexpr MessageHeader header = detail::header_of<Request>();
    if constexpr (TokenAdapter<std::decay_t<Done>>::kAdapts) {
      return detail::start_with_token<Result<Reply<Body>>>(
          [self = *this, header, body = std::move(body), data = std::move(data),
           options](auto report) mutable {
            const CallId id = self.start(header, body.bytes(), std::move(data), options,
                                         handler_for<Body>(std::move(report)));
            return [self, id] { self.cancel(id); };
          },
          std::forward<Done>(done));
    } else {
      return start(header, body.bytes(), std::move(data), options,
                   handler_for<Body>(std::forward<Done>(done)));
    }
  }

  /// A call with no data and the default options.
  template <ReplyBody Body, MessageBody Request, typename Done>
  auto call(const Request& request, Done&& done) const {
    return call<Body>(request, {}, {}, std::forward<Done>(done));
  }

  /// The call soon completes with `Errc::cancelled`, unless it completes otherwise first. A request
  /// that is still queued is withdrawn, and otherwise its handler is told.
  void cancel(CallId call) const;

  /// Opens a stream to the peer's stream handler for `Request`. You may use it at once. If it
  /// cannot be opened, its reads, writes and close report why. ChannelOptions do not apply to it.
  template <MessageBody Request>
  Stream open_stream(const Request& request, const StreamOptions& options = {}) const {
    return open(detail::header_of<Request>(), Encoder().put(request).bytes(), options);
  }

  /// The latest connection, which may have closed. Marking it down fails the calls that are under
  /// way; the next call dials again.
  ConnectionRef connection() const;

 private:
  friend class Rpc;
  Channel(std::shared_ptr<detail::Caller> caller, const ChannelOptions& options)
      : caller_(std::move(caller)), options_(options) {}

  template <typename Body, typename Done>
  static std::unique_ptr<detail::ReplyHandler> handler_for(Done&& done) {
    static_assert(std::invocable<std::decay_t<Done>&, Result<Reply<Body>>>,
                  "a call completes with Result<Reply<Body>>; for Asio's tokens, include "
                  "<msg/Asio.h>");
    return std::make_unique<detail::TypedReplyHandler<Body, std::decay_t<Done>>>(
        std::forward<Done>(done));
  }

  CallId start(const MessageHeader& header, Bytes body, BufferList&& data,
               const CallOptions& options, std::unique_ptr<detail::ReplyHandler> handler) const;
  Stream open(const MessageHeader& header, Bytes body, const StreamOptions& options) const;

  std::shared_ptr<detail::Caller> caller_;
  ChannelOptions options_;
};

}  // namespace msgr
