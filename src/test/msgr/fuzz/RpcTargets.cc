// Calls and streams. The input is a script of what an application and its peer do. The peer sends
// any message of the layer's types, or plays back one of ours, which takes valid exchanges to any
// depth.

#include <list>

#include "msg/rpc/RpcWire.h"
#include "test/msgr/fuzz/FakeConnection.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

namespace rpc_wire = detail::wire;

template <uint16_t Type>
struct Text {
  static constexpr uint16_t kType = Type;
  std::string text{};

  void encode(Encoder& out) const { out.put(text); }
  void decode(Decoder& in) { in.get(text); }
};

using Answered = Text<1>;
using Held = Text<2>;

enum Step : uint8_t {
  kForge,
  kPlayBack,
  kLose,
  kCall,
  kCancelCall,
  kAnswer,
  kOpen,
  kRead,
  kWrite,
  kClose,
  kAbortOrDrop,
  kResize,
  kWait,
  kEndSession,
  kSteps,
};
/// In a step's byte: the next step comes before the worker has run its tasks.
constexpr uint8_t kHurry = 0x80;

constexpr size_t kMostHeldCalls = 3;
constexpr uint64_t kLargestWindow = 4096;
constexpr StreamOptions kStreamOptions{
    .window_bytes = 2048, .chunk_bytes = 1500, .stall_timeout = std::chrono::seconds(5)};

class RpcScript {
 public:
  explicit RpcScript(std::string_view input) : input_(input) {
    rpc_.on_fast<Answered>([](const Answered& request, Responder<Answered> reply) {
      reply(request, std::move(reply.request_data()));
    });
    rpc_.on<Held>([this](const Held&, Responder<Answered> reply) { hold(std::move(reply)); });
    rpc_.on_stream<Answered>(
        [this](const Answered&, Stream stream) { streams_.emplace_back(std::move(stream)); },
        kStreamOptions);
  }

  void run() {
    constexpr int kMostSteps = 200;
    for (int left = kMostSteps; left > 0 && !input_.empty(); --left) {
      const uint8_t step = byte();
      take(static_cast<Step>((step & ~kHurry) % kSteps));
      if ((step & kHurry) == 0) {
        connection_->run_tasks();
        MSGR_ASSERT(chunk_bytes_ <= streams_.size() * kLargestWindow);
      }
    }
    finish();
  }

 private:
  uint8_t byte() { return take_byte(input_); }
  Duration span() {
    const int root = byte();
    return std::chrono::milliseconds(root * root);
  }
  BufferList data() {
    static const Buffer zeros = Buffer::copy_of(std::string(255 * kBytesPerUnit, '\0'));
    return zeros.slice(0, byte() * kBytesPerUnit);
  }

  /// A completion that must run exactly once.
  auto once() {
    completions_.push_back(0);
    return [this, index = completions_.size() - 1](const auto& result) {
      MSGR_ASSERT(++completions_[index] == 1);
      if constexpr (std::is_same_v<decltype(result), const Error&>) {
        check_printable(result);
      } else {
        MSGR_ASSERT(result || result.error());
        check_printable(result.error());
      }
    };
  }

  void take(Step step) {
    switch (step) {
      case kForge:
        return receive(forge());
      case kPlayBack:
        return receive(take_sent());
      case kLose:
        return void(take_sent());
      case kCall:
        return call();
      case kCancelCall:
        return channel_->cancel(calls_[byte() % calls_.size()]);
      case kAnswer:
        return answer();
      case kOpen:
        return void(streams_.emplace_back(channel_->open_stream(Answered{}, kStreamOptions)));
      case kWait:
        return connection_->advance(span());
      case kEndSession:
        return byte() % 8 == 1 ? connection_->close() : connection_->restart_peer();
      default:
        return use_stream(step);
    }
  }

  MessagePtr take_sent() {
    MessagePtr message = connection_->take_sent();
    if (message) {
      ids_.push_back(rpc_wire::id_of(message->tid));
    }
    return message;
  }

  /// Half of the ids are those of our latest messages.
  MessagePtr forge() {
    MessagePtr message = make_message(kFirstRpcType + byte() % 32);
    const uint8_t label = byte();
    const uint8_t id = byte();
    message->tid =
        rpc_wire::make_tid(label, id < 128 ? ids_[ids_.size() - 1 - id % ids_.size()] : id);
    message->priority = byte() * 2;
    message->version = byte();
    message->compat_version = byte();
    message->front.append(take_piece(input_));
    message->front.append(take_piece(input_));
    message->middle.append(take_piece(input_));
    message->data = data();
    return message;
  }

  void receive(MessagePtr message) {
    if (!message) {
      return;
    }
    if (const size_t size = message->data.size();
        size > 0 && message->type == rpc_wire::kStreamChunk) {
      chunk_bytes_ += size;
      message->data =
          message->data.contiguous().with_release([this, size] { chunk_bytes_ -= size; });
    }
    connection_->receive(std::move(message));
  }

  void call() {
    const uint8_t flags = byte();
    const CallOptions options{.timeout = (flags & 1) != 0 ? Duration::max() : span(),
                              .priority = (flags & 2) != 0 ? kPriorityHigh : kPriorityLow,
                              .idempotent = (flags & 4) != 0};
    calls_.push_back((flags & 8) != 0
                         ? channel_->call<Answered>(Held{"held"}, data(), options, once())
                         : channel_->call<Answered>(Answered{"now"}, data(), options, once()));
  }

  void hold(Responder<Answered> reply) {
    MSGR_ASSERT(reply.time_left() > Duration());
    reply.on_cancel([told = false]() mutable { MSGR_ASSERT(!std::exchange(told, true)); });
    held_.push_back(std::move(reply));
    MSGR_ASSERT(held_.size() <= kMostHeldCalls);
  }

  void answer() {
    if (held_.empty()) {
      return;
    }
    if (const uint8_t how = byte() % 3; how == 0) {
      held_.front()(Answered{"late"}, data());
    } else if (how == 1 && !held_.front().cancelled()) {
      held_.front().fail({Errc::application, "no"});
    }
    held_.pop_front();
  }

  void use_stream(Step step) {
    if (streams_.empty()) {
      return;
    }
    std::optional<Stream>& stream = streams_[byte() % streams_.size()];
    if (!stream) {
      return;
    }
    switch (step) {
      case kRead:
        return stream->read(once());
      case kWrite:
        return stream->write(data(), once());
      case kClose:
        return stream->close(once());
      case kResize:
        return stream->set_window(byte() * (kLargestWindow / 256));
      default:
        return byte() % 2 == 0 ? stream->abort() : stream.reset();
    }
  }

  void finish() {
    connection_->close();
    held_.clear();
    streams_.clear();
    channel_.reset();
    connection_->run_tasks();
    MSGR_ASSERT(std::ranges::count(completions_, 0) == 0);
    MSGR_ASSERT(connection_.use_count() == 1);
    connection_.reset();
    MSGR_ASSERT(chunk_bytes_ == 0);
  }

  static constexpr size_t kBytesPerUnit = 40;

  std::string_view input_;
  std::vector<int> completions_;
  size_t chunk_bytes_ = 0;  // That have arrived, and are not yet freed.
  Rpc rpc_{{.max_waiting_request_bytes = 10'000,
            .max_waiting_reply_bytes = 10'000,
            .max_calls_per_connection = kMostHeldCalls,
            .max_streams_per_connection = 2}};
  std::shared_ptr<FakeConnection> connection_ = std::make_shared<FakeConnection>(rpc_);
  std::optional<Channel> channel_ = rpc_.channel(connection_);
  std::vector<CallId> calls_{0};
  std::vector<uint64_t> ids_{0};
  std::list<Responder<Answered>> held_;
  std::deque<std::optional<Stream>> streams_;
};

void fuzz_rpc(std::string_view input) { RpcScript(input).run(); }

std::string steps(std::initializer_list<uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

/// With the id of our latest message.
std::string forged(uint16_t kind, uint8_t label, const Encoder& front, uint8_t data_units = 0) {
  return steps({kForge, static_cast<uint8_t>(kind - kFirstRpcType), label, 0, 60, 1, 1}) +
         piece(as_text(front.bytes())) + steps({0, 0, data_units});
}

Encoder front_with(const auto&... fields) {
  Encoder front;
  front.put(fields...);
  return front;
}

Seeds rpc_seeds() {
  using namespace rpc_wire;
  const auto failure = [](Verdict verdict) {
    return front_with(verdict, static_cast<uint16_t>(Errc::over_limit), std::string("why"));
  };
  const std::string text = "text";
  const std::string call_out = steps({kCall, 4, 50, 1, kLose});
  const std::string request =
      forged(kRequest, Held::kType, front_with(uint64_t{1}, uint64_t{1'000'000}, text), 1);
  const std::string stream_out = steps({kOpen, kRead, 0, kLose, kLose, kWrite, 0, 99, kClose, 0});
  const std::string echoes(6, kPlayBack);
  return {
      steps(
          {kCall, 1, 2, kPlayBack, kPlayBack, kCall, 8, 9, 0, kPlayBack, kAnswer, 0, 1, kPlayBack}),
      steps({kCall, 9, 0, kPlayBack, kCancelCall, 1, kPlayBack, kAnswer, 1, kPlayBack}),
      call_out + forged(kFailure, 0, failure(Verdict::busy)) + steps({kWait, 6, kLose}) +
          forged(kReply, Answered::kType, front_with(text), 2),
      call_out + steps({kEndSession, 0, kLose}) + forged(kFailure, 0, failure(Verdict::ran)),
      request + request + forged(kCancel, 0, {}) + request + request +
          steps({kWait, 9, kAnswer, 2}),
      steps({kOpen, kPlayBack, kRead, 1, kWrite, 0, 70, kClose, 0}) + echoes +
          steps({kRead, 1, kRead, 1, kPlayBack, kPlayBack, kRead, 1, kRead, 1, kClose, 1}) +
          echoes + steps({kRead, 0}) + echoes,
      stream_out + forged(kStreamGrant, kFromAcceptor, front_with(uint64_t{0}, uint64_t{9000})) +
          forged(kStreamChunk, kFromAcceptor, {}, 30) + forged(kStreamEnd, kFromAcceptor, {}) +
          steps({kRead, 0}) + forged(kStreamEndSeen, kFromAcceptor, {}),
      stream_out + forged(kStreamChunk, kFromAcceptor, {}, 1) +
          forged(kStreamChunk, kFromAcceptor, {}, 40) +
          forged(kStreamChunk, kFromAcceptor, {}, 200),
      forged(kStreamOpen, Answered::kType, front_with(text)) + steps({kResize, 0, 200, kRead, 0}) +
          forged(kStreamAbort, kFromOpener, failure(Verdict::ran)) + steps({kAbortOrDrop, 0, 1}),
  };
}

}  // namespace

std::vector<Target> rpc_targets() { return {{"rpc", fuzz_rpc, rpc_seeds}}; }

}  // namespace msgr::fuzz
